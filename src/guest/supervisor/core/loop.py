"""A small event loop. asyncio would add a third to the start of a sandbox and megabytes to each idle one.

There is one thread, and that is relied on: the supervisor changes its effective user between two awaits.
"""

from __future__ import annotations

import select
import time
from _heapq import heappop, heappush

from ...shared.cpython import deque
from ...shared.typing_lite import Any, Callable, Coroutine, Generator, Generic, TypeVar

T = TypeVar("T")
Callback = Callable[[], object]

_SLICE_SECS = 0.01
_epoll = select.epoll()
_readers: dict[int, Callback] = {}
_writers: dict[int, Callback] = {}
_timers: list[tuple[float, int, Callback]] = []
_ready: deque[Callback] = deque()
_timer_count = 0
_turn_began = 0.0


class Future(Generic[T]):
    """A value that comes later. The first to be set wins."""

    __slots__ = ("_error", "_waiting", "done", "value")
    value: T

    def __init__(self) -> None:
        self.done = False
        self._error: Exception | None = None
        self._waiting: list[Callback] = []

    def set(self, value: T) -> None:
        if not self.done:
            self.value = value
            self.done = True
            _ready.extend(self._waiting)

    def fail(self, error: Exception) -> None:
        if not self.done:
            self._error = error
            self.done = True
            _ready.extend(self._waiting)

    def then(self, callback: Callback) -> None:
        (_ready if self.done else self._waiting).append(callback)

    def __await__(self) -> Generator[Future[T], None, T]:
        if not self.done:
            yield self
        if self._error:
            raise self._error
        return self.value


class Lock:
    def __init__(self) -> None:
        self.held = False
        self._queue: deque[Future[None]] = deque()

    async def acquire(self) -> None:
        if self.held:
            turn: Future[None] = Future()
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


def spawn(coroutine: Coroutine[Any, Any, T]) -> Future[T]:
    """Runs the coroutine now, up to its first wait."""
    result: Future[T] = Future()

    def step() -> None:
        try:
            coroutine.send(None).then(step)
        except StopIteration as stop:
            result.set(stop.value)
        except Exception as error:
            result.fail(error)

    step()
    return result


def later(seconds: float, callback: Callback) -> None:
    global _timer_count
    _timer_count += 1
    heappush(_timers, (time.monotonic() + seconds, _timer_count, callback))


def sleep(seconds: float) -> Future[None]:
    woken: Future[None] = Future()
    later(seconds, lambda: woken.set(None))
    return woken


def first(*futures: Future[Any]) -> Future[None]:
    """Done when any of them is."""
    winner: Future[None] = Future()
    for future in futures:
        future.then(lambda: winner.set(None))
    return winner


async def breathe() -> None:
    """Called in long work, so that an interrupt never waits for more than one slice."""
    if time.monotonic() - _turn_began > _SLICE_SECS:
        await sleep(0)


def on_readable(fd: int, callback: Callback | None) -> None:
    _watch(_readers, fd, callback)


def writable(fd: int) -> Future[None]:
    ready: Future[None] = Future()

    def wake() -> None:
        _watch(_writers, fd, None)
        ready.set(None)

    _watch(_writers, fd, wake)
    return ready


def readable(fd: int) -> Future[None]:
    ready: Future[None] = Future()

    def wake() -> None:
        on_readable(fd, None)
        ready.set(None)

    on_readable(fd, wake)
    return ready


def forget(fd: int) -> None:
    """Call before closing a descriptor. Whoever waits to write to it is woken."""
    on_readable(fd, None)
    if fd in _writers:
        _writers[fd]()


def _watch(table: dict[int, Callback], fd: int, callback: Callback | None) -> None:
    known = fd in _readers or fd in _writers
    if callback:
        table[fd] = callback
    elif table.pop(fd, None) is None:
        return
    mask = (select.EPOLLIN if fd in _readers else 0) | (select.EPOLLOUT if fd in _writers else 0)
    if not mask:
        _epoll.unregister(fd)
    elif known:
        _epoll.modify(fd, mask)
    else:
        _epoll.register(fd, mask)


def run() -> None:
    global _turn_began
    while True:
        while _ready:
            _ready.popleft()()
        events = _epoll.poll(max(0.0, _timers[0][0] - time.monotonic()) if _timers else -1, 32)
        _turn_began = time.monotonic()
        for fd, mask in events:
            if mask != select.EPOLLOUT and fd in _readers:
                _readers[fd]()
            if mask != select.EPOLLIN and fd in _writers:
                _writers[fd]()
        while _timers and _timers[0][0] <= _turn_began:
            heappop(_timers)[2]()
