"""Tells a process that hangs from one that is slow."""

from __future__ import annotations

import time

from ..core import processes

_LONGEST_LOOK_SECS = 0.1


class Stall:
    def __init__(self, *, idle_secs: float, busy_secs: float) -> None:
        """How long there may be no progress: while no CPU is used, and at all."""
        self._idle_secs, self._busy_secs = idle_secs, busy_secs
        self._ticks = -1
        self.progress()

    def progress(self) -> None:
        self._idle = self._waited = 0.0
        self._looked = time.monotonic()

    def is_stuck(self, pids: set[int]) -> bool:
        """Time in which a busy host kept us from looking does not count, as it kept them from working too."""
        before, self._looked = self._looked, time.monotonic()
        passed = min(_LONGEST_LOOK_SECS, self._looked - before)
        self._waited += passed
        if self._waited < self._idle_secs / 4:
            return False
        ticks, self._ticks = self._ticks, sum(map(processes.cpu_ticks, pids))
        works = ticks != self._ticks or any(processes.state_of(pid) in b"RD" for pid in pids)
        self._idle = 0 if works else self._idle + passed
        return self._idle > self._idle_secs or self._waited > self._busy_secs
