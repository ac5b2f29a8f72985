"""The guest's layer of the path guard.

A path is walked one component at a time, each opened from the descriptor of the one before and never through a link.
Links are read and spliced in here, so one that a running job swaps in is checked like any other.
"""

from __future__ import annotations

import errno
import os
import stat

from ...shared.cpython import deque
from ...shared.layout import WORKSPACE
from ..core.descriptor import Descriptor
from ..core.errors import Refusal
from ..core.users import AsUser

_STEP = os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW
_MAX_LINKS = 40


class PathGuard:
    def __init__(self, workspace: str, shares: list[str], *, system_access: bool) -> None:
        self._roots, self._shares, self._system_access = [workspace, *shares], shares, system_access

    def resolve(self, path: str, *, follow: bool = True, make_parents: bool = False) -> ResolvedPath:
        """With `follow`, a link in the last component is resolved too."""
        with AsUser():
            trail: list[str] = []
            folders = [os.open("/", _STEP)]
            try:
                name = self._walk(path, trail, folders, follow, make_parents)
                reached = "/" + "/".join(trail if name == "." else [*trail, name])
                self._check(reached, path, passing=False)
                return ResolvedPath(folders.pop(), name, reached)
            finally:
                for folder in folders:
                    os.close(folder)

    def read_whole(self, path: str, limit: int) -> bytes:
        with self.resolve(path) as resolved, open(resolved.open(os.O_RDONLY), "rb") as file:
            content = file.read(limit + 1)
        if len(content) > limit:
            raise Refusal("too_large", f"{shown(path)} is larger than {limit} bytes.")
        return content

    def _walk(self, path: str, trail: list[str], folders: list[int], follow: bool, make_parents: bool) -> str:
        def climb(levels: int) -> None:
            for _ in range(min(levels, len(trail))):
                trail.pop()
                os.close(folders.pop())

        ahead = deque(_components(path))
        links = 0
        while ahead:
            name = ahead.popleft()
            if name == "..":
                climb(1)
                continue
            if any(f"%{digit}" in name for digit in "89ABCDEF"):
                name = _as_stored(name, folders[-1])
            self._check("/" + "/".join([*trail, name]), path, passing=True)
            if make_parents and "/" + "/".join(trail) in self._shares:
                raise Refusal("read_only", f"{shown(path)} is in a shared folder.")
            target = _link_target(name, folders[-1]) if ahead or follow else None
            if target is not None:
                links += 1
                if links > _MAX_LINKS:
                    raise OSError(errno.ELOOP, "too many links")
                if target.startswith("/"):
                    climb(len(trail))
                ahead.extendleft(reversed(_components(target)))
            elif not ahead:
                return name
            else:
                folders.append(_enter(name, folders[-1], make_parents and ".." not in ahead))
                trail.append(name)
        return "."

    def _check(self, reached: str, asked: str, passing: bool) -> None:
        """`passing` also admits the folders on the way down to a root."""
        if self._system_access:
            # Under /proc, `self` would be the supervisor.
            allowed = not is_within(reached, "/proc")
        else:
            allowed = any(is_within(reached, root) or (passing and is_within(root, reached)) for root in self._roots)
        if not allowed:
            raise Refusal("path_outside_workspace", f"{shown(asked)} leads to {reached}, outside the workspace.")


class ResolvedPath:
    """A name in an open folder. Use it only with calls that do not follow a link."""

    def __init__(self, folder: int, name: str, path: str) -> None:
        self.folder, self.name, self.path = folder, name, path

    def __enter__(self) -> ResolvedPath:
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self.folder)

    def stat(self) -> os.stat_result | None:
        try:
            with AsUser():
                return os.stat(self.name, dir_fd=self.folder, follow_symlinks=False)
        except FileNotFoundError:
            return None

    def open(self, flags: int) -> int:
        """Opens a regular file. O_NONBLOCK keeps a FIFO from holding up the supervisor."""
        found = self.stat()
        if found:
            self.require_regular(found)
        with AsUser():
            fd = os.open(self.name, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o644, dir_fd=self.folder)
        try:
            self.require_regular(os.fstat(fd))
        except Refusal:
            os.close(fd)
            raise
        return fd

    def require_regular(self, found: os.stat_result) -> None:
        if stat.S_ISDIR(found.st_mode):
            raise Refusal("is_a_directory", f"{shown(self.path)} is a folder.")
        if not stat.S_ISREG(found.st_mode):
            raise Refusal("not_a_file", f"{shown(self.path)} is a pipe, socket, link or device, not a regular file.")


def shown(path: str) -> str:
    return "." if path == WORKSPACE else path.removeprefix(f"{WORKSPACE}/")


def spelt(name: str) -> str:
    """The host takes names as UTF-8. Any other byte is spelt out, as `%E9`, or two names could become one."""
    return "".join(f"%{ord(char) - 0xDC00:02X}" if "\udc80" <= char <= "\udcff" else char for char in name)


def _as_stored(name: str, folder: int) -> str:
    """The way back from `spelt`. A name that exists as it is written wins."""
    try:
        listing = os.open(".", os.O_RDONLY | os.O_DIRECTORY, dir_fd=folder)
    except OSError:
        return name
    with Descriptor(listing):
        names = os.listdir(listing)
    return name if name in names else next((each for each in names if not each.isascii() and spelt(each) == name), name)


def is_within(path: str, root: str) -> bool:
    return path == root or path.startswith(root.rstrip("/") + "/")


def _components(path: str) -> list[str]:
    return [name for name in path.split("/") if name not in ("", ".")]


def _link_target(name: str, folder: int) -> str | None:
    try:
        return os.readlink(name, dir_fd=folder)
    except OSError as error:
        if error.errno in (errno.EINVAL, errno.ENOENT):
            return None
        raise


def _enter(name: str, folder: int, make: bool) -> int:
    try:
        return os.open(name, _STEP, dir_fd=folder)
    except FileNotFoundError:
        if not make:
            raise
    os.mkdir(name, dir_fd=folder)
    return os.open(name, _STEP, dir_fd=folder)
