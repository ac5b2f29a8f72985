"""What a run prints, on its way to the host."""

from __future__ import annotations

import os
import struct
import time

from ...shared.layout import MB, OWN_FOLDER, WORKSPACE
from ..core import frames, pipes
from ..core.channel import Channel
from ..core.config import Config
from ..core.errors import Refusal
from ..core.loop import Future, Loop
from ..core.stream import Stream
from ..files.guard import PathGuard, shown
from ..files.own_files import OwnFiles

STDOUT, STDERR, VALUE = 0, 1, 2
# The host gets the first bytes of a stream whole. Past them it gets only the latest, so a flood costs it little.
_WHOLE_BYTES = MB
_TAIL_BYTES = 32 << 10
_SPILL_BYTES = 64 * MB
_SPILLS_KEPT = 20
_OUTPUT_HEADER = struct.Struct(">BQ")


class Capture:
    """Output for a tool result. What is too long to show also goes to a file in the workspace."""

    def __init__(
        self, channel: Channel, config: Config, guard: PathGuard, own_files: OwnFiles, request_id: int, *, spill: bool
    ) -> None:
        self._channel, self._config, self._guard, self._own_files = channel, config, guard, own_files
        self._request_id = request_id
        self._unsent = (bytearray(), bytearray())
        self._totals = [0, 0, 0]
        self._unspilled: list[bytes] | None = [] if spill else None
        self._spill: int | None = None
        self._spilled = 0
        self.path: str | None = None

    @property
    def spill_was_cut(self) -> bool:
        return self.path is not None and self._spilled < sum(self._totals)

    def full(self, stream: int) -> Future[None] | None:
        return None

    def add(self, stream: int, data: bytes) -> None:
        if stream != VALUE:
            if self._totals[stream] < _WHOLE_BYTES < self._totals[stream] + len(data):
                head = _WHOLE_BYTES - self._totals[stream]
                self.add(stream, data[:head])
                self.flush()
                data = data[head:]
            self._unsent[stream].extend(data)
            if self._totals[stream] > _WHOLE_BYTES:
                del self._unsent[stream][:-_TAIL_BYTES]
        self._totals[stream] += len(data)
        if self._unspilled is not None:
            self._unspilled.append(data)
            if self._totals[stream] <= self._config.shown_bytes[stream]:
                return
            data, self._unspilled = b"".join(self._unspilled), None
            self._open_spill()
        self._write_spill(data)

    def _open_spill(self) -> None:
        path = (
            f"{WORKSPACE}/{OWN_FOLDER}/output/{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{os.urandom(3).hex()}.txt"
        )
        try:
            with self._guard.resolve(path, follow=False, make_parents=True) as resolved:
                self._spill = resolved.open(os.O_WRONLY | os.O_CREAT | os.O_EXCL)
                self.path = shown(path)
        except (OSError, Refusal):
            return
        self._own_files.prune("output", _SPILLS_KEPT)

    def _write_spill(self, data: bytes) -> None:
        data = data[: min(_SPILL_BYTES, self._config.disk_mb * MB // 8) - self._spilled]
        if self._spill is not None and data:
            try:
                pipes.write_file(self._spill, data)
                self._spilled += len(data)
            except OSError:
                self._close_spill()

    def _close_spill(self) -> None:
        if self._spill is not None:
            os.close(self._spill)
            self._spill = None

    def _frames(self) -> bytes:
        data = b""
        for stream, unsent in enumerate(self._unsent):
            if unsent:
                header = _OUTPUT_HEADER.pack(stream, self._totals[stream] - len(unsent))
                data += frames.frame(frames.OUTPUT, self._request_id, header + unsent)
                unsent.clear()
        return data

    def flush(self) -> None:
        self._channel.send(self._frames())

    async def finish(self) -> bytes:
        """The last frames, which go out in one write with the reply."""
        self._close_spill()
        return self._frames()


class Passthrough:
    """Output for the command line: every byte, at the pace of its reader."""

    path = None
    spill_was_cut = False

    def __init__(self, loop: Loop, streams: list[Stream]) -> None:
        self._loop, self._streams = loop, streams
        self._writes = [self._loop.spawn(self._write(None, stream, b"")) for stream in self._streams]

    def full(self, stream: int) -> Future[None] | None:
        return None if self._writes[stream].done else self._writes[stream]

    def add(self, stream: int, data: bytes) -> None:
        if stream != VALUE:
            self._writes[stream] = self._loop.spawn(self._write(self._writes[stream], self._streams[stream], data))

    @staticmethod
    async def _write(earlier: Future[None] | None, stream: Stream, data: bytes) -> None:
        if earlier:
            await earlier
        try:
            await stream.write(data)
        except Refusal:
            return

    def flush(self) -> None:
        return

    async def finish(self) -> bytes:
        for stream, write in zip(self._streams, self._writes, strict=True):
            await write
            stream.end()
            stream.close()
        return b""


Output = Capture | Passthrough
