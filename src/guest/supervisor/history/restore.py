"""Makes paths of the workspace hold given entries."""

from __future__ import annotations

import contextlib
import os
import stat

from ...shared.layout import MB, OWN_FOLDER, WORKSPACE
from ..core import pipes
from ..core.descriptor import Descriptor
from ..core.errors import Refusal
from ..core.hashing import digest
from ..core.loop import Loop
from ..core.users import AsUser
from ..files import tree
from ..files.entry import FILE, FOLDER, LINK, PIPE, Entry, chunks
from ..files.guard import PathGuard
from ..record.store import Store


class Restorer:
    def __init__(self, loop: Loop, guard: PathGuard, root: int, store: Store) -> None:
        self._loop, self._guard, self._root, self._store = loop, guard, root, store

    async def restore(self, wanted: dict[str, Entry | None], renames: dict[str, str]) -> list[str]:
        """Returns the paths that could not be restored. Running it again after a crash gives the same end.

        `renames` gives, for a file that is not in the store, the path that holds it now.
        """
        failed = []
        for path, source in renames.items():
            with contextlib.suppress(OSError, Refusal):
                self._put_aside(source, path, wanted[path])
        for path in sorted(wanted, key=lambda path: path.split("/")):
            parent, _, name = path.rpartition("/")
            try:
                folder = tree.open_folder(self._root, parent)
            except OSError:
                if wanted[path]:
                    failed.append(path)
                continue
            try:
                with _Unlocked(folder):
                    if path in renames:
                        await self._bring_back(folder, name, path)
                    await self._put(folder, name, wanted[path])
            except (OSError, Refusal):
                failed.append(path)
            finally:
                os.close(folder)
            await self._loop.yield_if_due()
        return failed

    async def detach(self, paths: list[str]) -> list[str]:
        """Puts a copy in each file's place, so that no descriptor or map leads to it. Returns those that failed."""
        failed = []
        for path in paths:
            parent, _, name = path.rpartition("/")
            with contextlib.ExitStack() as stack:
                try:
                    folder = tree.open_folder(self._root, parent)
                    stack.callback(os.close, folder)
                    found = tree.lstat(folder, name)
                    if found and stat.S_ISREG(found.st_mode):
                        await self._replace_with_copy(folder, name, found)
                except OSError:
                    failed.append(path)
        return failed

    async def _replace_with_copy(self, folder: int, name: str, found: os.stat_result) -> None:
        fd = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
        with (
            open(fd, "rb") as old,
            _Unlocked(folder),
            tree.Replacement(folder, name, stat.S_IMODE(found.st_mode)) as new,
        ):
            new.modified_ns = found.st_mtime_ns
            while chunk := old.read(MB):
                pipes.write_file(new.fd, chunk)
                await self._loop.yield_if_due()

    def _put_aside(self, source: str, path: str, entry: Entry | None) -> None:
        with self._guard.resolve(f"{WORKSPACE}/{OWN_FOLDER}/{_aside(path)}", follow=False, make_parents=True) as aside:
            parent, _, name = source.rpartition("/")
            with Descriptor(tree.open_folder(self._root, parent)) as folder:
                found = tree.lstat(folder, name)
                if found and entry and (found.st_size, found.st_mtime_ns) == (entry.size, entry.modified_ns):
                    os.rename(name, aside.name, src_dir_fd=folder, dst_dir_fd=aside.folder)

    async def _bring_back(self, folder: int, name: str, path: str) -> None:
        with Descriptor(tree.open_folder(self._root, OWN_FOLDER)) as own:
            if tree.lstat(own, _aside(path)):
                await tree.remove(self._loop, folder, name)
                os.rename(_aside(path), name, src_dir_fd=own, dst_dir_fd=folder)
            else:
                os.stat(name, dir_fd=folder, follow_symlinks=False)

    async def _put(self, folder: int, name: str, entry: Entry | None) -> None:
        found = tree.lstat(folder, name)
        is_folder = found is not None and stat.S_ISDIR(found.st_mode)
        if entry is None or is_folder != (entry.kind == FOLDER):
            await tree.remove(self._loop, folder, name)
        if entry is None:
            return
        if entry.kind == FOLDER:
            if not is_folder:
                with AsUser():
                    os.mkdir(name, dir_fd=folder)
            _set_mode(folder, name, entry.mode)
        elif entry.kind == LINK:
            tree.replace_with_link(folder, name, entry.content or "")
        elif entry.kind == PIPE:
            await tree.remove(self._loop, folder, name)
            with AsUser():
                os.mkfifo(name, dir_fd=folder)
                os.chmod(name, entry.mode, dir_fd=folder)
        elif entry.content is None:
            # Of a file that is too large to keep, only the mode is known.
            with AsUser():
                os.chmod(name, entry.mode, dir_fd=folder)
        elif entry.kind == FILE:
            with tree.Replacement(folder, name, entry.mode) as file:
                file.modified_ns = entry.modified_ns
                for chunk, _ in chunks(entry):
                    pipes.write_file(file.fd, self._store.read(chunk))
                    await self._loop.yield_if_due()


def _aside(path: str) -> str:
    """In the product's own folder, which no scan clears, so that a crash between the two renames loses nothing."""
    return f"undo-{digest(os.fsencode(path))[:32]}"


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
    with Descriptor(os.open(name, tree.FOLDER, dir_fd=parent)) as folder, AsUser():
        os.fchmod(folder, mode)
