"""Where replaced packages wait for an undo. User code cannot enter it."""

from __future__ import annotations

import os

from ...shared.layout import PACKAGES, TRASH
from ..core.loop import Loop
from ..files import tree
from .journal import Journal


def new_folder() -> str:
    """A folder of the trash, relative to the packages' mount, as every path of a move is."""
    folder = f"{TRASH}/{os.urandom(8).hex()}"
    os.makedirs(f"{PACKAGES}/{TRASH}", 0o700, exist_ok=True)
    os.mkdir(f"{PACKAGES}/{folder}")
    return folder


async def empty(loop: Loop, journal: Journal) -> None:
    """Removes the folders that no step leads to. That is on the disk by now."""
    trash = f"{PACKAGES}/{TRASH}"
    folders = set(os.listdir(trash) if os.path.isdir(trash) else [])
    kept = journal.steps("instr(data, ?)", f'"{TRASH}/') if folders else []
    needed = {path.split("/")[1] for step in kept for move in step.moves for path in move if path.startswith(TRASH)}
    for folder in folders - needed:
        await tree.remove_path(loop, f"{trash}/{folder}")
