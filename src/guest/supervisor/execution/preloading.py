"""A second interpreter, which imports the data libraries while the sandbox waits in the pool.

Python cannot unload them. They treble a session's memory and slow each of its forks, so a session gets this
interpreter only if its first cell looks like data work.
"""

from __future__ import annotations

from ...shared.layout import READ_AT_IMPORT
from ...shared.typing_lite import Callable, Iterable
from ..core.loop import Loop
from .worker import Worker

_IMPORT_SECS = 120
# For the first cell's answer to leave, before the cores go to clearing up a process.
_ANSWER_SECS = 0.03
# A session that has run no Python after so long gives the memory back.
_OFFER_SECS = 120
_TABLES = (".csv", ".tsv", ".xls", ".xlsx", ".parquet")
# These import the data libraries in their turn.
_DEPENDANTS = ("scipy", "sklearn", "seaborn", "statsmodels", "pyarrow", "xarray", "geopandas", "pylab")


class Preloading:
    def __init__(self, loop: Loop, start: Callable[[], Worker], libraries: list[str]) -> None:
        self._loop, self._start, self._libraries = loop, start, libraries
        # Until the first cell.
        self.offered: Worker | None = None
        self._unwanted: Worker | None = None
        # What the offered one has imported, once it has.
        self._packages: set[str] | None = None

    @property
    def workers(self) -> list[Worker | None]:
        """Those that are here for its sake."""
        return [self.offered, self._unwanted]

    async def load(self) -> None:
        self.offered = self._start()
        answer = await self.offered.ask({"do": "preload", "modules": self._libraries}, _IMPORT_SECS)
        packages = answer.get("packages")
        self._packages = set(map(str, packages)) if isinstance(packages, list) else None

    def pause(self, *, paused: bool) -> None:
        if self.offered:
            (self.offered.pause if paused else self.offered.resume)()

    def begin_session(self) -> None:
        self.pause(paused=False)
        if self.offered:
            self._loop.later(_OFFER_SECS, self.decline)

    def packages_changed(self, modules: set[str]) -> None:
        if modules if self._packages is None else modules & self._packages:
            self.decline()

    def suits(self, code: str, files: Iterable[str]) -> bool:
        if any(prefix in code for prefixes in READ_AT_IMPORT.values() for prefix in prefixes):
            return False
        signs = (*_TABLES, *_DEPENDANTS, *(name.partition(".")[0] for name in self._libraries))
        return any(sign in code for sign in signs) or any(name.lower().endswith(_TABLES) for name in files)

    def exchange(self, plain: Worker) -> Worker:
        """It may still be importing, and then runs the cell next."""
        if self.offered and self.offered.alive:
            plain, self.offered = self.offered, plain
        return plain

    def decline(self) -> None:
        if self.offered:
            self._unwanted, self.offered = self.offered, None
            self._loop.later(_ANSWER_SECS, self._unwanted.retire)
