"""Spilled output and pictures. No listing shows them, so the oldest go by themselves."""

from __future__ import annotations

import os

from ...shared.layout import MB, OWN_FOLDER, WORKSPACE
from ..core.config import config
from ..core.errors import Refusal
from . import guard, tree

_MOST_BYTES = 256 * MB
_PICTURES_KEPT = 1000


def prune(name: str, most: int) -> None:
    """Keeps the newest files of a folder in `.pymcp`: at least two, and up to an eighth of the disk limit."""
    path = f"{WORKSPACE}/{OWN_FOLDER}/{name}"
    try:
        with guard.resolve(path, follow=False) as place:
            items = list(tree.walk(place.folder, place.name, depth=1)) if place.path == path else []
            room = min(_MOST_BYTES, config.disk_mb * MB // 8)
            folder = os.open(place.name, tree.FOLDER, dir_fd=place.folder)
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


def prune_pictures() -> None:
    prune("images", _PICTURES_KEPT)
