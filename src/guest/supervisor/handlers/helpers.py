"""Requests that need the image's libraries. Its own Python answers them, so no code of the session runs."""

from __future__ import annotations

import json
import os
import signal
import sys

from ...shared.layout import MB
from ...shared.linux import memory_file
from ...shared.typing_lite import Json
from ..core import pipes, processes
from ..core.channel import Request
from ..core.errors import Refusal
from ..execution import source
from ..services import Services
from ..variables import memory

_SECONDS = 60
_MAX_PICTURE_BYTES = 32 * MB
_MAX_DOCUMENT_BYTES = 64 * MB


async def analyze(services: Services, request: Request) -> Json:
    question = {
        "code": source.load(services.guard, request.args),
        "checks": request.args["checks"],
        "ruff": processes.which("ruff"),
    }
    return await _consult(services, "analysis", json.dumps(question).encode())


async def picture(services: Services, request: Request) -> Json:
    """A picture file, scaled for clients."""
    return await _consult(services, "thumbnail", services.guard.read_whole(request.args["path"], _MAX_PICTURE_BYTES))


async def document(services: Services, request: Request) -> Json:
    """Its text goes as the body. A parser that a hostile file takes over is still only the user."""
    wanted = {key: request.args.get(key) for key in ("kind", "page", "picture")}
    wanted["memory"] = max(64 * MB, memory.spare(services.config.memory_mb))
    content = services.guard.read_whole(request.args["path"], _MAX_DOCUMENT_BYTES)
    try:
        answer = await _consult(services, "document", json.dumps(wanted).encode() + b"\n" + content)
    except Refusal:
        # A compiled library that is out of memory ends its process.
        return {"cause": "too_large", "detail": f"reading it ran out of memory, crashed or took over {_SECONDS} s"}
    if "lacks" in answer:
        why = f"Reading this file takes {answer['lacks']}, which this environment's image lacks."
        raise Refusal("not_in_image", f"{why} The operator adds it to the default image with `pymcp setup`.")
    request.reply_body = answer.pop("text", "").encode(errors="replace")
    return answer


async def _consult(services: Services, entry: str, question: bytes) -> Json:
    given, answer = memory_file(question), memory_file(b"")
    nothing = os.open(os.devnull, os.O_RDWR)
    try:
        env = {"LANG": "C.UTF-8", "HOME": "/nonexistent"}
        process = services.workers.launch([sys.executable, "-I"], entry, env, [given, answer, nothing, nothing])
        services.workers.helping.add(process.pid)
        process.exit.then(lambda: services.workers.helping.discard(process.pid))
        await services.loop.first(process.exit, services.loop.sleep(_SECONDS))
        if not process.exit.done:
            processes.send_signal([-process.pid], signal.SIGKILL)
        if await process.exit:
            raise Refusal("analysis_failed", f"The analysis crashed or took more than {_SECONDS} s.")
        result: Json = json.loads(os.pread(answer, min(os.fstat(answer).st_size, 32 * MB), 0))
        return result
    finally:
        pipes.close(services.loop, given, answer, nothing)
