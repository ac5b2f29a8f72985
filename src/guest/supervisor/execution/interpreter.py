"""The owner of the session's lasting interpreter. Others ask it, and set nothing on its worker."""

from __future__ import annotations

from ...shared.cpython import signal
from ...shared.typing_lite import Callable, Iterable, Json
from ..core import processes
from ..core.loop import Lock, Loop
from .preloading import Preloading
from .worker import Worker

# NEEDS_LOADING: no code has run in it, and an earlier one has left variables. LOST: it has died since code ran.
FRESH, NEEDS_LOADING, LIVE, LOST = "fresh", "needs loading", "live", "lost"


class Interpreter:
    def __init__(self, loop: Loop, start: Callable[[], Worker], libraries: list[str]) -> None:
        self._loop, self._start = loop, start
        self.preloading = Preloading(loop, start, libraries)
        self.has_saved_variables: Callable[[], bool] = bool
        # Held while it has a request.
        self.busy = Lock(loop)
        # The request may take any time, unlike the short ones that the supervisor makes of its own accord.
        self.in_cell = False
        # The exit code of one that died between two calls.
        self._unreported_exit: int | None = None
        self._begin()

    def _begin(self) -> None:
        self.worker, self._phase, self._has_background_work = self._start(), FRESH, False
        self._aliases: dict[str, str] = {}

    @property
    def state(self) -> str:
        if self._phase == LIVE and self.worker.alive:
            return LIVE
        return NEEDS_LOADING if self.has_saved_variables() else LOST if self._phase == LIVE else self._phase

    @property
    def has_background_work(self) -> bool:
        """It has reported threads or timers that work between cells."""
        return self._has_background_work and self.worker.alive

    @property
    def aliases(self) -> dict[str, str]:
        """What the static check has learnt of its names."""
        return self._aliases

    def running(self) -> Worker:
        """Its worker, started again if that has died."""
        if not self.worker.alive:
            if self._phase == LIVE:
                self._unreported_exit = self.worker.process.exit.value
            self.restart()
        return self.worker

    def restart(self) -> None:
        self.worker.retire()
        self._begin()

    def end(self) -> None:
        """Its process alone, and none that it has started."""
        processes.send_signal([self.worker.process.pid], signal.SIGKILL)

    def take_unreported_exit(self) -> int | None:
        code, self._unreported_exit = self._unreported_exit, None
        return code

    def enter(self, aliases: dict[str, str] | None = None) -> None:
        """Code of the session's runs in it, after which it has these names."""
        self._phase, self._aliases = LIVE, self._aliases if aliases is None else aliases

    def hear(self, worker: Worker, message: Json) -> None:
        if worker is self.worker:
            self._has_background_work = bool(message.get("has_background_work"))

    def forget_rehearsal(self) -> None:
        self.worker.connection.send({"do": "forget_cells"})
        self._phase = FRESH

    def choose(self, code: str, files: Iterable[str]) -> None:
        """Before the first cell: between its own worker and the preloaded one."""
        if self._phase == FRESH and self.preloading.suits(code, files):
            self.worker = self.preloading.exchange(self.worker)
        self.preloading.decline()

    def tell(self, request: Json) -> None:
        """Whichever worker the next cell will run in. It does not answer."""
        for worker in filter(None, (self.worker, self.preloading.offered)):
            worker.connection.send(request)

    async def ask(self, request: Json, seconds: float) -> Json:
        """Empty unless it is live and answers in time."""
        if self.state != LIVE or self.in_cell:
            return {}
        async with self.busy:
            return await self.worker.ask(request, seconds)

    async def packages_changed(self, modules: set[str]) -> list[str]:
        """Returns a notice if it holds an old version of one of these modules."""
        hint = "Call reset_session to load the new state (variables are lost), or use mode `subprocess`."
        request: Json = {"do": "packages_changed", "modules": sorted(modules)}
        self.preloading.packages_changed(modules)
        if self.in_cell:
            self._loop.spawn(self._tell_when_free(request))
            return [f"The running job keeps the versions that it has already imported. {hint}"]
        if self.state != LIVE:
            # Nothing in it can be stale, and it may still be preloading.
            self.tell(request)
        stale = (await self.ask(request, 5)).get("stale")
        if not stale or not isinstance(stale, list):
            return []
        return [
            f"Already imported, so the interpreter keeps the old version of: {', '.join(map(str, stale[:20]))}. {hint}"
        ]

    async def _tell_when_free(self, request: Json) -> None:
        async with self.busy:
            self.worker.connection.send(request)

    async def __aenter__(self) -> None:
        """Holds it for code of the user's."""
        await self.busy.acquire()
        self.in_cell = True

    async def __aexit__(self, *_: object) -> None:
        self.in_cell = False
        self.busy.release()
