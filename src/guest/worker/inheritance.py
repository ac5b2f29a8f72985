"""Open files and shared memory that a fork inherits. Each still leads to the real thing, so each is replaced."""

from __future__ import annotations

import ctypes
import fcntl
import gc
import os
import stat

from ..shared import cpython, linux
from ..shared.layout import ENVIRONMENT, LASTING_HOME, MB, WORKSPACE

WRITABLE = (WORKSPACE, "/tmp", "/dev/shm", ENVIRONMENT, LASTING_HOME)
_SHARED, _PRIVATE, _FIXED, _ANONYMOUS = 0x1, 0x2, 0x10, 0x20
_READ, _WRITE, _EXECUTE = 1, 2, 4
_HARMLESS_DEVICES = ("/dev/null", "/dev/zero", "/dev/random", "/dev/urandom")
_KEPT_FLAGS = os.O_ACCMODE | os.O_APPEND | os.O_NONBLOCK | os.O_PATH

_libc = linux.libc
_libc.mmap.restype = ctypes.c_ssize_t
_libc.mmap.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_long)
_libc.mprotect.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)


class Unsafe(Exception):
    """Why the promise of a dry run cannot be kept."""


def _is_named(path: str, inode: int) -> bool:
    try:
        return path.startswith("/") and not path.startswith("/proc") and os.stat(path).st_ino == inode
    except OSError:
        return False


