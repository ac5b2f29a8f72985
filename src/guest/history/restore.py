"""Makes paths of the workspace hold given entries."""

from __future__ import annotations

import os
import stat

from ..core import loop, pipes
from ..core.errors import Refusal
from ..core.users import AsUser
from ..files import tree
from .changes import FILE, FOLDER, LINK, Entry
from .store import Store, chunks


async def restore(root: int, store: Store, wanted: dict[str, Entry | None]) -> list[str]:
    """Returns the paths that could not be restored. Running it again after a crash gives the same end."""
    failed = []
    for path in sorted(wanted, key=lambda path: path.split("/")):
        parent, _, name = path.rpartition("/")
        try:
            folder = tree.open_folder(root, parent)
        except OSError:
            if wanted[path]:
                failed.append(path)
            continue
        try:
            with _Unlocked(folder):
                await _put(folder, name, wanted[path], store)
        except (OSError, Refusal):
            failed.append(path)
        finally:
            os.close(folder)
        await loop.breathe()
    return failed


class _Unlocked:
    """Opens a read-only folder to its owner for a moment."""

    def __init__(self, folder: int) -> None:
        self._folder = folder
        self._mode = stat.S_IMODE(os.fstat(folder).st_mode)

    def __enter__(self) -> None:
        if self._mode & 0o300 != 0o300:
            _set_mode(self._folder, ".", self._mode | 0o300)

    def __exit__(self, *_: object) -> None:
        if self._mode & 0o300 != 0o300:
            _set_mode(self._folder, ".", self._mode)


def _set_mode(parent: int, name: str, mode: int) -> None:
    folder = os.open(name, tree.FOLDER, dir_fd=parent)
    try:
        with AsUser():
            os.fchmod(folder, mode)
    finally:
        os.close(folder)


async def _put(folder: int, name: str, entry: Entry | None, store: Store) -> None:
    found = tree.lstat(folder, name)
    is_folder = found is not None and stat.S_ISDIR(found.st_mode)
    if entry is None or is_folder != (entry.kind == FOLDER):
        await tree.remove(folder, name)
    if entry is None:
        return
    if entry.kind == FOLDER:
        if not is_folder:
            with AsUser():
                os.mkdir(name, dir_fd=folder)
        _set_mode(folder, name, entry.mode)
    elif entry.kind == LINK:
        tree.replace_with_link(folder, name, entry.content or "")
    elif entry.kind == FILE:
        with tree.Replacement(folder, name, entry.mode) as file:
            file.modified_ns = entry.modified_ns
            for digest, _ in chunks(entry):
                pipes.write_file(file.fd, store.read(digest))
                await loop.breathe()
