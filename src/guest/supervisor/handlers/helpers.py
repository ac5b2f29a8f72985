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

_SECONDS = 60
_MAX_PICTURE_BYTES = 32 * MB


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
        result: Json = json.loads(os.pread(answer, 2 * MB, 0))
        return result
    finally:
        pipes.close(services.loop, given, answer, nothing)
