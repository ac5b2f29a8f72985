"""Carries connections to the sandbox's loopback over the channel. The host decides what answers them."""

from __future__ import annotations

import os

from ...shared import cpython
from ...shared.cpython import socket
from ...shared.layout import MIRROR_PORT, PROXY_PORT
from . import pipes
from .channel import Channel
from .loop import Loop
from .stream import Stream

_MAX_CONNECTIONS = 128


class Relay:
    def __init__(self, loop: Loop, channel: Channel) -> None:
        self._loop, self._channel = loop, channel
        self._count = 0

    def listen(self) -> None:
        """Both ports are taken before any user code runs, so that it cannot pose as either service."""
        for service, port in (("proxy", PROXY_PORT), ("mirror", MIRROR_PORT)):
            self._listen(service, port)

    def _listen(self, service: str, port: int) -> None:
        server = socket.socket()
        server.bind(("127.0.0.1", port))
        server.listen(_MAX_CONNECTIONS)
        server.setblocking(False)

        def accept() -> None:
            try:
                fd = cpython.accept(server)
            except OSError:
                return
            if self._count < _MAX_CONNECTIONS:
                self._loop.spawn(self._carry(socket.socket(fileno=fd), self._channel.open_stream(service)))
            else:
                os.close(fd)

        self._loop.on_readable(server.fileno(), accept)

    async def _carry(self, connection: socket.socket, stream: Stream) -> None:
        self._count += 1
        connection.setblocking(False)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        outward = self._loop.spawn(self._send(connection.fileno(), stream))
        try:
            await pipes.copy_stream(self._loop, stream, connection.fileno())
            connection.shutdown(socket.SHUT_WR)
            while not outward.done and not stream.aborted:
                await self._loop.first(outward, stream.changed)
        except OSError:
            stream.abort()
        finally:
            self._count -= 1
            stream.close()
            self._loop.forget(connection.fileno())
            connection.close()

    async def _send(self, fd: int, stream: Stream) -> None:
        try:
            while chunk := await pipes.read(self._loop, fd):
                await stream.write(chunk)
            stream.end()
        except OSError:
            stream.close()
