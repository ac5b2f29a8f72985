"""Tells a process that hangs from one that is slow."""

from __future__ import annotations

import time

from ...shared.typing_lite import Iterable
from ..core import processes


class Stall:
    def __init__(self, *, idle_secs: float, busy_secs: float) -> None:
        """How long there may be no progress: while no CPU is used, and at all."""
        self._idle_secs, self._busy_secs = idle_secs, busy_secs
        self._ticks = -1
        self._progressed = self._worked = time.monotonic()

    def progress(self) -> None:
        self._progressed = self._worked = time.monotonic()

    def is_stuck(self, pids: Iterable[int]) -> bool:
        now = time.monotonic()
        if now - self._progressed < self._idle_secs / 4:
            return False
        ticks, self._ticks = self._ticks, sum(map(processes.cpu_ticks, pids))
        if ticks != self._ticks:
            self._worked = now
        return now - self._worked > self._idle_secs or now - self._progressed > self._busy_secs
