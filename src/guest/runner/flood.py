"""Python's stdout and stderr: a write for each line, but for a flood of lines, which goes out in batches.

A write costs about 10 µs under gVisor, so three million lines would take half a minute.
"""

from __future__ import annotations

import _thread
import atexit
import io
import sys
import time

from .hints import Any

# So many short writes in so short a time are a flood.
_WRITES, _SECONDS, _SHORT_BYTES = 1000, 0.1, 2000
_BATCH_SECS = 0.005
_STARTS_A_PROCESS = frozenset(("os.fork", "os.forkpty", "os.system", "os.exec", "os.posix_spawn", "subprocess.Popen"))

_files: list[_Batching] = []
_hooked = False


class _Batching(io.FileIO):
    def __init__(self, fd: int) -> None:
        super().__init__(fd, "w", closefd=False)
        self.flooded = False
        self._batch: list[bytes] = []
        self._lock = _thread.RLock()
        self._left, self._since = _WRITES, time.monotonic()

    def write(self, data: Any) -> int:
        if self.flooded and len(data) < _SHORT_BYTES:
            self._batch.append(bytes(data))
            return len(data)
        self.drain()
        self._left -= 1
        if not self._left:
            self._judge()
        return super().write(data)

    def drain(self) -> None:
        if self._batch or self.flooded:
            with self._lock:
                count = len(self._batch)
                rest = memoryview(b"".join(self._batch[:count]))
                del self._batch[:count]
                while rest:
                    rest = rest[super().write(rest) :]

    def _judge(self) -> None:
        since, self._since, self._left = self._since, time.monotonic(), _WRITES
        if self._since - since < _SECONDS and not self.flooded and self in _files:
            _hook_processes()
            try:
                _thread.start_new_thread(self._send_batches, ())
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
        with self._lock:
            self.flooded = False
            self.drain()


class _Lasting(io.BufferedWriter):
    """Scripts often wrap this anew, and each wrapper closes it when it goes. Later cells still need it."""

    def close(self) -> None:
        self.flush()


def install() -> None:
    """PYTHONUNBUFFERED has unbuffered C's stdout. For Python's, a line at a time keeps the order at half the calls."""
    for fd, name, errors in ((1, "stdout", "surrogateescape"), (2, "stderr", "backslashreplace")):
        _files.append(_Batching(fd))
        _files[-1].name = f"<{name}>"
        stream = io.TextIOWrapper(_Lasting(_files[-1]), "utf-8", errors, line_buffering=True)
        stream.mode = "w"  # type: ignore[misc]
        setattr(sys, name, stream)
        setattr(sys, f"__{name}__", stream)
    atexit.register(_at_exit)


def end() -> None:
    for file in _files:
        if file.flooded:
            file.end_flood()


def _at_exit() -> None:
    end()
    _files.clear()


def _hook_processes() -> None:
    """A child's output must follow what was printed before it began."""
    global _hooked
    if not _hooked:
        _hooked = True
        sys.addaudithook(lambda event, _: end() if event in _STARTS_A_PROCESS else None)
