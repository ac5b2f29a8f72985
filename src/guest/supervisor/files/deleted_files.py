"""Deleted files that a process still holds. They have no name to be found by, and still fill the disk."""

from __future__ import annotations

import os

from ...shared.layout import PACKAGES, TRASH, WORKSPACE
from ..core import processes

_DELETED = " (deleted)"


def open_sizes() -> dict[int, int]:
    """Of those that have a descriptor, by inode."""
    sizes = {}
    for link, path in processes.open_files():
        if _counts(path):
            try:
                found = os.stat(link)
            except OSError:
                continue
            sizes[found.st_ino] = found.st_blocks * 512
    return sizes


class Mapped:
    """Those that only a map holds. It does not tell the file's size, but with no descriptor the file cannot grow.

    So each is judged once, when it is first seen: its size at the last measurement, and a share of what the host has
    lost since then and nothing else accounts for.
    """

    def __init__(self) -> None:
        self._sizes: dict[int, int] = {}
        self._last: dict[int, int] = {}
        self._last_total = 0

    def measure(self, seen: dict[int, int], total: int, lost: int) -> int:
        """`seen` has the sizes of the large files that could be measured, by inode, and `total` that of all."""
        reach: dict[int, int] = {}
        for pid in processes.pids():
            for start, end, _, offset, inode, path in processes.maps(pid, _DELETED):
                if _counts(path) and inode not in seen:
                    reach[inode] = max(reach.get(inode, 0), offset + end - start)
        new = {inode: self._last.get(inode, 0) for inode in reach.keys() - self._sizes.keys()}
        unexplained = max(0, lost - max(0, total + sum(new.values()) - self._last_total))
        self._sizes.update({inode: known + unexplained // len(new) for inode, known in new.items()})
        self._sizes = {inode: max(size, reach[inode]) for inode, size in self._sizes.items() if inode in reach}
        self._last, self._last_total = seen, total
        return sum(self._sizes.values())


def _counts(path: str) -> bool:
    """The trash has what an install replaced, and is part of the history."""
    on_volume = path.startswith((f"{WORKSPACE}/", f"{PACKAGES}/")) and not path.startswith(f"{PACKAGES}/{TRASH}/")
    return on_volume and path.endswith(_DELETED)
