"""Compares suspect paths with the last known state, and keeps the content of what changed."""

from __future__ import annotations

import errno
import os
import stat

from ...shared.layout import MB
from ..core.config import Config
from ..core.loop import Loop
from ..files import tree
from ..files.disk import Disk
from .changes import FILE, FOLDER, LINK, PIPE, Changes, Entry, same
from .journal import Journal
from .watcher import DESCEND, LOOK, READ, Watcher, is_ignored

# Up to this many entries, a full scan is cheap enough to run on a mere suspicion.
_SMALL_WORKSPACE = 1000
_RACES = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.EINVAL, errno.ENXIO)


class Scanner:
    def __init__(self, loop: Loop, config: Config, disk: Disk, journal: Journal, workspace: str) -> None:
        self._loop, self._config, self._disk = loop, config, disk
        self.watcher = Watcher()
        self.root = os.open(workspace, tree.FOLDER)
        self._journal = journal
        self._children: dict[str, set[str]] = {}
        # Inode, change time and time of each file as last read. gVisor numbers inodes anew in each sandbox.
        self._stamps: dict[str, tuple[int, int, int]] = {}
        self._names_of_inode: dict[int, set[str]] = {}
        self._sums: dict[str, int] = {}
        self._found: Changes = {}
        self._seen: set[str] = set()
        self._suspects: dict[str, int] = {}
        self._first_scan = True
        # Files that the supervisor has just written and stored. The next scan need not read them.
        self.written: dict[str, Entry] = {}
        for path in journal.state:
            self._list(path, present=True)

    def children(self, path: str) -> set[str]:
        return self._children.get(path, set())

    def below(self, path: str) -> list[str]:
        """Every known path under a folder."""
        paths = [tree.join(path, name) for name in self.children(path)]
        for known in paths:
            paths.extend(tree.join(known, name) for name in self.children(known))
        return paths

    async def describe(self, folder: int, name: str, found: os.stat_result, *, keep: bool) -> Entry | None:
        """A socket is nothing without its process, so it counts as absent."""
        mode = stat.S_IMODE(found.st_mode)
        if stat.S_ISDIR(found.st_mode):
            return Entry(FOLDER, mode, 0, "", 0)
        if stat.S_ISLNK(found.st_mode):
            return Entry(LINK, 0, 0, os.readlink(name, dir_fd=folder), 0)
        if stat.S_ISFIFO(found.st_mode):
            return Entry(PIPE, mode, 0, "", 0)
        if not stat.S_ISREG(found.st_mode):
            return None
        no_room = keep and found.st_size > MB and self._disk.host_free - found.st_size < self._config.host_floor_mb * MB
        if self._config.too_large_to_keep(found.st_size) or no_room:
            return Entry(FILE, mode, found.st_size, None, found.st_mtime_ns)
        fd = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
        try:
            content, size = await self._journal.store.take(
                fd, found.st_size if stat.S_ISREG(os.fstat(fd).st_mode) else 0, keep=keep
            )
        finally:
            os.close(fd)
        return Entry(FILE, mode, size, content, found.st_mtime_ns)

    async def scan(self, *, everything: bool, code_ran: bool) -> Changes:
        """The differences from the journal's state. Pass them to `accept` once they are recorded."""
        self._suspects, flooded = self.watcher.take(everything or code_ran)
        self._found, self._seen = {}, set()
        self._disk.look()
        try:
            if not (everything or flooded):
                for path in sorted(self._suspects):
                    await self._visit_path(path, self._suspects[path])
                everything = self._saw_passing_name() and len(self._journal.state) <= _SMALL_WORKSPACE
            if everything or flooded:
                self._seen.clear()
                await self._visit_content(self.root, ".", "")
            await self._visit_other_names()
        except Exception:
            self.doubt()
            raise
        finally:
            self.written = {}
        self._first_scan = False
        return self._found

    def doubt(self) -> None:
        """After a failure, the next scan starts from nothing."""
        self.watcher.flooded = True
        self._stamps.clear()

    def accept(self, changes: Changes) -> None:
        for path, (_, after) in changes.items():
            self._list(path, present=after is not None)

    def _list(self, path: str, present: bool) -> None:
        parent, _, name = path.rpartition("/")
        if present:
            self._children.setdefault(parent, set()).add(name)
        else:
            self.children(parent).discard(name)
            self._children.pop(path, None)

    def _saw_passing_name(self) -> bool:
        """A name that came and went may have been a hard link, through which another file was written."""
        known = self._journal.state
        return any(path not in known and path not in self._found for path in self._suspects)

    async def _visit_other_names(self) -> None:
        """A write through one hard link changes the file under its other names too."""
        for path in list(self._found):
            inode = self._stamps.get(path, (0,))[0]
            for other in list(self._names_of_inode.get(inode, ())):
                if other != path and other not in self._found:
                    self._seen.discard(other)
                    await self._visit_path(other, LOOK | READ)
        for path, (before, after) in list(self._found.items()):
            if before and not after and path in self._stamps:
                self._forget_stamp(path)

    async def _visit_path(self, path: str, closeness: int) -> None:
        parent, _, name = path.rpartition("/")
        if path in self._seen:
            return
        holder = self._found[parent][1] if parent in self._found else self._journal.state.get(parent)
        if parent and not (holder and holder.kind == FOLDER):
            return
        try:
            folder = tree.open_folder(self.root, parent)
        except OSError as error:
            if error.errno in _RACES:
                return
            raise
        try:
            await self._visit(folder, name, path, closeness)
        finally:
            os.close(folder)

    async def _visit(self, folder: int, name: str, path: str, closeness: int) -> None:
        self._seen.add(path)
        before = self._journal.state.get(path)
        try:
            found = tree.lstat(folder, name)
            after = await self._entry(folder, name, path, found, closeness) if found else None
            if after and after.kind == FOLDER and (closeness & DESCEND or not before or before.kind != FOLDER):
                await self._visit_content(folder, name, path)
        except OSError as error:
            if error.errno not in _RACES:
                raise
            # A running process changed it under our hands. Its event brings us back.
            return
        if before and before.kind == FOLDER and not (after and after.kind == FOLDER):
            self._found.update({gone: (self._journal.state[gone], None) for gone in self.below(path)})
        if not same(before, after):
            self._found[path] = (before, after)
        await self._loop.yield_if_due()

    async def _visit_content(self, parent: int, name: str, path: str) -> None:
        if path.count("/") >= tree.MAX_DEPTH:
            return
        folder = os.open(name, tree.FOLDER, dir_fd=parent)
        try:
            # The watch comes first, so that nothing falls between it and the listing.
            self.watcher.watch(folder, path)
            for child in {*os.listdir(folder), *self.children(path)}:
                inner = tree.join(path, child)
                if not is_ignored(inner):
                    await self._visit(folder, child, inner, self._suspects.get(inner, 0) | DESCEND)
                elif self._first_scan and tree.is_temporary(child):
                    await tree.remove(self._loop, folder, child)
        finally:
            os.close(folder)

    async def _entry(self, folder: int, name: str, path: str, found: os.stat_result, closeness: int) -> Entry | None:
        if not stat.S_ISREG(found.st_mode):
            return await self.describe(folder, name, found, keep=True)
        known = self._found[path][1] if path in self._found else self._journal.state.get(path)
        stamp = (found.st_ino, found.st_ctime_ns, found.st_mtime_ns)
        alike = known is not None and known[:3] == (FILE, stat.S_IMODE(found.st_mode), found.st_size)
        if known and alike and self._first_scan:
            unchanged = known.modified_ns == found.st_mtime_ns
        else:
            unchanged = alike and self._stamps.get(path) == stamp
        if self._stamps.get(path) != stamp:
            self._forget_stamp(path)
            self._stamps[path] = stamp
            self._names_of_inode.setdefault(found.st_ino, set()).add(path)
        own = self.written.get(path)
        if own and own == (FILE, stat.S_IMODE(found.st_mode), found.st_size, own.content, found.st_mtime_ns):
            return own
        if unchanged and not closeness & READ:
            return known
        entry = await self.describe(folder, name, found, keep=True)
        if known and entry and entry.content is None:
            if unchanged and not await self._sum_differs(folder, name, path):
                return known
            if same(known, entry):
                # Only the time tells two versions of an unkept file apart, and a map need not move it.
                return Entry(*entry[:4], known.modified_ns + 1)
        return entry

    async def _sum_differs(self, folder: int, name: str, path: str) -> bool:
        """For a file that is too large to keep, and that may have been written without a sign in its attributes."""
        import zlib

        total = 0
        with open(os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder), "rb", buffering=0) as file:
            while chunk := file.read(MB):
                total = zlib.crc32(chunk, total)
                await self._loop.yield_if_due()
        earlier, self._sums[path] = self._sums.get(path), total
        return earlier != total

    def _forget_stamp(self, path: str) -> None:
        self._sums.pop(path, None)
        if path in self._stamps:
            inode = self._stamps.pop(path)[0]
            self._names_of_inode[inode].discard(path)
            if not self._names_of_inode[inode]:
                del self._names_of_inode[inode]
