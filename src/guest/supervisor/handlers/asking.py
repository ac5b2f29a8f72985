"""Asks git or uv about a folder, as the user. The host chooses arguments with which neither runs the session's code."""

from __future__ import annotations

import os
import signal
import sys

from ...shared.linux import memory_file
from ...shared.typing_lite import Json
from ..core import pipes, processes
from ..core.channel import Request
from ..core.children import user_pipe
from ..core.descriptor import Descriptor
from ..core.errors import Refusal
from ..services import Services

_SECONDS = 120
_ENVIRONMENT = {
    "HOME": "/nonexistent",
    "LANG": "C.UTF-8",
    "NO_COLOR": "1",
    # A partial clone would fetch what it lacks.
    "GIT_ALLOW_PROTOCOL": "none",
    # uv would try the folder's own.
    "UV_PYTHON": sys.executable,
}


async def ask(services: Services, request: Request) -> Json:
    """The stream gets its output."""
    args, loop, stream = request.args, services.loop, services.channel.stream(request.args["stream"])
    (output, child_end), given, errors = user_pipe(), memory_file(args["input"].encode()), memory_file(b"")
    try:
        with Descriptor(child_end):
            if not (program := processes.which(args["program"])):
                raise Refusal("not_in_image", f"This takes {args['program']}, which this environment's image lacks.")
            with services.guard.resolve(args["path"]) as folder:
                fds = [given, child_end, errors]
                process = services.children.start([program, *args["args"]], _ENVIRONMENT, folder.path, fds)
        services.workers.helping.add(process.pid)
        process.exit.then(lambda: services.workers.helping.discard(process.pid))

        def stop() -> None:
            processes.send_signal([] if process.exit.done else [-process.pid], signal.SIGKILL)

        loop.later(_SECONDS, stop)
        os.set_blocking(output, False)
        try:
            while data := await pipes.read(loop, output):
                await stream.write(data)
            code = await process.exit
        finally:
            stop()
        stream.end()
        said = os.pread(errors, 2000, 0).decode(errors="replace")
        return {"exit": code, "said": f"it took more than {_SECONDS} s" if code < 0 else said}
    finally:
        stream.close()
        pipes.close(loop, output, given, errors)
