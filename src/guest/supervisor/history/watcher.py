"""Which paths may have changed, from inotify and from the processes' memory maps."""

from __future__ import annotations

import os
import struct

from ...shared import linux
from ...shared.layout import OWN_FOLDER, WORKSPACE
from ..core import pipes, processes
from ..files import tree

_MODIFY, _ATTRIB, _CLOSE_WRITE, _OPEN = 0x2, 0x4, 0x8, 0x20
_MOVED_FROM, _MOVED_TO, _CREATE, _DELETE = 0x40, 0x80, 0x100, 0x200
_IGNORED, _IS_FOLDER = 0x8000, 0x40000000
_RENEWED = _MOVED_FROM | _MOVED_TO | _CREATE | _DELETE
_EVENT = struct.Struct("iIII")
# gVisor's queue has no bound. Past these, events are thrown away and the whole workspace is scanned.
_MAX_PATHS = 20_000
_MAX_EVENT_BYTES = 2 << 20

# How closely to look at a path: its attributes; all below it too; its content, whatever the attributes say.
LOOK, DESCEND, READ = 1, 2, 4
# It was open for writing, so it may have been written through a map that has gone since.
CLOSED = 8
# How sure events are. Another file may have been written through a hard link: in a folder that had no watch yet, or
# under a name that came and went.
SURE, NEW_FOLDER, PASSING_NAME, FLOODED = range(4)


def is_ignored(path: str) -> bool:
    return path == OWN_FOLDER or tree.is_temporary(path.rpartition("/")[2])


class Watcher:
    def __init__(self) -> None:
        self.suspects: dict[str, int] = {}
        self.uncertainty = SURE
        self._made: set[str] = set()
        # The cookie of a rename of one of those, until its other half comes.
        self._moving = 0
        self._fd = linux.checked(linux.libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC), "inotify")
        self._folders: dict[int, str] = {}
        self._opened = False
        self._mapped: set[str] = set()

    def watch(self, folder: int, path: str) -> None:
        mask = _RENEWED | _MODIFY | _CLOSE_WRITE | _ATTRIB | _OPEN
        watch = linux.libc.inotify_add_watch(self._fd, f"/proc/self/fd/{folder}".encode(), mask)
        self._folders[linux.checked(watch, path)] = path

    def is_quiet(self, code_ran: bool) -> bool:
        self.drain()
        return not (self.suspects or self.uncertainty or self._may_be_mapped(code_ran))

    def _may_be_mapped(self, code_ran: bool) -> bool:
        """The file tools open files too. The search for new maps waits until code has run."""
        return self._opened and (code_ran or bool(self._mapped))

    def drain(self) -> bool:
        """Says whether there were events."""
        total = 0
        while total < 16 * _MAX_EVENT_BYTES and (total or pipes.unread(self._fd)):
            try:
                events = os.read(self._fd, 1 << 16)
            except BlockingIOError:
                break
            total += len(events)
            if total > _MAX_EVENT_BYTES or len(self.suspects) > _MAX_PATHS:
                self.uncertainty, self._opened = FLOODED, True
            if self.uncertainty != FLOODED:
                self._note(events)
        return total > 0

    def _note(self, events: bytes) -> None:
        offset = 0
        while offset < len(events):
            watch, mask, cookie, length = _EVENT.unpack_from(events, offset)
            offset += _EVENT.size + length
            if mask & _IGNORED:
                self._folders.pop(watch, None)
            elif mask & _OPEN:
                self._opened = self._opened or not mask & _IS_FOLDER
            elif length and watch in self._folders:
                path = tree.join(self._folders[watch], os.fsdecode(events[offset - length : offset].rstrip(b"\0")))
                if not is_ignored(path):
                    closeness = DESCEND | READ if mask & _RENEWED else READ if mask & _MODIFY else 0
                    closeness |= LOOK | (CLOSED if mask & _CLOSE_WRITE else 0)
                    self.suspects[path] = self.suspects.get(path, 0) | closeness
                    if mask & _RENEWED:
                        self._follow_name(path, mask, cookie)

    def _follow_name(self, path: str, mask: int, cookie: int) -> None:
        lost = self._moving not in (0, cookie) or (path in self._made and mask & (_DELETE | _MOVED_TO))
        self._moving = cookie if mask & _MOVED_FROM and path in self._made else 0
        self.uncertainty = max(self.uncertainty, PASSING_NAME if lost else NEW_FOLDER if mask & _IS_FOLDER else SURE)
        (self._made.add if mask & (_CREATE | _MOVED_TO) else self._made.discard)(path)

    def take(self, code_ran: bool) -> tuple[dict[str, int], int]:
        """The suspects so far, and how sure it is that they are all."""
        self.drain()
        if self._may_be_mapped(code_ran):
            # A write through a map raises no event. A map needs an open file, so only an open starts this search,
            # and it continues for as long as some file could still be written that way.
            earlier, self._mapped = self._mapped, mapped_files()
            self._opened = bool(self._mapped or open_files())
            for path in earlier | self._mapped:
                self.suspects[path] = LOOK | READ
        taken = self.suspects, max(self.uncertainty, PASSING_NAME if self._moving else SURE)
        self.suspects, self.uncertainty, self._made, self._moving = {}, SURE, set(), 0
        return taken


def _tracked(path: str) -> str | None:
    relative = path.removeprefix(f"{WORKSPACE}/")
    return None if relative == path or relative.startswith(f"{OWN_FOLDER}/") else relative


def open_files() -> set[str]:
    """The workspace files that user processes have open."""
    return {relative for _, path in processes.open_files() if (relative := _tracked(path))}


def mapped_files() -> set[str]:
    """The workspace files that user processes could write to through memory."""
    found = (each for pid in processes.pids() for each in processes.maps(pid, WORKSPACE))
    return {relative for _, _, access, _, _, path in found if access[1::2] == b"ws" and (relative := _tracked(path))}


def maps_move_times(folder: int) -> bool:
    """Whether, on this volume, the first write through a new map moves the file's time."""
    import mmap

    name = tree.temporary_name()
    try:
        with open(os.open(name, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder), "r+b", 0) as file:
            os.unlink(name, dir_fd=folder)
            file.write(b"0")
            os.utime(file.fileno(), (0, 0))
            with mmap.mmap(file.fileno(), 1) as memory:
                memory[0] += 1
            return os.fstat(file.fileno()).st_mtime_ns > 0
    except OSError:
        return False