class Inheritance:
    """Takes stock before the view is mounted, while names still lead to the same files."""

    def __init__(self, keep: set[int], room: int) -> None:
        self._room = room
        self._descriptors: list[tuple[int, str, os.stat_result, bool]] = []
        self._maps: list[tuple[int, int, int, int, int, str, bool]] = []
        self._copies: dict[tuple[int, int], str] = {}
        for fd in set(map(int, os.listdir("/proc/self/fd"))) - keep:
            try:
                path, found = os.readlink(f"/proc/self/fd/{fd}"), os.fstat(fd)
            except OSError:
                continue
            self._descriptors.append((fd, path, found, _is_named(path, found.st_ino)))
        with open("/proc/self/maps", "rb") as file:
            shared = [
                fields for line in file if b"s " in line[:40] and (fields := line.split(maxsplit=5))[1][3:] == b"s"
            ]
        for fields in shared:
            start, end = (int(address, 16) for address in fields[0].split(b"-"))
            path = os.fsdecode(fields[5].rstrip(b"\n").replace(b"\\012", b"\n")) if len(fields) > 5 else ""
            access = sum(bit for bit, letter in zip((_READ, _WRITE, _EXECUTE), fields[1], strict=False) if letter != 45)
            named = _is_named(path, int(fields[4]))
            # Neither the image's files nor gVisor's own pages can be written.
            if not path.startswith("[") and not (named and not path.startswith(WRITABLE)):
                self._maps.append((start, end - start, access, int(fields[2], 16), int(fields[4]), path, named))

    def make_read_only(self) -> None:
        """A file with a name can still be read, at a position of its own. Nothing else is of any use."""
        nothing = os.open(os.devnull, os.O_WRONLY)
        for fd, path, found, named in self._descriptors:
            try:
                new = os.open(path, os.O_RDONLY) if named and stat.S_ISREG(found.st_mode) else nothing
                if new != nothing:
                    os.lseek(new, os.lseek(fd, 0, os.SEEK_CUR), os.SEEK_SET)
            except OSError:
                new = nothing
            os.dup2(new, fd)
            if new != nothing:
                os.close(new)
        for start, size, access, offset, _, path, named in self._maps:
            if named and os.access(path, os.R_OK):
                fd = os.open(path, os.O_RDONLY)
                linux.checked(_libc.mmap(start, size, access, _PRIVATE | _FIXED, fd, offset), "mmap")
                os.close(fd)
            elif path.startswith(WORKSPACE):
                linux.checked(_libc.mmap(start, size, 0, _PRIVATE | _FIXED | _ANONYMOUS, -1, 0), "mmap")
            else:
                linux.checked(_libc.mprotect(start, size, access & ~_WRITE), "mprotect")

    def rebind(self, scratch: str) -> None:
        for fd, path, found, named in self._descriptors:
            try:
                self._rebind_descriptor(fd, path, found, named, scratch)
            except OSError as error:
                size = f"{found.st_size // MB} MB"
                raise Unsafe(
                    f"{path} ({size}) is open and cannot be copied ({error.strerror}); close it first"
                ) from None
        for entry in self._maps:
            try:
                self._remap(*entry)
            except OSError as error:
                raise Unsafe(f"{entry[5]} is mapped and cannot be copied ({error.strerror}); close it first") from None

    def _rebind_descriptor(self, fd: int, path: str, found: os.stat_result, named: bool, scratch: str) -> None:
        if path in _HARMLESS_DEVICES and stat.S_ISCHR(found.st_mode):
            return
        flags = fcntl.fcntl(fd, fcntl.F_GETFL) & _KEPT_FLAGS
        is_file = stat.S_ISREG(found.st_mode) and not path.startswith("/proc")
        if named and (is_file or stat.S_ISDIR(found.st_mode)):
            new = os.open(path, flags)
        elif is_file and not flags & os.O_PATH:
            new = os.open(self._copy(fd, found, scratch), flags)
        else:
            new, is_file = os.open(os.devnull, os.O_RDWR), False
        if is_file and not flags & os.O_PATH:
            os.lseek(new, os.lseek(fd, 0, os.SEEK_CUR), os.SEEK_SET)
        os.dup2(new, fd, inheritable=os.get_inheritable(fd))
        os.close(new)

    def _copy(self, fd: int, found: os.stat_result, scratch: str) -> str:
        """For a file with no name. Descriptors and maps that shared it share the copy."""
        key = (found.st_dev, found.st_ino)
        if key not in self._copies:
            self._copies[key] = f"{scratch}/copy-{len(self._copies)}"
            readable = fcntl.fcntl(fd, fcntl.F_GETFL) & os.O_ACCMODE != os.O_WRONLY
            with open(self._copies[key], "wb") as copy:
                copy.truncate(found.st_size)
                for offset in range(0, found.st_size if readable else 0, MB):
                    copy.write(os.pread(fd, MB, offset))
        return self._copies[key]

    def _remap(self, start: int, size: int, access: int, offset: int, inode: int, path: str, named: bool) -> None:
        copies = [
            self._copies.get((f.st_dev, inode))
            for _, name, f, _ in self._descriptors
            if name == path and f.st_ino == inode
        ]
        source = path if named else next(filter(None, copies), None)
        if source:
            fd = os.open(source, os.O_RDWR if access & _WRITE else os.O_RDONLY)
            linux.checked(_libc.mmap(start, size, access, _SHARED | _FIXED, fd, offset), "mmap")
            os.close(fd)
            return
        self._room -= 2 * size
        if self._room < 0:
            raise Unsafe(f"{size // MB} MB of shared memory is too much to copy; close it first")
        if not access & _READ:
            linux.checked(_libc.mprotect(start, size, _READ), "mprotect")
        content = ctypes.string_at(start, size)
        linux.checked(_libc.mmap(start, size, _READ | _WRITE, _SHARED | _FIXED | _ANONYMOUS, -1, 0), "mmap")
        ctypes.memmove(start, content, size)
        linux.checked(_libc.mprotect(start, size, access), "mprotect")


def reconcile_sqlite() -> None:
    """SQLite will not journal a database whose inode has changed, as it has in the view, except in memory."""
    sqlite = cpython.loaded_sqlite()
    if not sqlite or not any(os.path.isfile(f"/proc/self/fd/{fd}") for fd in os.listdir("/proc/self/fd")):
        return
    for candidate in gc.get_objects():
        if issubclass(type(candidate), sqlite.Connection):
            try:
                if candidate.execute("pragma journal_mode").fetchone()[0] != "wal":
                    candidate.execute("pragma journal_mode=memory")
            except (sqlite.Error, KeyError, TypeError):
                continue
