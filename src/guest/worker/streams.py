"""Python's stdout and stderr: a write for each line, except for a flood of lines, which goes out in batches.

A write costs about 10 µs under gVisor, so three million lines would take half a minute.
"""

from __future__ import annotations

import io
import sys
import time

from ..shared.cpython import thread
from ..shared.typing_lite import Any, Callable

# So many writes are a flood if they took this share of the time. A fixed time would miss it on a busy host.
_WRITES, _SHARE = 1000, 0.25
_SHORT_BYTES = 2000
_BATCH_SECS = 0.005
_STARTS_A_PROCESS = frozenset(("os.fork", "os.forkpty", "os.system", "os.exec", "os.posix_spawn", "subprocess.Popen"))


class StandardStreams:
    def __init__(self) -> None:
        """PYTHONUNBUFFERED has unbuffered C's stdout. For Python's, whole lines keep the order at half the calls."""
        self._files: list[_Batching] = []
        self._streams: list[io.TextIOWrapper[Any]] = []
        self._hooked = False
        for fd, name, errors in ((1, "stdout", "surrogateescape"), (2, "stderr", "backslashreplace")):
            file = _Batching(fd, self._allow_batching)
            file.name = f"<{name}>"
            stream = io.TextIOWrapper(_Unclosable(file), "utf-8", errors, line_buffering=True)
            stream.mode = "w"  # type: ignore[misc]
            self._files.append(file)
            self._streams.append(stream)
            setattr(sys, name, stream)
            setattr(sys, f"__{name}__", stream)

    def end_floods(self) -> None:
        for file in self._files:
            file.end_flood()

    def flush(self) -> None:
        """Only our own streams: whatever a cell has put in their place is code of its own."""
        for stream in self._streams:
            try:
                stream.flush()
            except (OSError, ValueError):
                continue
        self.end_floods()

    def stop_batching(self) -> None:
        """For good, as the process exits."""
        self.end_floods()
        self._files.clear()

    def _allow_batching(self) -> bool:
        """A child's output must follow what was printed before it began."""
        if self._files and not self._hooked:
            self._hooked = True
            sys.addaudithook(lambda event, _: self.end_floods() if event in _STARTS_A_PROCESS else None)
        return bool(self._files)


class _Batching(io.FileIO):
    def __init__(self, fd: int, allow_batching: Callable[[], bool]) -> None:
        super().__init__(fd, "w", closefd=False)
        self._allow_batching = allow_batching
        self.flooded = False
        self._batch: list[bytes] = []
        self._lock = thread.RLock()
        self._left, self._spent, self._since = _WRITES, 0.0, time.monotonic()

    def write(self, data: Any) -> int:
        if self.flooded and len(data) < _SHORT_BYTES:
            # Held while a batch is written, so a slow reader holds up the writer and no batch grows without end.
            with self._lock:
                if self.flooded:
                    self._batch.append(bytes(data))
                    return len(data)
        self.drain()
        began = time.monotonic()
        written = super().write(data)
        self._spent += time.monotonic() - began
        self._left -= 1
        if self._left <= 0:
            self._judge()
        return written

    def drain(self) -> None:
        if self.flooded:
            with self._lock:
                while self._batch:
                    batch, self._batch = self._batch, []
                    rest = memoryview(b"".join(batch))
                    while rest:
                        rest = rest[super().write(rest) :]

    def _judge(self) -> None:
        spent, since = self._spent, self._since
        self._left, self._spent, self._since = _WRITES, 0.0, time.monotonic()
        if spent > (self._since - since) * _SHARE and not self.flooded and self._allow_batching():
            try:
                thread.start_new_thread(self._send_batches, ())
                self.flooded = True
            except RuntimeError:
                return

    def _send_batches(self) -> None:
        try:
            time.sleep(_BATCH_SECS)
            while self.flooded and len(self._batch) > 20:
                self.drain()
                time.sleep(_BATCH_SECS)
            self.end_flood()
        except (OSError, ValueError):
            self.flooded = False

    def end_flood(self) -> None:
        if self.flooded:
            with self._lock:
                self.drain()
                self.flooded = False


class _Unclosable(io.BufferedWriter):
    """Scripts often wrap this again, and each wrapper closes it when it goes. Later cells still need it."""

    def close(self) -> None:
        self.flush()
