"""The supervisor's end of the channel. src/sandbox/frames.ts describes the format."""

from __future__ import annotations

import os
import select
import struct

from ...shared import codec
from ...shared.cpython import deque
from ...shared.layout import FIRST_READ_BYTES
from ...shared.typing_lite import Callable, Json
from . import loop
from .errors import Refusal

REQUEST, REPLY, OUTPUT, OPEN, DATA, CREDIT, END, ABORT = range(1, 9)
_HEADER = struct.Struct(">IBI")
# With its header, a full frame is a whole number of the 32 KB pieces in which the engine copies.
CHUNK = (256 << 10) - _HEADER.size
_LENGTH = struct.Struct(">I")
_NOTHING = memoryview(b"")

_streams: dict[int, Stream] = {}
_last_stream = 0
_on_request: Callable[[Call], object]


class Call:
    """One request from the host."""

    __slots__ = ("args", "before_reply", "body", "id", "reply_body")

    def __init__(self, id_: int, args: Json, body: bytes) -> None:
        self.id, self.args, self.body = id_, args, body
        self.reply_body = b""
        # Frames that go out in one write with the reply.
        self.before_reply = b""


def frame(kind: int, id_: int, payload: bytes = b"") -> bytes:
    return _HEADER.pack(len(payload), kind, id_) + payload


def message(value: Json, body: bytes = b"") -> bytes:
    text = codec.encode(value)
    return _LENGTH.pack(len(text)) + text + body


def send(frames: bytes | memoryview) -> None:
    """Blocks: the host always reads, since windows bound what it has to hold. A write can be short."""
    rest = memoryview(frames)
    while rest:
        try:
            rest = rest[os.write(1, rest) :]
        except BlockingIOError:
            select.select([], [1], [])
        except OSError:
            os._exit(0)


class Stream:
    """Bytes in both directions, with flow control. The host numbers its streams odd, the guest even."""

    def __init__(self, id_: int) -> None:
        self.id = id_
        self.credit = self._window = 4 << 20 if id_ % 2 else 2 << 20
        self.aborted = False
        self._ended = False
        self._finished = False
        self._chunks: deque[memoryview] = deque()
        self._owed = 0
        self.changed: loop.Future[None] = loop.Future()
        _streams[id_] = self

    @classmethod
    def open(cls, service: str) -> Stream:
        global _last_stream
        _last_stream += 2
        send(frame(OPEN, _last_stream, service.encode()))
        return cls(_last_stream)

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
            send(frame(CREDIT, self.id, _LENGTH.pack(self._owed)))
            self._owed = 0
        return chunk

    async def write(self, data: bytes) -> None:
        while data:
            size = min(len(data), await self._room())
            self.credit -= size
            send(frame(DATA, self.id, data[:size]))
            data = data[size:]

    async def write_from(self, fd: int, size: int) -> int:
        """Sends so many bytes of a file, each read into the frame that carries it. Returns how many it lacked."""
        buffer = memoryview(bytearray(_HEADER.size + min(size, CHUNK)))
        while size:
            part = min(size, await self._room())
            part = os.readv(fd, [buffer[_HEADER.size : _HEADER.size + part]])
            if not part:
                break
            _HEADER.pack_into(buffer, 0, part, DATA, self.id)
            self.credit -= part
            size -= part
            send(buffer[: _HEADER.size + part])
            await loop.breathe()
        return size

    async def _room(self) -> int:
        """How much the next frame may hold."""
        while not self.credit and not self.aborted:
            await self.changed
        self.require_unbroken()
        return min(self.credit, CHUNK)

    def end(self) -> None:
        self._finished = True
        send(frame(END, self.id))

    def close(self) -> None:
        """Lets go of the stream, and aborts it if what it was to send is not complete."""
        if _streams.pop(self.id, None) and not self.aborted and not self._finished:
            send(frame(ABORT, self.id))
        self.receive(ABORT, _NOTHING)

    def abort(self) -> None:
        """Also after its end was sent: the host is to stop sending what nobody will read."""
        self._finished = False
        self.close()

    def receive(self, kind: int, payload: memoryview) -> None:
        if kind == DATA:
            self._chunks.append(payload)
        elif kind == CREDIT:
            self.credit += _LENGTH.unpack(payload)[0]
        elif kind == END:
            self._ended = True
        else:
            self.aborted = True
        changed, self.changed = self.changed, loop.Future()
        changed.set(None)

    def require_unbroken(self) -> None:
        if self.aborted:
            raise Refusal("transfer_aborted", "The other side broke off the transfer.")


def listen(on_request: Callable[[Call], object]) -> None:
    global _on_request
    _on_request = on_request
    loop.on_readable(0, _read)


def hold_back(until: loop.Future[None]) -> None:
    """Leaves all frames unread meanwhile."""
    loop.on_readable(0, None)
    until.then(lambda: loop.on_readable(0, _read))


def _read() -> None:
    """Takes whole frames. The rest of one that has begun is on its way, as the host writes each in one piece."""
    rest = memoryview(os.read(0, FIRST_READ_BYTES) or os._exit(0))
    while rest:
        length, kind, id_ = _HEADER.unpack_from(_at_least(rest, _HEADER.size))
        payload = _at_least(rest[_HEADER.size :], length)[:length]
        rest = rest[_HEADER.size + length :]
        if kind == REQUEST:
            split = 4 + _LENGTH.unpack_from(payload)[0]
            _on_request(Call(id_, codec.decode(bytes(payload[4:split])), bytes(payload[split:])))
        elif id_ in _streams:
            _streams[id_].receive(kind, payload)


def _at_least(begun: memoryview, size: int) -> memoryview:
    """Reads what is lacking, and no more. When stdin closes the supervisor exits, and the whole sandbox with it."""
    filled = len(begun)
    if filled >= size:
        return begun
    whole = memoryview(bytearray(size))
    whole[:filled] = begun
    while filled < size:
        try:
            filled += os.readv(0, [whole[filled:]]) or os._exit(0)
        except BlockingIOError:
            select.select([0], [], [])
    return whole
