"""The pipes that user processes print to."""

from __future__ import annotations

import fcntl
import os
import select

from ...shared.layout import MB
from ..core import pipes
from ..core.children import user_pipe
from ..core.loop import Loop
from .output import STDERR, STDOUT, Output

_BACKGROUND_BYTES = 2000
_PIPE_BYTES = MB


class BackgroundOutput:
    """What threads and background processes printed while no call was listening."""

    def __init__(self) -> None:
        self._tail = bytearray()
        self._total = 0

    def add(self, data: bytes) -> None:
        self._total += len(data)
        self._tail.extend(data[-_BACKGROUND_BYTES:])
        del self._tail[:-_BACKGROUND_BYTES]

    def take(self) -> str:
        if not self._total:
            return ""
        cut = f"[{self._total - len(self._tail)} bytes cut]\n" if self._total > len(self._tail) else ""
        text = cut + self._tail.decode(errors="replace")
        self._tail, self._total = bytearray(), 0
        return text


class OutputSink:
    """A stdout and a stderr pipe. They are read for as long as anyone holds them, so no child blocks or breaks."""

    def __init__(self, loop: Loop, background: BackgroundOutput) -> None:
        self._loop, self._background = loop, background
        self.output: Output | None = None
        self._ends: dict[int, int] = {}
        self.child_ends: list[int] = []
        self._reads = 0
        self._waiting = select.poll()
        for stream in (STDOUT, STDERR):
            read_end, write_end = user_pipe()
            os.set_blocking(read_end, False)
            fcntl.fcntl(read_end, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
            self._ends[stream] = read_end
            self._waiting.register(read_end, select.POLLIN)
            self.child_ends.append(write_end)
            self._listen(stream)

    def handed_over(self) -> None:
        for fd in self.child_ends:
            os.close(fd)

    def connect(self, output: Output | None) -> None:
        """What is in the pipes by now still belongs to the output before."""
        ready = dict(self._waiting.poll(0)) if self.output else {}
        for stream in [stream for stream, fd in self._ends.items() if fd in ready]:
            self._read(stream)
        self.output, self._reads = output, 0

    def _listen(self, stream: int) -> None:
        if stream in self._ends:
            self._loop.on_readable(self._ends[stream], lambda: self._on_readable(stream))

    def _on_readable(self, stream: int) -> None:
        size = self._read(stream)
        self._reads += 1
        pause = self.output.full(stream) if self.output else None
        if not pause and self._reads > 20 and size < _PIPE_BYTES // 8:
            # Waking for each line would slow a program that prints many.
            pause = self._loop.sleep(0.005)
        if pause and stream in self._ends:
            self._loop.on_readable(self._ends[stream], None)
            pause.then(lambda: self._listen(stream))

    def _read(self, stream: int) -> int:
        try:
            data = os.read(self._ends[stream], max(1, pipes.unread(self._ends[stream])))
        except BlockingIOError:
            return 0
        if not data:
            self._waiting.unregister(self._ends[stream])
            pipes.close(self._loop, self._ends.pop(stream))
        elif self.output:
            self.output.add(stream, data)
        else:
            self._background.add(data)
        return len(data)
