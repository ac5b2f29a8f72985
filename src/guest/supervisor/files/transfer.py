"""Folders of a volume as one stream, for forks and backups. docs/storage.md has the format.

The receiver is root, and takes no path on trust: it follows no link, and makes only what is new.
"""

from __future__ import annotations

import os
import stat
from functools import partial
from operator import ne

from ...shared import codec
from ...shared.layout import USER
from ...shared.typing_lite import Json
from ..core.descriptor import Descriptor
from ..core.errors import Refusal
from ..core.frames import LENGTH
from ..core.loop import Loop
from ..core.stream import Reader, Stream
from . import tree
from .entry import FILE, FOLDER, KINDS, LINK, PIPE, Entry

# As a `dir_fd`, for a whole path.
_CWD = -100
# A workspace that is deeper is over its disk limit too.
_MAX_DEPTH = tree.MAX_DEPTH + 8


def framed(fields: Json) -> bytes:
    text = codec.encode(fields)
    return LENGTH.pack(len(text)) + text


async def send(loop: Loop, stream: Stream, roots: dict[str, str]) -> None:
    for root, path in roots.items():
        staging = ".staging" if root == "packages" else None
        items = tree.walk(_CWD, path, depth=_MAX_DEPTH, as_user=False, enters=partial(ne, staging))
        for item in items if os.path.isdir(path) else ():
            found, kind = item.stat, KINDS.get(stat.S_IFMT(item.stat.st_mode))
            if not kind or tree.is_temporary(item.name) or item.path == staging:
                continue
            if kind == FOLDER and item.path.count("/") >= _MAX_DEPTH - 1:
                raise Refusal("too_large", f"Folders in {item.path[:100]} lie over {_MAX_DEPTH} deep. Delete them.")
            target = os.readlink(item.name, dir_fd=item.folder) if kind == LINK else ""
            entry = Entry(kind, stat.S_IMODE(found.st_mode), found.st_size * (kind == FILE), target, found.st_mtime_ns)
            await stream.write(
                framed({"root": root, "path": item.path, "entry": entry, "owner": [found.st_uid, found.st_gid]})
            )
            if entry.size:
                with open(
                    os.open(item.name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=item.folder), "rb"
                ) as file:
                    if await stream.write_from(file.fileno(), entry.size):
                        raise Refusal("file_changed", f"{item.path} shrank while it was being copied.")
            await loop.yield_if_due()


class Receiver:
    def __init__(self, reader: Reader, roots: dict[str, str]) -> None:
        self._reader, self._roots = reader, roots
        self._received: list[tuple[Json, Entry]] = []

    async def take(self, record: Json) -> None:
        entry = Entry(*record["entry"]) if "entry" in record else _entry_of_format_1(record)
        with self._parent(record) as (parent, name):
            if entry.kind == FILE:
                with open(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=parent), "wb") as file:
                    await self._reader.copy_to(file.fileno(), entry.size)
            elif entry.kind == LINK:
                os.symlink(entry.content or "", name, dir_fd=parent)
            elif entry.kind == PIPE:
                os.mkfifo(name, 0o600, dir_fd=parent)
            else:
                os.mkdir(name, 0o700, dir_fd=parent)
            if entry.kind != FOLDER:
                _describe(record, entry, parent, name)
        self._received.append((record, entry))

    async def finish(self, loop: Loop, *, durably: bool) -> None:
        """A folder's own mode and time come last, as what is put into it would change or meet them."""
        for record, entry in reversed(self._received):
            if entry.kind == FOLDER or (durably and entry.kind == FILE):
                with self._parent(record) as (parent, name):
                    if entry.kind == FOLDER:
                        _describe(record, entry, parent, name)
                    if durably:
                        with Descriptor(os.open(name, os.O_RDONLY | os.O_NOFOLLOW, dir_fd=parent)) as fd:
                            os.fsync(fd)
                await loop.yield_if_due()

    def _parent(self, record: Json) -> tree.Parent:
        if record["root"] not in self._roots:
            raise Refusal("invalid_path", "The copy has a path that leads outside the volume.")
        return tree.Parent(self._roots[record["root"]], record["path"])


def _entry_of_format_1(record: Json) -> Entry:
    kind = KINDS.get(stat.S_IFMT(record["mode"]), FOLDER)
    return Entry(kind, stat.S_IMODE(record["mode"]), record.get("size", 0), record.get("target"), record["modified"])


def _describe(record: Json, entry: Entry, parent: int, name: str) -> None:
    """The owner comes last: the supervisor may not change the mode of another's file."""
    if entry.kind != LINK:
        os.chmod(name, entry.mode & 0o1777, dir_fd=parent)
        os.utime(name, ns=(entry.modified_ns,) * 2, dir_fd=parent)
    if record["owner"][0] != 0:
        os.chown(name, USER, record["owner"][1], dir_fd=parent, follow_symlinks=False)
