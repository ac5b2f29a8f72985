"""A small event loop. asyncio would add a third to the start of a sandbox and megabytes to each idle one.

Only one thread outlasts a step, and that is relied on: the supervisor changes its effective user between two awaits.
"""

from __future__ import annotations

import select
import time

from ...shared.cpython import deque, heapq
from ...shared.typing_lite import Any, Callable, Coroutine, Generator, Generic, TypeVar

T = TypeVar("T")
Callback = Callable[[], object]

_SLICE_SECS = 0.01


class Future(Generic[T]):
    """A value that comes later. The first to be set wins."""

    __slots__ = ("_error", "_ready", "_waiting", "done", "value")
    value: T

    def __init__(self, ready: deque[Callback]) -> None:
        self._ready = ready
        self.done = False
        self._error: Exception | None = None
        self._waiting: list[Callback] = []

    def set(self, value: T) -> None:
        if not self.done:
            self.value = value
            self.done = True
            self._ready.extend(self._waiting)

    def fail(self, error: Exception) -> None:
        if not self.done:
            self._error = error
            self.done = True
            self._ready.extend(self._waiting)

    def then(self, callback: Callback) -> None:
        (self._ready if self.done else self._waiting).append(callback)

    def __await__(self) -> Generator[Future[T], None, T]:
        if not self.done:
            yield self
        if self._error:
            raise self._error
        return self.value


class Lock:
    def __init__(self, loop: Loop) -> None:
        self._loop = loop
        self.held = False
        self._queue: deque[Future[None]] = deque()

    async def acquire(self) -> None:
        if self.held:
            turn: Future[None] = self._loop.future()
            self._queue.append(turn)
            await turn
        self.held = True

    def release(self) -> None:
        if self._queue:
            self._queue.popleft().set(None)
        else:
            self.held = False

    async def __aenter__(self) -> None:
        await self.acquire()

    async def __aexit__(self, *_: object) -> None:
        self.release()


class Loop:
    def __init__(self) -> None:
        self._epoll = select.epoll()
        self._readers: dict[int, Callback] = {}
        self._writers: dict[int, Callback] = {}
        self._timers: list[tuple[float, int, Callback]] = []
        self._ready: deque[Callback] = deque()
        self._timer_count = 0
        self._turn_began = 0.0

    def future(self) -> Future[Any]:
        return Future(self._ready)

    def spawn(self, coroutine: Coroutine[Any, Any, T]) -> Future[T]:
        """Runs the coroutine now, up to its first wait."""
        result: Future[T] = self.future()

        def step() -> None:
            try:
                coroutine.send(None).then(step)
            except StopIteration as stop:
                result.set(stop.value)
            except Exception as error:
                result.fail(error)

        step()
        return result

    def later(self, seconds: float, callback: Callback) -> None:
        self._timer_count += 1
        heapq.heappush(self._timers, (time.monotonic() + seconds, self._timer_count, callback))

    def sleep(self, seconds: float) -> Future[None]:
        woken: Future[None] = self.future()
        self.later(seconds, lambda: woken.set(None))
        return woken

    def first(self, *futures: Future[Any]) -> Future[None]:
        """Done when any of them is."""
        winner: Future[None] = self.future()
        for future in futures:
            future.then(lambda: winner.set(None))
        return winner

    async def yield_if_due(self) -> None:
        """Called in long work, so that an interrupt never waits for more than one slice."""
        if time.monotonic() - self._turn_began > _SLICE_SECS:
            await self.sleep(0)

    def on_readable(self, fd: int, callback: Callback | None) -> None:
        self._watch(self._readers, fd, callback)

    def writable(self, fd: int) -> Future[None]:
        ready: Future[None] = self.future()

        def wake() -> None:
            self._watch(self._writers, fd, None)
            ready.set(None)

        self._watch(self._writers, fd, wake)
        return ready

    def readable(self, fd: int) -> Future[None]:
        ready: Future[None] = self.future()

        def wake() -> None:
            self.on_readable(fd, None)
            ready.set(None)

        self.on_readable(fd, wake)
        return ready

    def forget(self, fd: int) -> None:
        """Call before closing a descriptor. Whoever waits to write to it is woken."""
        self.on_readable(fd, None)
        if fd in self._writers:
            self._writers[fd]()

    def _watch(self, table: dict[int, Callback], fd: int, callback: Callback | None) -> None:
        known = fd in self._readers or fd in self._writers
        if callback:
            table[fd] = callback
        elif table.pop(fd, None) is None:
            return
        mask = (select.EPOLLIN if fd in self._readers else 0) | (select.EPOLLOUT if fd in self._writers else 0)
        if not mask:
            self._epoll.unregister(fd)
        elif known:
            self._epoll.modify(fd, mask)
        else:
            self._epoll.register(fd, mask)

    def run(self, until: Future[Any] | None = None) -> None:
        while True:
            while self._ready:
                self._ready.popleft()()
            if until and until.done:
                return
            events = self._epoll.poll(max(0.0, self._timers[0][0] - time.monotonic()) if self._timers else -1, 32)
            self._turn_began = time.monotonic()
            for fd, mask in events:
                if mask != select.EPOLLOUT and fd in self._readers:
                    self._readers[fd]()
                if mask != select.EPOLLIN and fd in self._writers:
                    self._writers[fd]()
            while self._timers and self._timers[0][0] <= self._turn_began:
                heapq.heappop(self._timers)[2]()
