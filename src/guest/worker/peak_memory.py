"""How much memory a cell took."""

from __future__ import annotations

import resource

# A cell that is over sooner cannot have touched a megabyte, and measuring would take as long as it did.
_BRIEF_SECS = 0.0005


class PeakMemory:
    def __init__(self) -> None:
        # So far the mark is the supervisor's, whose fork this process began as.
        self._high_water = _high_water()
        self._size = 0

    def after_cell(self, seconds: float) -> int:
        """The process's high-water mark if this cell raised it, and otherwise its size now."""
        if self._size and seconds < _BRIEF_SECS:
            return self._size
        mark = _high_water()
        try:
            with open("/proc/self/statm", "rb", buffering=0) as file:
                self._size = int(file.read(100).split()[1]) * resource.getpagesize()
        except OSError:
            self._size = mark
        raised, self._high_water = mark > self._high_water, mark
        return mark if raised else self._size


def _high_water() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss << 10
