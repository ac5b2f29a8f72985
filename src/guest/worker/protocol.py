"""The worker's end of its connection to the supervisor."""

from __future__ import annotations

import fcntl
import marshal
import os
import struct

from ..shared import codec
from ..shared.cpython import socket
from ..shared.layout import REQUEST_BYTES
from ..shared.typing_lite import Json


class Protocol:
    def __init__(self, fd: int, mark: bytes = b"") -> None:
        # Out of the way of code that counts on low descriptors being free, and closed in any program that it starts.
        self.fd = fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, 100)
        os.close(fd)
        self._socket = socket.socket(fileno=self.fd)
        self.mark = mark
        self._pid = os.getpid()

    def is_inherited(self) -> bool:
        """Whether this is a child that user code has forked. It must not answer for its parent."""
        return os.getpid() != self._pid

    def receive(self) -> tuple[Json, list[int]]:
        first, rights, _, _ = self._socket.recvmsg(REQUEST_BYTES, 64, socket.MSG_CMSG_CLOEXEC)
        if len(first) < 4:
            os._exit(0)
        parts, left = [first[4:]], 4 + struct.unpack_from("I", first)[0] - len(first)
        while left:
            parts.append(os.read(self.fd, left))
            left -= len(parts[-1]) or os._exit(0)
        fds = [fd for _, _, packed in rights for fd in struct.unpack(f"{len(packed) // 4}i", packed)]
        return marshal.loads(b"".join(parts)), fds

    def send(self, message: Json, fds: list[int] | None = None) -> None:
        # The first line end closes whatever user code has written here.
        line = b"\n" + self.mark + codec.encode(message) + b"\n"
        if fds:
            self._socket.sendmsg([line], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, struct.pack(f"{len(fds)}i", *fds))])
        else:
            self._socket.sendall(line)

    def close(self) -> None:
        self._socket.close()
