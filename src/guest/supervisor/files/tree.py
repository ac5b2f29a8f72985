"""Walking and changing folders by descriptor, never through a link."""

from __future__ import annotations

import errno
import os
import stat

from ...shared.typing_lite import Callable, Iterator
from ..core.descriptor import Descriptor
from ..core.errors import Refusal
from ..core.loop import Loop
from ..core.users import AsUser

FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
# Each level of a walk holds a descriptor.
MAX_DEPTH = 128
_TEMPORARY = ".pymcp-partial-"


def join(folder: str, name: str) -> str:
    return f"{folder}/{name}" if folder else name


def temporary_name() -> str:
    """For a file that is renamed into place when whole. It is never a change, and the next start removes it."""
    return _TEMPORARY + os.urandom(8).hex()


def is_temporary(name: str) -> bool:
    return name.startswith(_TEMPORARY) and len(name) == len(_TEMPORARY) + 16


def open_folder(root: int, path: str) -> int:
    """A new descriptor of a folder below `root`, for use as `dir_fd`."""
    folder = os.dup(root)
    for name in filter(None, path.split("/")):
        with Descriptor(folder):
            below = os.open(name, FOLDER | os.O_PATH, dir_fd=folder)
        folder = below
    return folder


class Parent:
    """Opens the folder that holds a path from another sandbox or a backup, and gives it with the last name."""

    def __init__(self, root: str, path: str) -> None:
        if not {"", ".", ".."}.isdisjoint(path.split("/")):
            raise Refusal("invalid_path", "The fork or backup has a path that leads outside the volume.")
        self._root, (self._folder, _, self._name) = root, path.rpartition("/")

    def __enter__(self) -> tuple[int, str]:
        os.makedirs(self._root, 0o700, exist_ok=True)
        with Descriptor(os.open(self._root, FOLDER)) as root:
            self._fd = open_folder(root, self._folder)
        return self._fd, self._name

    def __exit__(self, *_: object) -> None:
        os.close(self._fd)


def lstat(folder: int, name: str) -> os.stat_result | None:
    try:
        return os.stat(name, dir_fd=folder, follow_symlinks=False)
    except (FileNotFoundError, NotADirectoryError):
        return None


class Item:
    __slots__ = ("folder", "name", "path", "stat")

    def __init__(self, folder: int, name: str, path: str, found: os.stat_result) -> None:
        self.folder, self.name, self.path, self.stat = folder, name, path, found


def walk(
    parent: int,
    name: str,
    *,
    depth: int = MAX_DEPTH,
    after: str = "",
    as_user: bool = True,
    enters: Callable[[str], bool] = bool,
) -> Iterator[Item]:
    """Everything below a folder, in order of name, parents first. `after` resumes behind a path.

    A subfolder that goes meanwhile, that the user may not list or that `enters` refuses, is given without its content.
    """
    yield from _walk(_open(parent, name, as_user), "", depth, after.split("/") if after else [], as_user, enters)


def _open(parent: int, name: str, as_user: bool) -> int:
    if not as_user:
        return os.open(name, FOLDER, dir_fd=parent)
    with AsUser():
        return os.open(name, FOLDER, dir_fd=parent)


def _walk(
    folder: int, path: str, depth: int, after: list[str], as_user: bool, enters: Callable[[str], bool]
) -> Iterator[Item]:
    with Descriptor(folder):
        for name in sorted(os.listdir(folder)):
            found = None if after and name < after[0] else lstat(folder, name)
            if not found:
                continue
            resuming = bool(after) and name == after[0]
            if not resuming:
                yield Item(folder, name, join(path, name), found)
            if stat.S_ISDIR(found.st_mode) and depth > 1 and enters(join(path, name)):
                try:
                    below = _open(folder, name, as_user)
                except OSError:
                    continue
                yield from _walk(below, join(path, name), depth - 1, after[1:] if resuming else [], as_user, enters)


async def remove(loop: Loop, parent: int, name: str) -> None:
    """Removes a name and all below it with the supervisor's rights, so that no mode can keep a disk full."""
    try:
        os.unlink(name, dir_fd=parent)
    except FileNotFoundError:
        return
    except OSError as error:
        if error.errno not in (errno.EISDIR, errno.EPERM):
            raise
        with Descriptor(os.open(name, FOLDER, dir_fd=parent)) as top:
            while await _empty(loop, top, top, 1):
                pass
        os.rmdir(name, dir_fd=parent)


async def _empty(loop: Loop, folder: int, top: int, depth: int) -> bool:
    """Folders that lie too deep are moved up to `top`, for another pass: that is what the result says."""
    moved = False
    for name in os.listdir(folder):
        await loop.yield_if_due()
        found = lstat(folder, name)
        if not found:
            continue
        if not stat.S_ISDIR(found.st_mode):
            os.unlink(name, dir_fd=folder)
        elif depth >= MAX_DEPTH:
            os.rename(name, temporary_name(), src_dir_fd=folder, dst_dir_fd=top)
            moved = True
        else:
            with Descriptor(os.open(name, FOLDER, dir_fd=folder)) as below:
                moved = await _empty(loop, below, top, depth + 1) or moved
            os.rmdir(name, dir_fd=folder)
    return moved


async def remove_path(loop: Loop, path: str) -> None:
    """For a path whose parent only the supervisor can change."""
    with Descriptor(os.open(os.path.dirname(path), FOLDER)) as parent:
        await remove(loop, parent, os.path.basename(path))


class Replacement:
    """A file that takes the place of `name` in one step when the block ends well, and leaves no trace when not."""

    def __init__(self, folder: int, name: str, mode: int, *, only_new: bool = False) -> None:
        self._folder, self._name, self._mode, self._only_new = folder, name, mode, only_new
        self._temporary = temporary_name()
        self.modified_ns: int | None = None

    def __enter__(self) -> Replacement:
        with AsUser():
            self.fd = os.open(self._temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644, dir_fd=self._folder)
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        placed = False
        try:
            if failure is None:
                with AsUser():
                    if self._mode != 0o644:
                        os.fchmod(self.fd, self._mode)
                    if self.modified_ns is not None:
                        os.utime(self.fd, ns=(self.modified_ns, self.modified_ns))
                    place = os.link if self._only_new else os.rename
                    place(self._temporary, self._name, src_dir_fd=self._folder, dst_dir_fd=self._folder)
                placed = not self._only_new
        finally:
            os.close(self.fd)
            if not placed and lstat(self._folder, self._temporary):
                os.unlink(self._temporary, dir_fd=self._folder)


def replace_with_link(folder: int, name: str, target: str) -> None:
    temporary = temporary_name()
    with AsUser():
        os.symlink(target, temporary, dir_fd=folder)
        try:
            os.rename(temporary, name, src_dir_fd=folder, dst_dir_fd=folder)
        except OSError:
            os.unlink(temporary, dir_fd=folder)
            raise
