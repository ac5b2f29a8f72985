"""Which execution has started the code that is running, so that `mcp_tools` lends no later one's `confirm` to it."""

from __future__ import annotations

import functools
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar

from ..shared.typing_lite import Any, Callable

# An asyncio task keeps the value that it was made with.
execution: ContextVar[str | None] = ContextVar("execution", default=None)
_start, _submit = threading.Thread.start, ThreadPoolExecutor.submit


def _current() -> str | None:
    return execution.get() or getattr(threading.current_thread(), "_pymcp_execution", None)


@functools.wraps(_start)
def _start_thread(self: Any) -> None:
    self._pymcp_execution = _current()
    _start(self)


def _submit_task(self: Any, work: Callable[..., Any], /, *args: Any, **named: Any) -> Any:
    """A pool's threads serve many executions."""
    submitter = _current() or "none"

    def run() -> Any:
        token = execution.set(submitter)
        try:
            return work(*args, **named)
        finally:
            execution.reset(token)

    return _submit(self, run)


threading.Thread.start = _start_thread  # type: ignore[method-assign]
ThreadPoolExecutor.submit = _submit_task  # type: ignore[method-assign]
vars(sys)["_pymcp_execution"] = _current
