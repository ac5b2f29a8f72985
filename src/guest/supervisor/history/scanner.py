"""Compares suspect paths with the last known state, and keeps the content of what changed."""

from __future__ import annotations

import errno
import os
import stat

from ...shared.layout import MB
from ..core.config import Config
from ..core.descriptor import Descriptor
from ..core.loop import Loop
from ..files import tree
from ..files.disk import Disk
from ..files.entry import FILE, FOLDER, LINK, PIPE, Entry
from . import watcher
from .backlog import FEW_FILES, LARGE_BYTES, UNREAD, Backlog, files_in
from .changes import Changes, same
from .journal import Journal
from .watcher import CLOSED, DESCEND, FLOODED, LOOK, NEW_FOLDER, PASSING_NAME, READ, Watcher, is_ignored

# Up to so many entries, a full scan is cheap enough to run on a mere suspicion.
_SMALL_WORKSPACE = {PASSING_NAME: 1000, NEW_FOLDER: 100}
_RACES = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.EINVAL, errno.ENXIO)


class Scanner:
    def __init__(self, loop: Loop, config: Config, disk: Disk, journal: Journal, workspace: str) -> None:
        self._loop, self._config, self._disk = loop, config, disk
        self.watcher = Watcher()
        self.root = os.open(workspace, tree.FOLDER)
        self._journal = journal
        self._children: dict[str, set[str]] = {}
        # Inode, change time and time of each file as last read. gVisor numbers inodes again in each sandbox.
        self._stamps: dict[str, tuple[int, int, int]] = {}
        self._names_of_inode: dict[int, set[str]] = {}
        self._sums: dict[str, int] = {}
        self._found: Changes = {}
        self._seen: set[str] = set()
        self._suspects: dict[str, int] = {}
        self._first_scan = True
        # Since the last full scan, something may have changed without an event.
        self._unsure = False
        self._maps_move_times: bool | None = None
        self.backlog = Backlog(is_open=False)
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
        if self._config.too_large_to_keep(found.st_size) or (keep and not self._has_room(found.st_size)):
            return Entry(FILE, mode, found.st_size, None, found.st_mtime_ns)
        with Descriptor(os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)) as fd:
            content, size = await self._journal.store.take(
                fd, found.st_size if stat.S_ISREG(os.fstat(fd).st_mode) else 0, keep=keep
            )
        return Entry(FILE, mode, size, content, found.st_mtime_ns)

    def _has_room(self, size: int) -> bool:
        return size <= MB or self._disk.host_free - size >= self._config.host_floor_mb * MB

    async def scan(self, *, everything: bool, code_ran: bool, thorough: bool = False, defer: bool = False) -> Changes:
        """The differences from the journal's state. Pass them to `accept` once they are recorded.

        `thorough` leaves nothing uncertain. With `defer` they may name files of the backlog, until `read_backlog`.
        """
        self._suspects, uncertainty = self.watcher.take(everything or code_ran or thorough)
        self._found, self._seen, self.backlog = {}, set(), Backlog(is_open=defer)
        self._disk.look()
        self._unsure = self._unsure or bool(uncertainty)
        try:
            if not (everything := everything or uncertainty == FLOODED or self._first_scan):
                await self._visit_paths(self._suspects)
                small = _SMALL_WORKSPACE.get(PASSING_NAME if thorough else uncertainty, -1)
                everything = len(self._journal.state) <= small or (thorough and self._unsure)
            if everything:
                await self._visit_content(self.root, ".", "")
                self._unsure = False
            await self._visit_other_names()
        except Exception:
            self.rescan_all()
            raise
        finally:
            self.written = {}
        self._first_scan = False
        return self._found

    async def read_backlog(self) -> Changes:
        """What has been listed as changed stays so, even if it turns out to hold the same bytes."""
        paths, self.backlog = self.backlog.paths, Backlog(is_open=False)
        self._found = {path: sides for path, sides in self._found.items() if path not in paths}
        self._seen -= paths
        try:
            await self._visit_paths(dict.fromkeys(paths, LOOK | READ))
            await self._visit_other_names()
        except Exception:
            self.rescan_all()
            raise
        for path in paths & self._journal.state.keys():
            self._found.setdefault(path, (self._journal.state[path],) * 2)
        return self._found

    def rescan_all(self) -> None:
        """After a failure, the next scan starts from nothing."""
        self.watcher.uncertainty = FLOODED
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

    async def _visit_other_names(self) -> None:
        """A write through one hard link changes the file under its other names too."""
        for path in list(self._found):
            inode = self._stamps.get(path, (0,))[0]
            for other in list(self._names_of_inode.get(inode, ())):
                if other != path and other not in self._found:
                    self._seen.discard(other)
                    await self._visit_paths({other: LOOK | READ})
        for path, (before, after) in list(self._found.items()):
            if before and not after and path in self._stamps:
                self._forget_stamp(path)

    async def _visit_paths(self, closeness: dict[str, int]) -> None:
        by_parent: dict[str, list[str]] = {}
        for path in closeness:
            by_parent.setdefault(path.rpartition("/")[0], []).append(path)
        for parent, paths in sorted(by_parent.items()):
            holder = self._found[parent][1] if parent in self._found else self._journal.state.get(parent)
            if parent and not (holder and holder.kind == FOLDER):
                continue
            try:
                folder = tree.open_folder(self.root, parent)
            except OSError as error:
                if error.errno in _RACES:
                    continue
                raise
            with Descriptor(folder):
                self._defer_new_files(folder, parent, len(paths))
                for path in paths:
                    if path not in self._seen:
                        await self._visit(folder, path.rpartition("/")[2], path, closeness[path])

    def _defer_new_files(self, folder: int, path: str, expected: int) -> None:
        """Many need no look at each. One that may be a hard link does, as it leads to other changes."""
        if self.backlog.is_open and expected > max(FEW_FILES, len(self.children(path)) // 20):
            for name, inode in files_in(folder):
                inner = tree.join(path, name)
                is_new = inner not in self._journal.state and inner not in self._seen and not is_ignored(inner)
                if is_new and inode not in self._names_of_inode:
                    self.backlog.paths.add(inner)
                    self._seen.add(inner)
                    self._found[inner] = (None, UNREAD)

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
        with Descriptor(os.open(name, tree.FOLDER, dir_fd=parent)) as folder:
            # The watch comes first, so that nothing falls between it and the listing.
            self.watcher.watch(folder, path)
            names, known = {*os.listdir(folder)}, self.children(path)
            self._defer_new_files(folder, path, len(names - known))
            for child in names | known:
                inner = tree.join(path, child)
                if inner in self._found and (entry := self._found[inner][1]) and entry.kind == FILE:
                    continue
                if not is_ignored(inner):
                    await self._visit(folder, child, inner, self._suspects.get(inner, 0) | DESCEND)
                elif self._first_scan and tree.is_temporary(child):
                    await tree.remove(self._loop, folder, child)

    async def _entry(self, folder: int, name: str, path: str, found: os.stat_result, closeness: int) -> Entry | None:
        if not stat.S_ISREG(found.st_mode):
            return await self.describe(folder, name, found, keep=True)
        known = self._found[path][1] if path in self._found else self._journal.state.get(path)
        stamp = (found.st_ino, found.st_ctime_ns, found.st_mtime_ns)
        alike = known is not None and known[:3] == (FILE, stat.S_IMODE(found.st_mode), found.st_size)
        if known and alike and self._first_scan:
            # It may have been too large for an earlier limit, or for a host that was full.
            fits_now = not self._config.too_large_to_keep(known.size) and self._has_room(known.size)
            unchanged = known.modified_ns == found.st_mtime_ns and not (known.content is None and fits_now)
        else:
            unchanged = alike and self._stamps.get(path) == stamp
        earlier = self._stamps.get(path, stamp)
        if self._stamps.get(path) != stamp:
            self._forget_stamp(path)
            self._stamps[path] = stamp
            self._names_of_inode.setdefault(found.st_ino, set()).add(path)
        own = self.written.get(path)
        if own and own == (FILE, stat.S_IMODE(found.st_mode), found.st_size, own.content, found.st_mtime_ns):
            return own
        if unchanged and not closeness & READ and not (closeness & CLOSED and self._may_hide_a_write(found)):
            return known
        differs = not alike or (found.st_size > LARGE_BYTES and earlier[2] != found.st_mtime_ns)
        if differs and not self._config.too_large_to_keep(found.st_size) and self.backlog.takes(path, found.st_size):
            return UNREAD
        entry = await self.describe(folder, name, found, keep=True)
        if known and entry and entry.content is None:
            if unchanged and not await self._sum_differs(folder, name, path):
                return known
            if same(known, entry):
                # Only the time tells two versions of an unkept file apart, and a map need not move it.
                return Entry(*entry[:4], known.modified_ns + 1)
        return entry

    def _may_hide_a_write(self, found: os.stat_result) -> bool:
        """A database is opened for writing even by a query, and is not to be read whole for that."""
        if found.st_size > LARGE_BYTES and self._maps_move_times is None:
            self._maps_move_times = watcher.maps_move_times(self.root)
        return found.st_size <= LARGE_BYTES or not self._maps_move_times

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
