"""A storage layer that notes every write, can fail any operation, and gives what a power cut could have left.

It sits under Python's `os` and under SQLite, as a wrapper of its VFS. It promises no more than POSIX does: what a file
has had since its last sync may be dropped, reordered or torn, and so may the names of a folder since the folder's.
"""

import _sqlite3
import contextlib
import ctypes as c
import itertools
import os
from unittest import mock

SECTOR = 512
IOERR, FULL = 10, 13
# The flags of SQLite's journal and log, whose first sync is also one of their folder.
NEW_LOG = 0x800 | 0x80000


class FailingDisk:
    def __init__(self, volume, fail=None, skip_sync=lambda _: False):
        """`fail` is the number of the operation that fails, with its errno."""
        self.volume, self._fail, self._skip_sync = str(volume), fail, skip_sync
        self.log, self.operations, self._files, self._count = [], 0, {}, 0
        for folder, folders, files in os.walk(volume):
            for path in (f"{folder}/{name}" for name in folders + files if self._has(f"{folder}/{name}")):
                self._made(path)
                if os.path.isfile(path):
                    with open(path, "rb") as file:
                        self.log.append(("write", self._files[path], 0, file.read()))
        self.log += [("sync", file) for file in [self.volume, *self._files.values()]]
        self.begins = len(self.log)

    def image(self, cut, random):
        """What is there after a cut before that entry of the log: each path's content, or None for a folder."""
        data, names, pending = {}, {}, {}
        for kind, file, *rest in self.log[:cut]:
            if kind == "sync":
                for change in pending.pop(file, ()):
                    _apply(change, data.setdefault(file, bytearray()), names)
            elif kind == "lose":
                pending[file] = [change for change in pending.get(file, ()) if change[0] != "write"]
            else:
                pending.setdefault(file, []).append((kind, *rest))
        share = random.choice([0, 0.5, 0.9, 1])
        for file, changes in pending.items():
            for change in changes:
                for piece in _torn(change, random):
                    if random.random() < share:
                        _apply(piece, data.setdefault(file, bytearray()), names)
        found = {self.volume: None}
        for path, file in sorted(names.items()):
            if os.path.dirname(path) in found:
                found[path] = None if file == path else bytes(data.get(file, b""))
        return {os.path.relpath(path, self.volume): content for path, content in found.items()}

    def _has(self, path):
        return path == self.volume or (path.startswith(self.volume) and not path.startswith(f"{self.volume}/workspace"))

    def _fails(self):
        self.operations += 1
        return self._fail[1] if self._fail and self._fail[0] == self.operations else 0

    def _made(self, path):
        if path not in self._files:
            self._count += 1
            self._files[path] = path if os.path.isdir(path) else self._count
            self.log.append(("name", os.path.dirname(path), {path: self._files[path]}))

    def _removed(self, path):
        if self._files.pop(path, None):
            self.log.append(("name", os.path.dirname(path), {path: None}))

    def _sync(self, path):
        """After a sync has failed, the kernel no longer tries to write what it had."""
        errno = self._fails()
        if not self._skip_sync(path):
            self.log.append(("lose" if errno else "sync", self._files.get(path, path)))
        return errno

    @contextlib.contextmanager
    def in_use(self):
        real = {
            name: getattr(os, name) for name in ("open", "mkdir", "unlink", "rename", "write", "pread", "ftruncate")
        }

        def check(errno):
            if errno:
                raise OSError(errno, os.strerror(errno))

        def by_path(name, note):
            def call(path, *args, **options):
                is_ours = self._has(os.fspath(path))
                check(is_ours and self._fails())
                result = real[name](path, *args, **options)
                if is_ours:
                    note(os.fspath(path), *args)
                return result

            return call

        def by_descriptor(name, note):
            def call(fd, *args):
                if self._has(path := os.readlink(f"/proc/self/fd/{fd}")):
                    check(self._fails())
                    note(self._files[path], fd, *args)
                return real[name](fd, *args)

            return call

        def renamed(source, target):
            self._files[target] = self._files.pop(source)
            self.log.append(("name", os.path.dirname(target), {source: None, target: self._files[target]}))

        def written(file, fd, data):
            self.log.append(("write", file, os.lseek(fd, 0, os.SEEK_CUR), bytes(data)))

        replacements = {
            "open": by_path("open", lambda path, flags, *_: flags & os.O_CREAT and self._made(path)),
            "mkdir": by_path("mkdir", lambda path, *_: self._made(path)),
            "unlink": by_path("unlink", self._removed),
            "rename": by_path("rename", renamed),
            "write": by_descriptor("write", written),
            "pread": by_descriptor("pread", lambda *_: None),
            "ftruncate": by_descriptor("ftruncate", lambda file, _, size: self.log.append(("cut", file, size))),
            "fsync": lambda fd: check(self._sync(os.readlink(f"/proc/self/fd/{fd}"))),
        }
        _Sqlite.disk = self
        try:
            with mock.patch.multiple(os, **replacements):
                yield self
        finally:
            _Sqlite.disk = None


