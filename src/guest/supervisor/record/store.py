"""Contents, in chunks named by their hash, so that what two versions share is kept once.

A chunk is a file, or a part of a pack, since under gVisor making a file costs more than filling it. A pack is its
chunks, then each one's digest and size, then their number. No chunk from before this start is taken on trust.
"""

from __future__ import annotations

import os
import struct

from ...shared.layout import MB
from ...shared.typing_lite import Callable, Iterable
from ..core import pipes
from ..core.descriptor import Descriptor
from ..core.errors import Refusal
from ..core.hashing import digest
from ..core.loop import Loop
from ..core.threads import in_two_threads
from .database import Database, make_folder

CHUNK = MB
# Chunks up to this size go into a pack, if so many come together.
SMALL_BYTES, _FEWEST_IN_PACK = 64 << 10, 4
_PACK_BYTES = 4 * MB
_BATCH_BYTES = 16 * MB
_MEMBER, _COUNT = struct.Struct(">32sI"), struct.Struct(">I")


class Store:
    """With `packs`, small chunks wait in memory for `flush`. Any chunk is durable only after that and a commit."""

    def __init__(
        self, loop: Loop, database: Database, folder: str, on_write: Callable[[int], None], packs: str = ""
    ) -> None:
        self._loop, self._database, self._on_write = loop, database, on_write
        self._folder, self._packs = folder, packs
        self._had_packs = bool(packs) and os.path.isdir(packs)
        self._waiting: dict[str, bytes] = {}
        self._waiting_bytes = 0
        # Those that were written or read whole since this start, and the files that are not synced.
        self._whole: set[str] = set()
        self._written: list[str] = []
        self._used_folders: set[str] = set()
        # Those that were asked for and not whole, until they are stored again.
        self.damaged: set[str] = set()

    async def take(self, fd: int, size: int, *, keep: bool = True) -> tuple[str, int]:
        """The digests of up to `size` bytes of a file, and how many there were."""

        def take_chunk(offset: int) -> tuple[str, int, bytes]:
            chunk = os.pread(fd, min(CHUNK, size - offset), offset)
            name = digest(chunk) if chunk else ""
            # A small one needs the database, which only the first thread may use.
            if keep and len(chunk) > SMALL_BYTES:
                self.put(name, chunk)
            return name, len(chunk), chunk if keep and len(chunk) <= SMALL_BYTES else b""

        digests, taken = [], 0
        for start in range(0, size, _BATCH_BYTES):
            for name, length, small in in_two_threads(take_chunk, range(start, min(size, start + _BATCH_BYTES), CHUNK)):
                if small:
                    self.put(name, small)
                digests.append(name)
                taken += length
                if length < CHUNK:
                    return "".join(digests), taken
            await self._loop.yield_if_due()
        return "".join(digests), taken

    def put(self, name: str, chunk: bytes | memoryview) -> None:
        if name in self._whole:
            return
        if not self._packs or len(chunk) > SMALL_BYTES:
            self._write(name, chunk)
        elif not self._had_packs or self._read_packed(name) != chunk:
            self._waiting[name] = bytes(chunk)
            self._waiting_bytes += len(chunk)
        self._whole.add(name)
        self.damaged.discard(name)
        if self._waiting_bytes > _PACK_BYTES and len(chunk) <= SMALL_BYTES:
            self.flush()

    def flush(self) -> None:
        if len(self._waiting) >= _FEWEST_IN_PACK:
            self._write_pack(self._waiting)
        else:
            for name, chunk in self._waiting.items():
                self._write(name, chunk)
            self._database.write("DELETE FROM packed WHERE digest = ?", [(name,) for name in self._waiting])
        self._waiting, self._waiting_bytes = {}, 0
        folders = set(map(os.path.dirname, self._written))
        # That a folder is there does not say that its own name has reached the disk.
        parents = set(map(os.path.dirname, folders - self._used_folders))
        names = [*self._written, *sorted({*folders, *parents, *map(os.path.dirname, parents)})]
        self._database.unsynced.update(dict.fromkeys(names))
        self._used_folders |= folders
        self._written = []

    def read(self, name: str) -> bytes:
        """Raises OSError if it cannot be told whether the chunk is there."""
        if name in self._waiting:
            return self._waiting[name]
        chunk = self._read_packed(name)
        if digest(chunk) != name:
            chunk = _read(f"{self._folder}/{name}")
        if digest(chunk) == name:
            return chunk
        self._whole.discard(name)
        self.damaged.add(name)
        raise Refusal("history_damaged", "A kept copy is missing or damaged.")

    def has(self, name: str, size: int, *, thorough: bool) -> bool:
        try:
            return bool(self.read(name)) if thorough else os.stat(f"{self._folder}/{name}").st_size == size
        except (OSError, Refusal):
            return False

    def open(self, name: str) -> int:
        """Unlike `read`, this does not check the content."""
        return os.open(f"{self._folder}/{name}", os.O_RDONLY)

    def names(self) -> set[str]:
        packed = self._database.read("SELECT digest FROM packed") if self._packs else []
        return {*_listing(self._folder), *(name for (name,) in packed)}

    def remove(self, names: Iterable[str]) -> None:
        """Their files go after the next commit."""
        packs = set()
        for name in names:
            self._whole.discard(name)
            self._waiting.pop(name, None)
            if pack := self._packs and self._database.value("SELECT pack FROM packed WHERE digest = ?", name):
                self._database.write("DELETE FROM packed WHERE digest = ?", [(name,)])
                packs.add(pack)
            # One that is in a pack may be a file too.
            self._database.unwanted.add(f"{self._folder}/{name}")
            self._database.commit_within(1)
        for pack in packs:
            self._shrink(pack)

    def remove_unlisted_packs(self) -> None:
        """A crash leaves those whose rows were never committed."""
        listed = {pack for (pack,) in self._database.read("SELECT DISTINCT pack FROM packed")}
        self._database.unwanted.update(f"{self._packs}/{pack}" for pack in set(_listing(self._packs)) - listed)
        self._database.commit_within(1)

    def list_packs_anew(self) -> None:
        """From their own ends. Of a chunk that two packs have, the whole copy counts."""
        self._database.write("DELETE FROM packed")
        for pack in _listing(self._packs):
            whole = _read(f"{self._packs}/{pack}")
            size = _COUNT.unpack(whole[-4:])[0] * _MEMBER.size if len(whole) > 4 else 0
            members = _MEMBER.iter_unpack(whole[-4 - size : -4] if 0 < size <= len(whole) - 4 else b"")
            rows = _rows(pack, [(name.hex(), length) for name, length in members])
            self._list([row for row in rows if digest(whole[row[2] : row[2] + row[3]]) == row[0]])

    def _write(self, name: str, chunk: bytes | memoryview) -> None:
        """A file that is there may be named by a row, so it is written over only if it is damaged."""
        path = f"{self._folder}/{name}"
        self._database.unwanted.discard(path)
        if not _create(path, chunk, os.O_EXCL, self._on_write) and _read(path) != chunk:
            _create(path, chunk, 0, self._on_write)
        self._written.append(path)

    def _write_pack(self, chunks: dict[str, bytes]) -> None:
        pack, sizes = os.urandom(8).hex(), [(name, len(chunk)) for name, chunk in chunks.items()]
        index = [_MEMBER.pack(bytes.fromhex(name), size) for name, size in sizes]
        _create(
            f"{self._packs}/{pack}", b"".join([*chunks.values(), *index, _COUNT.pack(len(chunks))]), 0, self._on_write
        )
        self._written.append(f"{self._packs}/{pack}")
        self._list(_rows(pack, sizes))

    def _list(self, rows: list[tuple[str, str, int, int]]) -> None:
        self._database.write("INSERT OR REPLACE INTO packed VALUES (?, ?, ?, ?)", rows)

    def _read_packed(self, name: str) -> bytes:
        found = (
            self._database.read("SELECT pack, start, bytes FROM packed WHERE digest = ?", name) if self._packs else []
        )
        return _read(f"{self._packs}/{found[0][0]}", *found[0][1:]) if found else b""

    def _shrink(self, pack: str) -> None:
        """Once under half of a pack is wanted, that part is stored again."""
        path = f"{self._packs}/{pack}"
        left = self._database.read("SELECT digest, start, bytes FROM packed WHERE pack = ?", pack)
        if left and (
            not os.path.exists(path) or 2 * sum(size + _MEMBER.size for _, _, size in left) >= os.stat(path).st_size
        ):
            return
        whole = _read(path) if left else b""
        chunks = {name: whole[start : start + size] for name, start, size in left}
        if all(digest(chunk) == name for name, chunk in chunks.items()):
            self._waiting.update(chunks)
            self._waiting_bytes += sum(map(len, chunks.values()))
            self._database.unwanted.add(path)


def _rows(pack: str, sizes: list[tuple[str, int]]) -> list[tuple[str, str, int, int]]:
    rows, start = [], 0
    for name, size in sizes:
        rows.append((name, pack, start, size))
        start += size
    return rows


def _create(path: str, content: bytes | memoryview, flags: int, on_write: Callable[[int], None]) -> bool:
    try:
        fd = os.open(path, os.O_WRONLY | os.O_CREAT | flags, 0o600)
    except FileExistsError:
        return False
    except FileNotFoundError:
        make_folder(os.path.dirname(path))
        return _create(path, content, flags, on_write)
    with Descriptor(fd):
        pipes.write_file(fd, content)
        if not flags:
            os.ftruncate(fd, len(content))
    on_write(len(content))
    return True


def _read(path: str, start: int = 0, size: int | None = None) -> bytes:
    try:
        fd = os.open(path, os.O_RDONLY)
    except FileNotFoundError:
        return b""
    with Descriptor(fd):
        return os.pread(fd, os.fstat(fd).st_size if size is None else size, start)


def _listing(folder: str) -> list[str]:
    return os.listdir(folder) if os.path.isdir(folder) else []
