"""One fork of the worker, from its start to its result. All that it sends may be a lie, which can only harm itself."""

from __future__ import annotations

import fcntl
import os
import time

from ...shared import codec, saved
from ...shared.cpython import signal
from ...shared.layout import MB
from ...shared.typing_lite import Json
from ..core import pipes, processes
from ..core.children import user_pipe
from ..core.config import Config
from ..core.loop import Future, Loop
from ..execution.run import Runs
from ..execution.stalls import Stall
from ..record.store import Store
from . import manifests, memory

_FORK_SECS = 30
_TOTAL_SECS = 900
_MAX_RECORD_BYTES = 16 * MB
# Even the least chunk takes a block of the disk.
_LEAST_BYTES = 4096
# For so long a call has the supervisor to itself.
_PRECEDENCE_SECS = 0.1
_SET_PIPE_SIZE = 1031


class Failed(Exception):
    """With a reason, the variable that was being saved is to blame."""

    def __init__(self, why: str | None = None) -> None:
        self.why = why


class Save:
    def __init__(self, loop: Loop, config: Config, runs: Runs, store: Store, known: dict[str, int]) -> None:
        """`known` has the sizes of the chunks that need not be sent, and gains those that are."""
        self._loop, self._config, self._runs, self._store, self._known = loop, config, runs, store, known
        # The name and id of the variable that is being saved.
        self.current: tuple[str, int] | None = None
        self._stall = Stall(idle_secs=1.5, busy_secs=20)
        self._over: Future[Failed] = loop.future()
        self._pid = self._fd = self._allowance = 0

    async def fork(self, request: Json) -> None:
        """The caller holds the worker."""
        workers = self._runs.workers
        self._worker = workers.interpreter.worker
        self._allowance = 3 * request["room"] + 64 * MB
        self._fd, theirs = user_pipe()
        os.set_blocking(self._fd, False)
        try:
            fcntl.fcntl(self._fd, _SET_PIPE_SIZE, MB)
        except OSError:
            pass
        answer = self._loop.spawn(self._worker.ask({"do": "save", **request}, _FORK_SECS, [theirs]))
        os.close(theirs)
        pid = (await answer).get("child")
        if not isinstance(pid, int) or pid < 2 or pid in workers.idle_pids():
            raise Failed
        self._pid = pid
        workers.helping.add(pid)

    async def result(self) -> Json:
        self._stall.progress()
        self._loop.spawn(self._watch())
        try:
            while True:
                kind, size = saved.HEADER.unpack(await self._read(saved.HEADER.size))
                payload = await self._read(size)
                if kind == saved.RESULT:
                    return manifests.of_a_fork(codec.decode(payload), self._known)
                if kind == saved.BEGIN:
                    name, identity = codec.decode(payload)
                    self.current = str(name), int(identity)
                elif kind == saved.CHUNK:
                    self._keep(
                        payload[: saved.DIGEST_CHARACTERS].decode(), memoryview(payload)[saved.DIGEST_CHARACTERS :]
                    )
                await self._let_calls_go_first()
                self._stall.progress()
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError, OSError):
            raise Failed from None

    def abort(self, why: str | None = None) -> None:
        if self._pid and not self._over.done:
            processes.send_signal([self._pid], signal.SIGKILL)
        self._over.set(Failed(why))

    async def close(self) -> None:
        """Returns when the fork's memory is free."""
        self.abort()
        if self._fd:
            pipes.close(self._loop, self._fd)
        while self._pid and processes.state_of(self._pid) != b"Z":
            processes.send_signal([self._pid], signal.SIGKILL)
            await self._loop.sleep(0.002)
        if self._pid:
            self._loop.spawn(self._have_it_reaped())

    async def _have_it_reaped(self) -> None:
        async with self._runs.workers.interpreter.busy:
            if self._worker.alive:
                await self._worker.ask({"do": "after_save", "child": self._pid}, _FORK_SECS)
        self._runs.workers.helping.discard(self._pid)

    async def _watch(self) -> None:
        began, at_first = time.monotonic(), memory.spare(self._config.memory_mb)
        while not self._over.done:
            spare = memory.spare(self._config.memory_mb)
            if self._runs.active and spare < min(at_first - 16 * MB, self._config.memory_mb * MB // 8):
                # The fork keeps what the code has since freed or changed, and the code comes first.
                self.abort()
            elif spare < 0:
                self.abort(None if self._runs.active else saved.NO_MEMORY)
            elif self._stall.is_stuck({self._pid}) or time.monotonic() - began > _TOTAL_SECS:
                self.abort("could not be saved: that did not end")
            await self._loop.sleep(memory.LOOK_SECS)

    async def _read(self, size: int) -> bytearray:
        if size > _MAX_RECORD_BYTES:
            raise Failed
        data = bytearray(size)
        rest = memoryview(data)
        while rest and not self._over.done:
            try:
                count = os.readv(self._fd, [rest[: pipes.unread(self._fd) or 1]])
            except BlockingIOError:
                await self._loop.first(self._loop.readable(self._fd), self._loop.sleep(0.1))
                continue
            if not count:
                raise Failed("could not be saved: that crashed")
            rest = rest[count:]
        if self._over.done:
            raise self._over.value
        return data

    async def _let_calls_go_first(self) -> None:
        """gVisor has no priorities. But the fork waits while its pipe is not read."""
        await self._loop.yield_if_due()
        while any(time.monotonic() - run.began < _PRECEDENCE_SECS for run in self._runs.active.values()):
            self._stall.progress()
            await self._loop.sleep(0.005)

    def _keep(self, digest: str, chunk: memoryview) -> None:
        self._allowance -= max(_LEAST_BYTES, len(chunk))
        if self._allowance < 0:
            raise Failed(saved.NO_ROOM)
        if len(bytes.fromhex(digest)) * 2 != saved.DIGEST_CHARACTERS:
            raise Failed
        self._store.put(digest, chunk)
        self._known.setdefault(digest, len(chunk))
