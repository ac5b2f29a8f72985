"""Carries connections to the sandbox's loopback over the channel. The host decides what answers them."""

from __future__ import annotations

import _socket
import os

from ...shared.layout import MIRROR_PORT, PROXY_PORT
from . import loop, pipes
from .channel import Stream

_MAX_CONNECTIONS = 128
_count = 0


def listen() -> None:
    """Both ports are taken before any user code runs, so that it cannot pose as either service."""
    for service, port in (("proxy", PROXY_PORT), ("mirror", MIRROR_PORT)):
        _listen(service, port)


def _listen(service: str, port: int) -> None:
    server = _socket.socket()
    server.bind(("127.0.0.1", port))
    server.listen(_MAX_CONNECTIONS)
    server.setblocking(False)

    def accept() -> None:
        try:
            fd = server._accept()[0]  # type: ignore[attr-defined]
        except OSError:
            return
        if _count < _MAX_CONNECTIONS:
            loop.spawn(_carry(_socket.socket(fileno=fd), Stream.open(service)))
        else:
            os.close(fd)

    loop.on_readable(server.fileno(), accept)


async def _carry(connection: _socket.socket, stream: Stream) -> None:
    global _count
    _count += 1
    connection.setblocking(False)
    connection.setsockopt(_socket.IPPROTO_TCP, _socket.TCP_NODELAY, 1)
    outward = loop.spawn(_send(connection.fileno(), stream))
    try:
        await pipes.pour(stream, connection.fileno())
        connection.shutdown(_socket.SHUT_WR)
        while not outward.done and not stream.aborted:
            await loop.first(outward, stream.changed)
    except OSError:
        stream.abort()
    finally:
        _count -= 1
        stream.close()
        loop.forget(connection.fileno())
        connection.close()


async def _send(fd: int, stream: Stream) -> None:
    try:
        while chunk := await pipes.read(fd):
            await stream.write(chunk)
        stream.end()
    except OSError:
        stream.close()
