"""The socket between the supervisor and a worker.

User code shares the worker's process and can write anything here. So a message is one line that starts with the
present request's mark, and every other line is dropped.
"""

from __future__ import annotations

import marshal
import os
import struct

from ...shared import codec
from ...shared.cpython import socket
from ...shared.layout import FIRST_READ_BYTES, MB, REQUEST_BYTES
from ...shared.typing_lite import Callable, Json
from ..core import pipes
from ..core.loop import Future, Loop

_MAX_LINE_BYTES = 4 * MB


class WorkerConnection:
    def __init__(self, loop: Loop) -> None:
        self._loop = loop
        self._socket, theirs = socket.socketpair()
        self._socket.setblocking(False)
        self.child_end = theirs.detach()
        self.received_fds: list[int] = []
        self.ended: Future[None] = self._loop.future()
        self.before_send: Callable[[], None] = lambda: None
        self._mark = b""
        self._secret, self._count = os.urandom(8).hex().encode(), 0
        self._on_message: Callable[[Json], None] | None = None
        self._pending = bytearray()
        self._wanted_fds = 0
        self._loop.on_readable(self._socket.fileno(), self.read)

    def handed_over(self) -> None:
        os.close(self.child_end)

    def expect(self, on_message: Callable[[Json], None] | None, fds: int = 0) -> bytes:
        """Returns the mark that the messages must carry."""
        self._on_message, self._wanted_fds = on_message, fds
        self._count += 1
        self._mark = b"%s%x " % (self._secret, self._count) if on_message else b""
        return self._mark

    def send(self, request: Json, fds: list[int] | None = None) -> None:
        self.before_send()
        payload = marshal.dumps(request).ljust(REQUEST_BYTES - 4)
        data = struct.pack("I", len(payload)) + payload
        rights = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, struct.pack(f"{len(fds)}i", *fds))] if fds else []
        try:
            sent = self._socket.sendmsg([data], rights)
        except OSError:
            # The worker is dead or deaf, which its exit or the deadline will show.
            return
        if sent < len(data):
            self._loop.spawn(self._send_rest(memoryview(data)[sent:]))

    async def _send_rest(self, rest: memoryview) -> None:
        while rest:
            await self._loop.writable(self._socket.fileno())
            rest = rest[self._socket.send(rest) :]

    def read(self) -> bool:
        """Says whether there was something to read."""
        size = 1 << 16 if self._pending else FIRST_READ_BYTES
        try:
            data, rights, _, _ = self._socket.recvmsg(size, 64 if self._wanted_fds else 0, socket.MSG_CMSG_CLOEXEC)
        except BlockingIOError:
            return False
        except OSError:
            data, rights = b"", []
        for _, _, packed in rights:
            self.received_fds += struct.unpack(f"{len(packed) // 4}i", packed)
            self._wanted_fds = 0
        if not data:
            self._loop.forget(self._socket.fileno())
            self.ended.set(None)
            return False
        self._pending += data
        if b"\n" in data:
            *lines, self._pending = self._pending.split(b"\n")
            for line in filter(None, lines):
                self._deliver(line)
        elif len(self._pending) > _MAX_LINE_BYTES:
            self._pending.clear()
        return True

    def read_rest(self) -> None:
        """After the worker's exit: its last words may still be on their way."""
        for _ in range(_MAX_LINE_BYTES >> 14):
            if not self.read():
                return

    def _deliver(self, line: bytearray) -> None:
        if self._on_message and line.startswith(self._mark):
            try:
                message = codec.decode(line[len(self._mark) :])
            except (ValueError, RecursionError):
                return
            if isinstance(message, dict):
                self._on_message(message)

    def close(self) -> None:
        self._loop.forget(self._socket.fileno())
        self._socket.close()
        pipes.close(self._loop, *self.received_fds)
        self.received_fds = []
