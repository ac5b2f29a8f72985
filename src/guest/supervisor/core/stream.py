"""A stream of bytes within the channel."""

from __future__ import annotations

import os

from ...shared import codec
from ...shared.cpython import deque
from ...shared.typing_lite import Callable, Json
from .errors import Refusal
from .frames import ABORT, CHUNK, CREDIT, DATA, END, HEADER, LENGTH, frame
from .loop import Future, Loop

_NOTHING = memoryview(b"")


class Stream:
    """Bytes in both directions, with flow control. The host numbers its streams odd, the guest even."""

    def __init__(
        self, loop: Loop, id_: int, send: Callable[[bytes | memoryview], None], unregister: Callable[[], object]
    ) -> None:
        """`unregister` gives something true the first time."""
        self._loop, self._send, self._unregister = loop, send, unregister
        self.id = id_
        self.credit = self._window = 4 << 20 if id_ % 2 else 2 << 20
        self.aborted = False
        self._ended = False
        self._finished = False
        self._chunks: deque[memoryview] = deque()
        self._owed = 0
        self.changed: Future[None] = self._loop.future()

    def __enter__(self) -> Stream:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def read(self) -> memoryview:
        """The next chunk, or nothing at the end."""
        while not self._chunks and not self._ended:
            self.require_unbroken()
            await self.changed
        if not self._chunks:
            return _NOTHING
        chunk = self._chunks.popleft()
        self._owed += len(chunk)
        # The host counts on this step, and holds small writes back while a credit is due.
        if self._owed >= self._window // 4:
            self._send(frame(CREDIT, self.id, LENGTH.pack(self._owed)))
            self._owed = 0
        return chunk

    async def write(self, data: bytes) -> None:
        while data:
            size = min(len(data), await self._room())
            self.credit -= size
            self._send(frame(DATA, self.id, data[:size]))
            data = data[size:]

    async def write_from(self, fd: int, size: int) -> int:
        """Sends so many bytes of a file, each read into the frame that carries it. Returns how many it lacked."""
        buffer = memoryview(bytearray(HEADER.size + min(size, CHUNK)))
        while size:
            part = min(size, await self._room())
            part = os.readv(fd, [buffer[HEADER.size : HEADER.size + part]])
            if not part:
                break
            HEADER.pack_into(buffer, 0, part, DATA, self.id)
            self.credit -= part
            size -= part
            self._send(buffer[: HEADER.size + part])
            await self._loop.yield_if_due()
        return size

    async def _room(self) -> int:
        """How much the next frame may hold."""
        while not self.credit and not self.aborted:
            await self.changed
        self.require_unbroken()
        return min(self.credit, CHUNK)

    def end(self) -> None:
        self._finished = True
        self._send(frame(END, self.id))

    def close(self) -> None:
        """Lets go of the stream, and aborts it if what it was to send is not complete."""
        if self._unregister() and not self.aborted and not self._finished:
            self._send(frame(ABORT, self.id))
        self.receive(ABORT, _NOTHING)

    def abort(self) -> None:
        """Also after its end was sent: the host is to stop sending what nobody will read."""
        self._finished = False
        self.close()

    def receive(self, kind: int, payload: memoryview) -> None:
        if kind == DATA:
            self._chunks.append(payload)
        elif kind == CREDIT:
            self.credit += LENGTH.unpack(payload)[0]
        elif kind == END:
            self._ended = True
        else:
            self.aborted = True
        changed, self.changed = self.changed, self._loop.future()
        changed.set(None)

    def require_unbroken(self) -> None:
        if self.aborted:
            raise Refusal("transfer_aborted", "The other side broke off the transfer.")


class Reader:
    """Takes a stream in pieces of given sizes."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._rest = memoryview(b"")

    async def some(self, most: int) -> memoryview:
        if not self._rest:
            self._rest = await self._stream.read()
            # What has queued up is not placed for a sender that has gone.
            self._stream.require_unbroken()
            if not self._rest:
                raise Refusal("transfer_aborted", "The transfer ended too early.")
        part, self._rest = self._rest[:most], self._rest[most:]
        return part

    async def exactly(self, size: int) -> bytes:
        data = bytearray()
        while len(data) < size:
            data += await self.some(size - len(data))
        return bytes(data)

    async def record(self) -> Json:
        """A length, and so many bytes of JSON."""
        length = LENGTH.unpack(await self.exactly(LENGTH.size))[0]
        fields: Json = codec.decode(await self.exactly(min(length, 64 << 20)))
        return fields

    async def copy_to(self, fd: int, size: int) -> None:
        while size:
            part = await self.some(size)
            size -= len(part)
            while part:
                part = part[os.write(fd, part) :]
