"""Requests that need the image's libraries. Its own Python answers them, so no code of the session runs."""

from __future__ import annotations

import json
import os
import signal
import sys

from ...shared.layout import MB
from ...shared.linux import memory_file
from ...shared.typing_lite import Json
from ..core import loop, pipes, processes
from ..core.channel import Call
from ..core.errors import Refusal
from ..execution import source
from ..execution import workers as interpreters
from .reading import read_whole

_SECONDS = 60
_MAX_PICTURE_BYTES = 32 * MB


async def analyze(call: Call) -> Json:
    request = {"code": source.load(call.args), "checks": call.args["checks"], "ruff": processes.which("ruff")}
    return await _consult("analysis", json.dumps(request).encode())


async def picture(call: Call) -> Json:
    """A picture file, scaled for clients."""
    return await _consult("thumbnail", read_whole(call.args["path"], _MAX_PICTURE_BYTES))


async def _consult(entry: str, question: bytes) -> Json:
    given, answer = memory_file(question), memory_file(b"")
    nothing = os.open(os.devnull, os.O_RDWR)
    try:
        env = {"LANG": "C.UTF-8", "HOME": "/nonexistent"}
        process = interpreters.launch([sys.executable, "-I"], entry, env, [given, answer, nothing, nothing])
        interpreters.helping.add(process.pid)
        process.exit.then(lambda: interpreters.helping.discard(process.pid))
        await loop.first(process.exit, loop.sleep(_SECONDS))
        if not process.exit.done:
            processes.send_signal([-process.pid], signal.SIGKILL)
        if await process.exit:
            raise Refusal("analysis_failed", f"The analysis crashed or took more than {_SECONDS} s.")
        result: Json = json.loads(os.pread(answer, 2 * MB, 0))
        return result
    finally:
        pipes.close(given, answer, nothing)
