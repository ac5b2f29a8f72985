"""Bytes on their way to the supervisor, as chunks. One that it has already is only named."""

from __future__ import annotations

import hashlib
import os

from ...shared import codec, saved
from ...shared.typing_lite import Json


class TooLarge(BaseException):
    """No Exception, which a `__reduce__` might catch."""


class Uplink:
    def __init__(self, fd: int, known: list[str]) -> None:
        self._fd, self._known = fd, set(known)

    def tell(self, kind: int, message: object) -> None:
        self._send(kind, codec.encode(message))

    def chunk(self, data: bytes | bytearray | memoryview) -> str:
        digest = hashlib.sha256(data).hexdigest()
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
        if self._pending:
            self._chunks.append(self._uplink.chunk(self._pending))
        return {"size": self._size, "chunks": self._chunks}
