"""The three ways to run code for real: in the persistent worker, in a fresh one, in a shell."""

from __future__ import annotations

import os

from ...shared import shell
from ...shared.layout import WORKSPACE
from ...shared.linux import memory_file
from ...shared.typing_lite import Json
from ..core import pipes, processes
from ..core.children import Children, user_pipe
from ..core.config import Config
from ..core.errors import Refusal
from ..core.loop import Loop
from ..core.stream import Stream
from ..history.recorder import Recorder
from ..packages import environment
from .run import Run
from .worker import Worker
from .workers import Workers, needs_own_start


class Input:
    """The command line's own stdin, as a pipe."""

    def __init__(self, loop: Loop, stream: Stream) -> None:
        self._stream = stream
        self.child_end, self._fd = user_pipe()
        os.set_blocking(self._fd, False)
        loop.spawn(pipes.copy_stream(loop, self._stream, self._fd)).then(lambda: pipes.close(loop, self._fd))

    def close(self) -> None:
        self._stream.close()
        os.close(self.child_end)


class Executor:
    def __init__(self, config: Config, children: Children, workers: Workers, recorder: Recorder) -> None:
        self._config, self._children, self._workers, self._recorder = config, children, workers, recorder

    async def launch(self, run: Run, cell: Json, stdin: Input | None) -> Json:
        if cell["kind"] == "shell":
            return await self._shell(run, cell)
        if cell["kind"] == "inline":
            return await self._inline(run, cell)
        worker = self._workers.start(cell["env"]) if needs_own_start(cell) else self._workers.fresh(cell)
        try:
            self._begin(run, worker, {"do": "run", **cell}, [stdin.child_end] if stdin else None)
            return {"exit": await _wait_for_exit(run, worker)}
        finally:
            self._workers.release(worker)

    def _begin(self, run: Run, worker: Worker, request: Json, fds: list[int] | None) -> None:
        aliases = request.pop("aliases", None)

        def on_message(message: Json) -> None:
            run.on_message(message)
            if "done" in message and request["kind"] == "inline":
                self._workers.interpreter.hear(worker, message)
                run.ended.set(None)

        run.mark_start()
        run.leader = worker.process.pid
        worker.sink.connect(run.output)
        request["mark"], request["sent"] = worker.connection.expect(on_message), run.began
        request["stale_imports"] = worker.generation != self._recorder.generation
        worker.generation = self._recorder.generation
        if worker is self._workers.interpreter.worker:
            self._workers.interpreter.enter(aliases)
        worker.connection.send(request, fds)

    async def _inline(self, run: Run, cell: Json) -> Json:
        worker = self._workers.interpreter.running()
        self._begin(run, worker, {"do": "run", **cell}, None)
        worker.on_exit = lambda: run.ended.set(None)
        await run.ended
        if run.stopped:
            await run.stopped
        if worker.alive:
            worker.sink.connect(None)
            return {}
        code = await _wait_for_exit(run, worker)
        self._workers.interpreter.restart()
        return {"exit": code, "state_lost": True}

    async def _shell(self, run: Run, cell: Json) -> Json:
        environment.ensure(self._config)
        argv = shell.arguments(shell_program(), cell["code"])
        sink, stdin = self._workers.new_sink(), memory_file(cell.get("stdin", "").encode(errors="replace"))
        sink.connect(run.output)
        run.mark_start()
        env = {**environment.variables(self._config), **cell.get("env", {})}
        process = self._children.start(argv, env, cell["cwd"] or WORKSPACE, [stdin, *sink.child_ends])
        run.leader = process.pid
        os.close(stdin)
        sink.handed_over()
        code = await process.exit
        sink.connect(None)
        run.ended.set(None)
        return {"exit": code}


async def _wait_for_exit(run: Run, worker: Worker) -> int:
    code = await worker.process.exit
    worker.connection.read_rest()
    worker.sink.connect(None)
    run.ended.set(None)
    return code


def shell_program() -> str:
    program = processes.which("bash") or processes.which("sh")
    if not program:
        raise Refusal("not_in_image", "This environment's image has no shell.")
    return program
