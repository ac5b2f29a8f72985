"""The three ways to run code for real: in the lasting interpreter, in a fresh one, in a shell."""

from __future__ import annotations

import os

from ...shared.layout import WORKSPACE
from ...shared.linux import memory_file
from ...shared.typing_lite import Json
from ..core import loop, pipes, processes
from ..core.channel import Stream
from ..core.errors import Refusal
from ..history import recorder as workspace
from ..packages import environment
from . import workers as interpreters
from .output_sink import Outlet
from .run import Run
from .workers import Interpreter


class Input:
    """The command line's own stdin, as a pipe."""

    def __init__(self, stream_id: int) -> None:
        self._stream = Stream(stream_id)
        self.child_end, self._fd = processes.user_pipe()
        os.set_blocking(self._fd, False)
        loop.spawn(pipes.pour(self._stream, self._fd)).then(lambda: pipes.close(self._fd))

    def close(self) -> None:
        self._stream.close()
        os.close(self.child_end)


async def run(this: Run, cell: Json, stdin: Input | None) -> Json:
    if cell["kind"] == "shell":
        return await _shell(this, cell)
    if cell["kind"] == "inline":
        return await _inline(this, cell)
    interpreter = Interpreter(cell["env"]) if interpreters.needs_own_start(cell) else interpreters.fresh(cell)
    try:
        _begin(this, interpreter, {"do": "run", **cell}, [stdin.child_end] if stdin else None)
        return {"exit": await _wait_for_exit(this, interpreter)}
    finally:
        interpreters.release(interpreter)


def _begin(this: Run, interpreter: Interpreter, request: Json, fds: list[int] | None) -> None:
    def hear(message: Json) -> None:
        this.hear(message)
        if "done" in message and request["kind"] == "inline":
            interpreter.goes_on = bool(message.get("goes_on"))
            this.ended.set(None)

    this.mark_start()
    this.leader = interpreter.process.pid
    interpreter.outlet.connect(this.sink)
    request["mark"], request["sent"] = interpreter.link.expect(hear), this.began
    request["stale_imports"] = interpreter.generation != workspace.generation
    interpreter.used, interpreter.generation = True, workspace.generation
    interpreter.link.send(request, fds)


async def _wait_for_exit(this: Run, interpreter: Interpreter) -> int:
    code = await interpreter.process.exit
    interpreter.link.read_rest()
    interpreter.outlet.connect(None)
    this.ended.set(None)
    return code


async def _inline(this: Run, cell: Json) -> Json:
    interpreter = interpreters.lasting()
    _begin(this, interpreter, {"do": "run", **cell}, None)
    interpreter.on_exit = lambda: this.ended.set(None)
    await this.ended
    if this.stopped:
        await this.stopped
    if interpreter.alive:
        interpreter.outlet.connect(None)
        return {}
    code = await _wait_for_exit(this, interpreter)
    interpreters.restart()
    return {"exit": code, "state_lost": True}


def shell_program() -> str:
    shell = processes.which("bash") or processes.which("sh")
    if not shell:
        raise Refusal("not_in_image", "This environment's image has no shell.")
    return shell


async def _shell(this: Run, cell: Json) -> Json:
    environment.ensure()
    argv = [shell_program(), "-c", cell["code"]]
    outlet, stdin = Outlet(), memory_file(cell.get("stdin", "").encode(errors="replace"))
    outlet.connect(this.sink)
    this.mark_start()
    env = {**environment.variables(), **cell.get("env", {})}
    process = processes.Process(argv, env, cell["cwd"] or WORKSPACE, [stdin, *outlet.child_ends])
    this.leader = process.pid
    os.close(stdin)
    outlet.handed_over()
    code = await process.exit
    outlet.connect(None)
    this.ended.set(None)
    return {"exit": code}
