"""Bytes on their way to the supervisor, as chunks. One that it has already is only named."""

from __future__ import annotations

import binascii
import os
import sys

from ...shared import codec, cpython, saved
from ...shared.typing_lite import Json

# A smaller buffer stays in the pickle, rather than take a file of its own.
OWN_PART_BYTES = 1 << 16


class TooLarge(BaseException):
    """No Exception, which a `__reduce__` might catch."""


class Uplink:
    def __init__(self, fd: int, known: list[str]) -> None:
        import hashlib

        self._fd, self._known, self._hash = fd, set(known), hashlib.sha256

    def tell(self, kind: int, message: object) -> None:
        self._send(kind, codec.encode(message))

    def chunk(self, data: bytes | bytearray | memoryview) -> str:
        digest = self._hash(data).hexdigest()
        if digest in self._known:
            self._send(saved.ALIVE)
        else:
            self._send(saved.CHUNK, digest.encode(), data)
            self._known.add(digest)
        return digest

    def _send(self, kind: int, head: bytes = b"", data: bytes | bytearray | memoryview = b"") -> None:
        for piece in saved.HEADER.pack(kind, len(head) + len(data)) + head, data:
            rest = memoryview(piece)
            while rest:
                rest = rest[os.write(self._fd, rest) :]


class Part:
    """A file to write one pickle or buffer to."""

    def __init__(self, uplink: Uplink, most: int) -> None:
        self._uplink, self._most = uplink, most
        self._chunks: list[str] = []
        self._pending = bytearray()
        self._size = 0

    def write(self, data: bytes | bytearray | memoryview) -> None:
        rest = memoryview(data).cast("B")
        self._size += len(rest)
        if self._size > self._most:
            raise TooLarge
        while len(self._pending) + len(rest) >= saved.CHUNK_BYTES:
            lacking = saved.CHUNK_BYTES - len(self._pending)
            self._chunks.append(self._uplink.chunk(self._pending + rest[:lacking] if self._pending else rest[:lacking]))
            self._pending, rest = bytearray(), rest[lacking:]
        self._pending += rest

    def close(self) -> Json:
        if self._size <= saved.INLINE_BYTES:
            return {
                "size": self._size,
                "chunks": [],
                "data": binascii.b2a_base64(self._pending, newline=False).decode(),
            }
        if self._pending:
            self._chunks.append(self._uplink.chunk(self._pending))
        return {"size": self._size, "chunks": self._chunks}


class Content:
    """In a pickle, it stands for bytes that are stored apart. It is loaded as a file to read them from."""

    def __init__(self, part: Json) -> None:
        self.part = part


class Memory:
    """The buffers of one save. Each is stored once, straight from where it is."""

    def __init__(self, uplink: Uplink, room: int) -> None:
        self._uplink, self._room = uplink, room
        # Each is held, so that no address is used twice.
        self._stored: dict[tuple[int, int], tuple[Json, object]] = {}
        self._spans: list[tuple[int, int, bool, str, object]] = []
        # The writable arrays, each with its variable, and the objects that may lie in their memory unseen.
        self.lenders: list[tuple[str, object]] = []
        self.borrowers: list[object] = []
        # The variable that is being pickled for the first time, the chunks that it needs, and the bytes that it adds.
        self.owner: str | None = None
        self.chunks: dict[str, None] = {}
        self.added = 0

    def begin(self, owner: str) -> None:
        self.owner, self.chunks, self.added = owner, {}, 0

    def store(self, buffer: memoryview) -> Json:
        key = cpython.address_of(buffer), buffer.nbytes
        if key not in self._stored:
            part = Part(self._uplink, self._room - self.added)
            part.write(buffer)
            self._stored[key], self.added = (part.close(), buffer), self.added + buffer.nbytes
        self.chunks.update(dict.fromkeys(self._stored[key][0]["chunks"]))
        return self._stored[key][0]

    def content(self, buffer: memoryview) -> Content | bytes:
        return Content(self.store(buffer)) if buffer.nbytes >= OWN_PART_BYTES else buffer.tobytes()

    def copied(self, start: int, size: int, holder: object, *, writable: bool) -> None:
        """These bytes will be the holder's alone."""
        if self.owner and size:
            self._spans.append((start, start + size, writable, self.owner, holder))

    def lent(self) -> list[str]:
        """The variables whose arrays lose a reference when the borrowers are emptied. Only a fork may do that."""
        before = [sys.getrefcount(array) for _, array in self.lenders]
        for each in self.borrowers:
            vars(each).clear()
        after = [sys.getrefcount(array) for _, array in self.lenders]
        return sorted({name for (name, _), was, now in zip(self.lenders, before, after, strict=True) if now < was})

    def parted(self) -> list[tuple[str, str]]:
        """The pairs of variables in which a write to one shows in the other now, and will not afterwards."""
        pairs: dict[tuple[str, str], None] = {}
        reaching: dict[tuple[str, bool], int] = {}
        for start, end, writable, owner, _ in sorted(self._spans, key=lambda span: span[0]):
            reaching = {key: until for key, until in reaching.items() if until > start}
            pairs.update(((min(other, owner), max(other, owner)), None) for other, too in reaching if too or writable)
            reaching[owner, writable] = max(end, reaching.get((owner, writable), 0))
        return list(pairs)
