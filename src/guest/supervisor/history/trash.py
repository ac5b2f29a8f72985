"""Where replaced packages wait for an undo. User code cannot enter it."""

from __future__ import annotations

import os

from ...shared.layout import PACKAGES, TRASH
from ..core.loop import Loop
from ..files import tree
from .journal import Checkpoint


def new_folder() -> str:
    """A folder of the trash, relative to the packages' mount, as every path of a move is."""
    folder = f"{TRASH}/{os.urandom(8).hex()}"
    os.makedirs(f"{PACKAGES}/{TRASH}", 0o700, exist_ok=True)
    os.mkdir(f"{PACKAGES}/{folder}")
    return folder


async def empty(loop: Loop, kept: list[Checkpoint]) -> None:
    """Removes the folders that no checkpoint leads to."""
    trash = f"{PACKAGES}/{TRASH}"
    needed = {path.split("/")[1] for point in kept for move in point.moves for path in move if path.startswith(TRASH)}
    for folder in set(os.listdir(trash) if os.path.isdir(trash) else []) - needed:
        await tree.remove_path(loop, f"{trash}/{folder}")
