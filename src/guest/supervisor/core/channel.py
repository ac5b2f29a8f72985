"""The supervisor's end of the channel to the host."""

from __future__ import annotations

import time

from ...shared.typing_lite import Callable, Json
from . import frames
from .loop import Future, Loop
from .stream import Stream


class Request:
    """One request from the host."""

    __slots__ = ("args", "before_reply", "body", "id", "reply_body")

    def __init__(self, id_: int, args: Json, body: bytes) -> None:
        self.id, self.args, self.body = id_, args, body
        self.reply_body = b""
        # Frames that go out in one write with the reply.
        self.before_reply = b""


class Channel:
    def __init__(self, loop: Loop, incoming: int, outgoing: int, on_request: Callable[[Request], object]) -> None:
        self._loop, self._incoming, self._outgoing, self._on_request = loop, incoming, outgoing, on_request
        self._streams: dict[int, Stream] = {}
        self._last_stream = 0
        self._last_request = 0.0
        # For a last commit, when the host has gone.
        self.before_exit: Callable[[], object] = lambda: None
        loop.on_readable(incoming, self._read)

    def send(self, data: bytes | memoryview) -> None:
        """Takes whole frames."""
        frames.write(self._outgoing, data)

    def stream(self, id_: int) -> Stream:
        """The guest's end of a stream that a request names."""
        stream = self._streams[id_] = Stream(self._loop, id_, self.send, lambda: self._streams.pop(id_, None))
        return stream

    def open_stream(self, service: str) -> Stream:
        self._last_stream += 2
        self.send(frames.frame(frames.OPEN, self._last_stream, service.encode()))
        return self.stream(self._last_stream)

    def is_busy(self) -> bool:
        """Whether a request has only just come."""
        return time.monotonic() - self._last_request < 0.03

    def pause_reading(self, until: Future[None]) -> None:
        self._loop.on_readable(self._incoming, None)
        until.then(lambda: self._loop.on_readable(self._incoming, self._read))

    def _read(self) -> None:
        for kind, id_, payload in frames.read(self._incoming, self.before_exit):
            if kind == frames.REQUEST:
                self._last_request = time.monotonic()
                self._on_request(Request(id_, *frames.parse_message(payload)))
            elif id_ in self._streams:
                self._streams[id_].receive(kind, payload)
