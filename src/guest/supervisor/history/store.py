"""File contents, in chunks named by their hash, so that what two versions share is kept once."""

from __future__ import annotations

import os

from ...shared.layout import MB
from ...shared.typing_lite import Callable, Iterable, Iterator
from ..core import pipes
from ..core.errors import Refusal
from ..core.hashing import digest
from ..core.loop import Loop
from ..core.threads import in_two_threads
from .changes import FILE, Entry
from .packs import Packs

CHUNK = MB
_DIGEST = 64
# Chunks up to this size go into a pack, if so many come together.
_SMALL_BYTES, _FEWEST_IN_PACK = 64 << 10, 16
_PACK_BYTES = 4 * MB
_BATCH_BYTES = 24 * MB


def chunks(entry: Entry | None) -> Iterator[tuple[str, int]]:
    """The digest and size of each chunk of a kept file."""
    if entry and entry.kind == FILE and entry.content:
        for index in range(len(entry.content) // _DIGEST):
            yield entry.content[index * _DIGEST : (index + 1) * _DIGEST], min(CHUNK, entry.size - index * CHUNK)


class Store:
    def __init__(self, loop: Loop, path: str, on_write: Callable[[int], None], packs: Packs | None = None) -> None:
        """`on_write` is told the size of each new chunk. With `packs`, small ones are on disk only after `flush`."""
        self._loop, self._on_write, self.packs = loop, on_write, packs
        self._waiting: dict[str, bytes] = {}
        self._waiting_bytes = 0
        # On older runsc, user code can open the supervisor's descriptors as far as the file's own mode allows.
        os.makedirs(path, 0o700, exist_ok=True)
        self._folder = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
        self._present = {*os.listdir(self._folder), *(packs.places if packs else ())}

    def keep_only(self, wanted: Iterable[str]) -> None:
        """Call this before the first write, since a chunk that nothing names may be torn by a crash."""
        for name in self._present.difference(wanted):
            self.remove(name)

    async def take(self, fd: int, size: int, *, keep: bool = True) -> tuple[str, int]:
        """The digests of up to `size` bytes of a file, and how many there were."""

        def take_chunk(offset: int) -> tuple[str, int]:
            chunk = os.pread(fd, min(CHUNK, size - offset), offset)
            name = digest(chunk) if chunk else ""
            if keep and chunk:
                self.put(name, chunk)
            return name, len(chunk)

        digests, taken = [], 0
        for start in range(0, size, _BATCH_BYTES):
            for name, length in in_two_threads(take_chunk, range(start, min(size, start + _BATCH_BYTES), CHUNK)):
                digests.append(name)
                taken += length
                if length < CHUNK:
                    return "".join(digests), taken
            await self._loop.yield_if_due()
        return "".join(digests), taken

    def put(self, name: str, chunk: bytes | memoryview) -> None:
        if name in self._present:
            return
        if self.packs and len(chunk) <= _SMALL_BYTES:
            self._waiting[name] = bytes(chunk)
            self._waiting_bytes += len(chunk)
        else:
            self._write(name, chunk)
        self._present.add(name)
        self._on_write(len(chunk))
        if self._waiting_bytes > _PACK_BYTES:
            self.flush()

    def flush(self) -> None:
        if self.packs and len(self._waiting) >= _FEWEST_IN_PACK:
            self.packs.add(self._waiting)
        else:
            for name, chunk in self._waiting.items():
                self._write(name, chunk)
        self._waiting, self._waiting_bytes = {}, 0

    def _write(self, name: str, chunk: bytes | memoryview) -> None:
        fd = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600, dir_fd=self._folder)
        try:
            pipes.write_file(fd, chunk)
        finally:
            os.close(fd)

    def read(self, name: str) -> bytes:
        if name in self._waiting:
            return self._waiting[name]
        if name in self._present:
            if self.packs and name in self.packs.places:
                chunk = self.packs.read(name)
            else:
                with open(self.open(name), "rb") as file:
                    chunk = file.read()
            if digest(chunk) == name:
                return chunk
            self.remove(name)
        raise Refusal("history_damaged", "A kept copy is missing or damaged.")

    def open(self, name: str) -> int:
        """Unlike `read`, this does not check the content."""
        return os.open(name, os.O_RDONLY, dir_fd=self._folder)

    def remove(self, name: str) -> None:
        if name not in self._present:
            return
        self._present.remove(name)
        if self.packs and name in self.packs.places:
            self.packs.remove(name)
        elif self._waiting.pop(name, None) is None:
            os.unlink(name, dir_fd=self._folder)
