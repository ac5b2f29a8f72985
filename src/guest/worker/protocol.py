"""The worker's end of its link to the supervisor."""

from __future__ import annotations

import _socket
import fcntl
import marshal
import os
import struct

from ..shared import codec
from ..shared.layout import REQUEST_BYTES
from ..shared.typing_lite import Json


class Wire:
    def __init__(self, fd: int) -> None:
        # Out of the way of code that counts on low descriptors being free, and closed in any program that it starts.
        self.fd = fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, 100)
        os.close(fd)
        self.socket = _socket.socket(fileno=self.fd)
        self.mark = b""
        self._pid = os.getpid()

    def is_inherited(self) -> bool:
        """Whether this is a child that user code has forked. It must not answer for its parent."""
        return os.getpid() != self._pid

    def receive(self) -> tuple[Json, list[int]]:
        first, rights, _, _ = self.socket.recvmsg(REQUEST_BYTES, 64, _socket.MSG_CMSG_CLOEXEC)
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
            self.socket.sendmsg([line], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, struct.pack(f"{len(fds)}i", *fds))])
        else:
            self.socket.sendall(line)
