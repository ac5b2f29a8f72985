"""One Python process that runs user code."""

from __future__ import annotations

from ...shared.cpython import signal
from ..core import processes
from ..core.children import Process
from ..core.loop import Callback, Future, Loop
from .output_sink import OutputSink
from .worker_connection import WorkerConnection


class Worker:
    def __init__(self, loop: Loop, process: Process, sink: OutputSink, connection: WorkerConnection) -> None:
        self._loop, self.process, self.sink, self.connection = loop, process, sink, connection
        self.generation = -1
        # How many requests of the supervisor's own it has yet to answer.
        self.unanswered = 0
        self._is_paused = False
        connection.before_send = self.resume
        # One slot, not a list of waiters, which would grow with every call of a long session.
        self.on_exit: Callback = lambda: None
        process.exit.then(lambda: self.on_exit())

    @property
    def alive(self) -> bool:
        return not self.process.exit.done

    def pause(self) -> None:
        """Until the next request, at the latest."""
        self._is_paused = True
        processes.send_signal([self.process.pid] * self.alive, signal.SIGSTOP)

    def resume(self) -> None:
        if self._is_paused:
            self._is_paused = False
            processes.send_signal([self.process.pid] * self.alive, signal.SIGCONT)

    def retire(self) -> None:
        if self.alive:
            processes.send_signal([self.process.pid], signal.SIGKILL)
        self.connection.close()

    async def ask(self, request: dict[str, object], seconds: float, fds: list[int] | None = None) -> dict[str, object]:
        """For an idle worker. Empty if it does not answer in time."""
        answer: Future[dict[str, object]] = self._loop.future()
        self.connection.send({**request, "mark": self.connection.expect(answer.set)}, fds)
        self.on_exit = lambda: answer.set({})
        self.unanswered += 1
        await self._loop.first(answer, self._loop.sleep(seconds if self.alive else 0))
        self.unanswered -= 1
        return answer.value if answer.done else {}
