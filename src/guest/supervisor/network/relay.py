"""Carries connections over the channel: code's own, which the host answers, and the host's to code's ports."""

from __future__ import annotations

import errno
import os

from ...shared import cpython
from ...shared.cpython import socket
from ..core import pipes
from ..core.channel import Channel
from ..core.errors import Refusal
from ..core.loop import Loop
from ..core.stream import Stream

_MAX_CONNECTIONS = 128
_CONNECT_SECS = 10
_LOOPBACK = {"127.0.0.1": socket.AF_INET, "::1": socket.AF_INET6}


class Relay:
    def __init__(self, loop: Loop, channel: Channel) -> None:
        self._loop, self._channel = loop, channel
        self._count = 0
        self._servers: dict[int, socket.socket] = {}

    def listen(self, service: str, port: int, address: str = "127.0.0.1") -> int:
        """Returns the descriptor, for `stop_listening`."""
        server = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET)
        try:
            server.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            server.bind((address, port))
            server.listen(_MAX_CONNECTIONS)
            server.setblocking(False)
        except OSError:
            server.close()
            raise
        listening = server.fileno()

        def accept() -> None:
            try:
                fd = cpython.accept(server)
            except OSError:
                return
            if self._count < _MAX_CONNECTIONS:
                self._loop.spawn(self._carry(socket.socket(fileno=fd), self._channel.open_stream(service)))
            else:
                os.close(fd)

        self._servers[listening] = server
        self._loop.on_readable(listening, accept)
        return listening

    def stop_listening(self, fd: int) -> None:
        self._loop.forget(fd)
        self._servers.pop(fd).close()

    async def connect(self, port: int, stream: Stream) -> bool:
        """Whether anything listens there. If so, the stream now leads to it."""
        for address, family in _LOOPBACK.items():
            # Through these, whoever has a preview's link could reach the allowed hosts, and use their secrets.
            if any(server.getsockname()[:2] == (address, port) for server in self._servers.values()):
                raise Refusal("invalid_argument", f"Port {port} is pymcp's own way out of the sandbox, and no app's.")
            try:
                connection = socket.socket(family)
            except OSError:
                continue
            if await self._connects(connection, address, port):
                self._loop.spawn(self._carry(connection, stream))
                return True
            self._loop.forget(connection.fileno())
            connection.close()
        return False

    async def _connects(self, connection: socket.socket, address: str, port: int) -> bool:
        connection.setblocking(False)
        if (error := connection.connect_ex((address, port))) != errno.EINPROGRESS:
            return not error
        ready = self._loop.writable(connection.fileno())
        await self._loop.first(ready, self._loop.sleep(_CONNECT_SECS))
        return ready.done and not connection.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)

    def report_refusal(self, target: str) -> None:
        self._channel.open_stream(f"refused {target}").close()

    def report_own(self, port: int) -> None:
        self._channel.open_stream(f"own localhost:{port}").close()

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
