"""Spilled output and pictures. No listing shows them, so the oldest go by themselves."""

from __future__ import annotations

import os

from ...shared.layout import MB, OWN_FOLDER, WORKSPACE
from ..core.errors import Refusal
from . import tree
from .guard import PathGuard

_MOST_BYTES = 256 * MB
_PICTURES_KEPT = 1000


class OwnFiles:
    def __init__(self, guard: PathGuard, disk_mb: int) -> None:
        self._guard, self._disk_mb = guard, disk_mb

    def prune(self, name: str, most: int) -> None:
        """Keeps the newest files of a folder in `.pymcp`: at least two, and up to an eighth of the disk limit."""
        path = f"{WORKSPACE}/{OWN_FOLDER}/{name}"
        try:
            with self._guard.resolve(path, follow=False) as resolved:
                items = list(tree.walk(resolved.folder, resolved.name, depth=1)) if resolved.path == path else []
                room = min(_MOST_BYTES, self._disk_mb * MB // 8)
                folder = os.open(resolved.name, tree.FOLDER, dir_fd=resolved.folder)
        except (OSError, Refusal):
            return
        try:
            for index, item in enumerate(sorted(items, key=lambda item: -item.stat.st_mtime_ns)):
                room -= item.stat.st_size
                if index >= most or (index > 1 and room < 0):
                    os.unlink(item.name, dir_fd=folder)
        except OSError:
            return
        finally:
            os.close(folder)

    def prune_pictures(self) -> None:
        for folder in ("images", "outputs"):
            self.prune(folder, _PICTURES_KEPT)
