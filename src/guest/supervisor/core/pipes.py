"""Moving bytes between descriptors and streams without blocking the loop."""

from __future__ import annotations

import fcntl
import os

from .frames import CHUNK
from .loop import Loop
from .stream import Stream


def unread(fd: int) -> int:
    """The bytes that are waiting. Under gVisor, asking costs a third of a read that finds none."""
    count_unread = 0x541B
    return int.from_bytes(fcntl.ioctl(fd, count_unread, b"\0\0\0\0"), "little")


async def read(loop: Loop, fd: int) -> bytes:
    while True:
        try:
            return os.read(fd, min(CHUNK, unread(fd) or 1))
        except BlockingIOError:
            await loop.readable(fd)


async def write(loop: Loop, fd: int, rest: memoryview) -> None:
    while rest:
        try:
            rest = rest[os.write(fd, rest) :]
        except BlockingIOError:
            await loop.writable(fd)


async def copy_stream(loop: Loop, stream: Stream, fd: int) -> None:
    while chunk := await stream.read():
        await write(loop, fd, chunk)


def write_file(fd: int, data: bytes | memoryview) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(fd, rest) :]


def close(loop: Loop, *fds: int) -> None:
    for fd in fds:
        loop.forget(fd)
        os.close(fd)
