"""The session's use of the disk. A volume has no quota, so it is measured.

Walking the volume is slow, and asking for the file system's free space is not. Whatever the session writes lowers
the latter, so the sum of its drops bounds the growth since the last walk, and says when another is due.
"""

from __future__ import annotations

import os
import stat
import time

from ...shared.layout import MB, OWN_FOLDER, PACKAGES, TRASH
from ..core.config import Config
from ..core.descriptor import Descriptor
from ..core.errors import Refusal
from ..core.loop import Lock, Loop
from . import tree
from .deleted_files import Mapped, open_sizes

# Even an empty file takes an inode from the host.
_LEAST_BYTES = 4096


class Disk:
    def __init__(self, loop: Loop, config: Config, workspace: str) -> None:
        self._loop, self._config, self._workspace = loop, config, workspace
        self.used = 0
        self.host_free = 0
        self._growth = 0
        # Parts of `used` that no listing of the workspace shows.
        self._packages = self._own = self._deleted = 0
        self._mapped = Mapped()
        # The part of the growth that may be this session's code's.
        self._suspect = 0
        self._free_inodes = 0
        self._due = 0.0
        self._walking = Lock(self._loop)

    @property
    def limit(self) -> int:
        return self._config.disk_mb * MB

    @property
    def below_floor(self) -> bool:
        return self.host_free < self._config.host_floor_mb * MB

    def look(self) -> None:
        found = os.statvfs(self._workspace)
        free = found.f_bavail * found.f_frsize
        drop = max(0, self.host_free - free, (self._free_inodes - found.f_ffree) * _LEAST_BYTES)
        self._growth, self._suspect = self._growth + drop, self._suspect + drop
        self.host_free, self._free_inodes = free, found.f_ffree

    def account_for(self, size: int) -> None:
        """The history has taken this much of the host's disk."""
        self._suspect -= size

    def may_be_over(self, extra: int = 0) -> bool:
        self.look()
        return self.below_floor or self.used + self._growth + extra > self.limit

    def note_idle(self) -> None:
        """What the host has lost since the last look is not this session's doing."""
        self.look()
        self._suspect = 0

    def needs_walk(self, busy: bool) -> bool:
        """Another session's deletions can hide growth, so a busy one is also walked on a timer."""
        tight = self.may_be_over()
        if not busy:
            self._suspect = 0
        return (tight and self._growth > 0) or (busy and time.monotonic() > self._due)

    async def measure(self) -> int:
        async with self._walking:
            began = time.monotonic()
            self.look()
            counted = self._growth
            large = open_sizes()
            opened = sum(large.values())
            sizes = await self._sizes_in(self._workspace, large)
            self._own, self._packages = sizes.get(OWN_FOLDER, 0), sum((await self._sizes_in(PACKAGES, large)).values())
            measured = opened + sum(sizes.values()) + self._packages
            self.look()
            lost, self._suspect = self._suspect, 0
            mapped = self._mapped.measure(large, measured, lost)
            self._deleted, self.used = opened + mapped, measured + mapped
            # Only now, or whoever asked during the walk would be told that all is well.
            self._growth -= counted
            ended = time.monotonic()
            self._due = ended + max(2.0, (ended - began) * 50)
            return self.used

    async def measure_if_tight(self, extra: int = 0) -> None:
        if self.may_be_over(extra) or self._walking.held:
            await self.measure()

    async def admit(self, size: int) -> None:
        """Refuses a write that is known not to fit."""
        await self.measure_if_tight(size)
        if self.used + size > self.limit or self.host_free - size < self._config.host_floor_mb * MB:
            raise Refusal("disk_limit", f"There is no room for this. {self.describe()}")

    def describe(self) -> str:
        text = f"The session uses {self.used // MB} MB of its {self._config.disk_mb} MB disk limit."
        unlisted = {
            "deleted files that are still open or mapped, which reset_session frees": self._deleted,
            f"`{OWN_FOLDER}`, which listings leave out and delete_file takes": self._own,
            "packages and the home folder": self._packages,
        }
        for what, size in unlisted.items():
            if size > max(MB, self.used // 20):
                text += f" {size // MB} MB of that is in {what}."
        if self.host_free < (self._config.host_floor_mb + self._config.disk_mb) * MB:
            text += (
                f" The host has {self.host_free // MB} MB free, and keeps a floor of {self._config.host_floor_mb} MB."
            )
        return text

    async def _sizes_in(self, path: str, large: dict[int, int]) -> dict[str, int]:
        """By name. `large` gains the files of over a megabyte or with several names, by inode, and counts each once."""
        sizes = {}
        with Descriptor(os.open(path, tree.FOLDER)) as root:
            for name in os.listdir(root):
                found = tree.lstat(root, name)
                if not found or (path == PACKAGES and name == TRASH):
                    continue
                sizes[name] = _size(found, large)
                if stat.S_ISDIR(found.st_mode):
                    sizes[name] += await self._size_below(root, name, large)
                await self._loop.yield_if_due()
        return sizes

    async def _size_below(self, parent: int, name: str, large: dict[int, int]) -> int:
        total = 0
        try:
            for item in tree.walk(parent, name, as_user=False):
                total += _size(item.stat, large)
                if stat.S_ISDIR(item.stat.st_mode) and item.path.count("/") >= tree.MAX_DEPTH - 1:
                    # What lies too deep to be measured could hide any amount.
                    return total + self._config.disk_mb * MB
                await self._loop.yield_if_due()
        except (FileNotFoundError, NotADirectoryError):
            pass
        return total


def _size(found: os.stat_result, large: dict[int, int]) -> int:
    size = max(_LEAST_BYTES, found.st_blocks * 512)
    if stat.S_ISREG(found.st_mode) and (found.st_nlink > 1 or size > MB):
        if found.st_nlink > 1 and found.st_ino in large:
            return 0
        large[found.st_ino] = size
    return size
