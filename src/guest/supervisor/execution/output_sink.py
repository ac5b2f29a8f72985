"""The pipes that user processes print to."""

from __future__ import annotations

import fcntl
import os
import select

from ...shared.layout import MB
from ..core import loop, pipes, processes
from .output import STDERR, STDOUT, Sink

_EARLIER_BYTES = 2000
_PIPE_BYTES = MB


class Earlier:
    """What threads and background processes printed while no call was listening."""

    def __init__(self) -> None:
        self._tail = bytearray()
        self._total = 0

    def add(self, data: bytes) -> None:
        self._total += len(data)
        self._tail.extend(data[-_EARLIER_BYTES:])
        del self._tail[:-_EARLIER_BYTES]

    def take(self) -> str:
        if not self._total:
            return ""
        cut = f"[{self._total - len(self._tail)} bytes cut]\n" if self._total > len(self._tail) else ""
        text = cut + self._tail.decode(errors="replace")
        self._tail, self._total = bytearray(), 0
        return text


earlier = Earlier()


class Outlet:
    """A stdout and a stderr pipe. They are read for as long as anyone holds them, so no child blocks or breaks."""

    def __init__(self) -> None:
        self.sink: Sink | None = None
        self._ends: dict[int, int] = {}
        self.child_ends: list[int] = []
        self._reads = 0
        self._waiting = select.poll()
        for stream in (STDOUT, STDERR):
            read_end, write_end = processes.user_pipe()
            os.set_blocking(read_end, False)
            fcntl.fcntl(read_end, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
            self._ends[stream] = read_end
            self._waiting.register(read_end, select.POLLIN)
            self.child_ends.append(write_end)
            self._listen(stream)

    def handed_over(self) -> None:
        for fd in self.child_ends:
            os.close(fd)

    def connect(self, sink: Sink | None) -> None:
        """What is in the pipes by now still belongs to the sink before."""
        ready = dict(self._waiting.poll(0)) if self.sink else {}
        for stream in [stream for stream, fd in self._ends.items() if fd in ready]:
            self._read(stream)
        self.sink, self._reads = sink, 0

    def _listen(self, stream: int) -> None:
        if stream in self._ends:
            loop.on_readable(self._ends[stream], lambda: self._on_readable(stream))

    def _on_readable(self, stream: int) -> None:
        size = self._read(stream)
        self._reads += 1
        pause = self.sink.full(stream) if self.sink else None
        if not pause and self._reads > 20 and size < _PIPE_BYTES // 8:
            # Waking for each line would slow a program that prints many.
            pause = loop.sleep(0.005)
        if pause and stream in self._ends:
            loop.on_readable(self._ends[stream], None)
            pause.then(lambda: self._listen(stream))

    def _read(self, stream: int) -> int:
        try:
            data = os.read(self._ends[stream], max(1, pipes.unread(self._ends[stream])))
        except BlockingIOError:
            return 0
        if not data:
            self._waiting.unregister(self._ends[stream])
            pipes.close(self._ends.pop(stream))
        elif self.sink:
            self.sink.add(stream, data)
        else:
            earlier.add(data)
        return len(data)
