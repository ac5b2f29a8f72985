"""The channel's framing. src/sandbox/frames.ts describes the format.

When the channel closes the supervisor exits, and the whole sandbox with it.
"""

from __future__ import annotations

import os
import select
import struct

from ...shared import codec
from ...shared.layout import FIRST_READ_BYTES
from ...shared.typing_lite import Callable, Iterator, Json

REQUEST, REPLY, OUTPUT, OPEN, DATA, CREDIT, END, ABORT = range(1, 9)
HEADER = struct.Struct(">IBI")
# With its header, a full frame is a whole number of the 32 KB pieces in which the engine copies.
CHUNK = (256 << 10) - HEADER.size
LENGTH = struct.Struct(">I")


def frame(kind: int, id_: int, payload: bytes = b"") -> bytes:
    return HEADER.pack(len(payload), kind, id_) + payload


def message(value: Json, body: bytes = b"") -> bytes:
    text = codec.encode(value)
    return LENGTH.pack(len(text)) + text + body


def parse_message(payload: memoryview) -> tuple[Json, bytes]:
    split = LENGTH.size + LENGTH.unpack_from(payload)[0]
    return codec.decode(bytes(payload[LENGTH.size : split])), bytes(payload[split:])


def write(fd: int, data: bytes | memoryview) -> None:
    """Blocks: the host always reads, since windows bound what it has to hold. A write can be short."""
    rest = memoryview(data)
    while rest:
        try:
            rest = rest[os.write(fd, rest) :]
        except BlockingIOError:
            select.select([], [fd], [])
        except OSError:
            os._exit(0)


def read(fd: int, before_exit: Callable[[], object] = lambda: None) -> Iterator[tuple[int, int, memoryview]]:
    """The kind, id and payload of each frame that has begun. Its rest is on its way, as the host writes it whole."""
    rest = memoryview(os.read(fd, FIRST_READ_BYTES))
    if not rest:
        before_exit()
        os._exit(0)
    while rest:
        length, kind, id_ = HEADER.unpack_from(_at_least(fd, rest, HEADER.size))
        yield kind, id_, _at_least(fd, rest[HEADER.size :], length)[:length]
        rest = rest[HEADER.size + length :]


def _at_least(fd: int, begun: memoryview, size: int) -> memoryview:
    """Reads what is lacking, and no more."""
    filled = len(begun)
    if filled >= size:
        return begun
    whole = memoryview(bytearray(size))
    whole[:filled] = begun
    while filled < size:
        try:
            filled += os.readv(fd, [whole[filled:]]) or os._exit(0)
        except BlockingIOError:
            select.select([fd], [], [])
    return whole
