"""Deleted files that a process still holds. They have no name to be found by, and still fill the disk."""

from __future__ import annotations

import os

from ..core import processes
from ..layout import PACKAGES, WORKSPACE

ATTIC = ".attic"
_DELETED = " (deleted)"


def nameless_files() -> tuple[int, list[int]]:
    """The bytes of those that are open, and for each that is only mapped, how far into it the maps reach."""
    sizes = {}
    for link, path in processes.open_files():
        if _counts(path):
            try:
                found = os.stat(link)
            except OSError:
                continue
            sizes[found.st_ino] = found.st_blocks * 512
    reach: dict[int, int] = {}
    for pid in processes.pids():
        for start, end, _, offset, inode, path in processes.maps(pid, _DELETED):
            if _counts(path) and inode not in sizes:
                reach[inode] = max(reach.get(inode, 0), offset + end - start)
    return sum(sizes.values()), list(reach.values())


def _counts(path: str) -> bool:
    """The attic has what an install replaced, and is part of the history."""
    on_volume = path.startswith((f"{WORKSPACE}/", f"{PACKAGES}/")) and not path.startswith(f"{PACKAGES}/{ATTIC}/")
    return on_volume and path.endswith(_DELETED)