def _torn(change, random):
    if change[0] != "write" or random.random() < 0.7:
        return [change]
    _, offset, data = change
    edges = sorted({0, len(data), *range(-offset % SECTOR, len(data), SECTOR)})
    pieces = [("write", offset + start, data[start:end]) for start, end in itertools.pairwise(edges)]
    return [("write", offset + len(data), b""), *pieces]


def _apply(change, data, names):
    if change[0] == "name":
        names.update(change[1])
        for path in [path for path, file in change[1].items() if file is None]:
            del names[path]
        return
    offset, content = change[1], change[2] if change[0] == "write" else b""
    data.extend(bytes(max(0, offset - len(data))))
    data[offset : offset + len(content) if change[0] == "write" else None] = content


POINTER, INT, LONG = c.c_void_p, c.c_int, c.c_int64
TRANSFER = c.CFUNCTYPE(INT, POINTER, POINTER, INT, LONG)
TRUNCATE, SYNC = c.CFUNCTYPE(INT, POINTER, LONG), c.CFUNCTYPE(INT, POINTER, INT)
OPEN = c.CFUNCTYPE(INT, POINTER, POINTER, POINTER, INT, POINTER)
DELETE = c.CFUNCTYPE(INT, POINTER, c.c_char_p, INT)


class _Sqlite:
    """Wraps the default VFS for good. The places are those of `sqlite3_vfs` and `sqlite3_io_methods`."""

    disk = None

    def __init__(self):
        find = c.CDLL(getattr(_sqlite3, "__file__", None)).sqlite3_vfs_find
        find.restype = POINTER
        vfs = (POINTER * 7).from_address(find(None))
        self._open, self._delete = OPEN(vfs[5]), DELETE(vfs[6])
        self._kept, self._methods, self._paths, self._new = [], {}, {}, set()
        vfs[5], vfs[6] = self._pointer(OPEN(self.open)), self._pointer(DELETE(self.delete))

    def _pointer(self, function):
        self._kept.append(function)
        return c.cast(function, POINTER).value

    def open(self, vfs, name, file, flags, given):
        result, path = self._open(vfs, name, file, flags, given), os.fsdecode(c.string_at(name)) if name else ""
        if not result and self.disk and self.disk._has(path):
            self.disk._made(path)
            self._paths[file] = self.disk, path
            (self._new.add if flags & NEW_LOG else self._new.discard)(file)
            methods = POINTER.from_address(file)
            methods.value = c.addressof(self._wrapped(methods.value))
        return result

    def delete(self, vfs, name, with_folder):
        if self.disk and self.disk._has(path := os.fsdecode(name)):
            self.disk._removed(path)
            if with_folder:
                self.disk._sync(os.path.dirname(path))
        return self._delete(vfs, name, 0)

    def _wrapped(self, address):
        if address in self._methods:
            return self._methods[address]
        methods = self._methods[address] = (POINTER * 19).from_buffer_copy(c.string_at(address, 19 * 8))

        def noting(real, note):
            def call(file, *args):
                disk, path = self._paths[file]
                if errno := disk._fails():
                    return FULL if errno == 28 else IOERR
                note(disk.log, disk._files.get(path), *args)
                return real(file, *args)

            return call

        def written(log, file, data, size, offset):
            log.append(("write", file, offset, c.string_at(data, size)))

        def sync(file, _):
            disk, path = self._paths[file]
            if disk._sync(path):
                return IOERR
            if file in self._new and not disk._skip_sync(path):
                self._new.remove(file)
                disk.log.append(("sync", os.path.dirname(path)))
            return 0

        methods[2] = self._pointer(TRANSFER(noting(TRANSFER(methods[2]), lambda *_: None)))
        methods[3] = self._pointer(TRANSFER(noting(TRANSFER(methods[3]), written)))
        truncate = noting(TRUNCATE(methods[4]), lambda log, file, size: log.append(("cut", file, size)))
        methods[4], methods[5] = self._pointer(TRUNCATE(truncate)), self._pointer(SYNC(sync))
        return methods


_WRAPPER = _Sqlite()
