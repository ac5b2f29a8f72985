"""Runs one piece of code in `__main__`."""

from __future__ import annotations

import builtins
import linecache
import os
import sys
import time
from types import CodeType, ModuleType

from ..shared import cpython
from ..shared.cpython import ast, signal
from ..shared.typing_lite import Any, Json
from .display import Display
from .hooks import works_between_cells
from .importing import StandardLibrary
from .own_modules import OwnModules
from .peak_memory import PeakMemory
from .protocol import Protocol
from .streams import StandardStreams
from .surroundings import Surroundings
from .usage import Usage

_COROUTINE = 0x80
_SOURCES_KEPT = 2000


class Cells:
    """What lasts from one cell to the next. Making it replaces `__main__` with an empty module."""

    def __init__(self, stdlib: StandardLibrary, streams: StandardStreams, display: Display) -> None:
        self._stdlib, self._streams, self._display = stdlib, streams, display
        self.own_modules = OwnModules()
        self._memory = PeakMemory()
        module = ModuleType("__main__")
        # The boot script's module is kept, as its globals would be cleared under it.
        sys.modules["_pymcp.boot"], sys.modules["__main__"] = sys.modules["__main__"], module
        self.namespace: dict[str, Any] = module.__dict__
        self.namespace["__builtins__"] = builtins
        # One for all cells, so that tasks and connections last.
        self.event_loop: Any = None
        # How many tasks the cell that is ending has left in it.
        self._waiting_tasks = 0
        self.count = 0
        self.usage = Usage()
        # Why, for each variable that an earlier interpreter had and this one lacks.
        self.missing: dict[str, str] = {}
        # Of the cell that is running.
        self._statements: list[Any] = []
        # `sys.path` and the environment, before any cell.
        self.initial: tuple[list[str], dict[str, str]] = [], {}
        self._interruptible = False
        # When an interrupt last came outside a cell.
        self._missed = 0.0
        signal.signal(signal.SIGINT, self._interrupt)

    def note_initial(self) -> None:
        if not self.initial[0]:
            self.initial = sys.path[:], dict(os.environ)

    def _interrupt(self, *_: object) -> None:
        """An interrupt that comes a moment too early or too late must not hit the worker itself."""
        if self._interruptible:
            raise KeyboardInterrupt
        self._missed = time.monotonic()

    def run(self, request: Json, stdin: int | None, protocol: Protocol) -> tuple[Json, bool]:
        """The report, and whether this is now a child that the code forked and did not end."""
        self._display.protocol = protocol
        report: Json = {}
        streams = sys.stdout, sys.stderr
        edited = self.own_modules.forget_if_edited()
        with Surroundings(request, stdin, self.namespace, self._stdlib):
            began = time.monotonic()
            try:
                try:
                    self._interruptible = True
                    missed, self._missed = self._missed, 0.0
                    if missed > request.get("sent", missed):
                        raise KeyboardInterrupt
                    value = self._evaluate(request)
                    if value is not None and not request["plain"] and not protocol.is_inherited():
                        report = self._display.report(value)
                finally:
                    self._interruptible = False
            except SystemExit as stop:
                report["exit_code"] = _exit_code(stop.code)
            except BaseException as error:
                from . import failures

                # A cell that had redirected them did not get to put them back.
                self._flush()
                sys.stdout = sys.stdout if _reaches_us(sys.stdout) else streams[0]
                sys.stderr = sys.stderr if _reaches_us(sys.stderr) else streams[1]
                to_stderr = request["plain"] or protocol.is_inherited()
                report = failures.report(error, self._stdlib, self.missing, to_stderr=to_stderr)
            seconds = time.monotonic() - began
            forked = "result" not in report and protocol.is_inherited()
            if not forked:
                self._display.end_of_cell()
            self._flush()
        if request["kind"] == "subprocess":
            signal.signal(signal.SIGINT, signal.default_int_handler)
        elif signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            signal.signal(signal.SIGINT, self._interrupt)
        if request["kind"] == "inline":
            self._note_usage(request, is_simple=not edited)
        if edited:
            report["edited"] = edited
        if self._waiting_tasks and request["kind"] == "inline":
            report["waiting_tasks"], self._waiting_tasks = self._waiting_tasks, 0
        report["peak_bytes"] = self._memory.after_cell(seconds)
        return report, forked

    def _note_usage(self, request: Json, *, is_simple: bool) -> None:
        usage, statements, self._statements = self.usage, self._statements, []
        try:
            usage.named.update(dict.fromkeys(request.get("globals", ()), self.count))
            usage.note(statements, self.count, self.namespace)
            for name in self.missing.keys() & self.namespace.keys():
                del self.missing[name]
        except Exception:
            # The cell has patched what this calls.
            usage.words.add("globals")
        if not is_simple or works_between_cells():
            # A thread may work on past the save of this cell.
            usage.last_not_simple = self.count + 1

    def _evaluate(self, request: Json) -> object:
        self.count += 1
        source: str = request["code"]
        name = request.get("script_path") or f"<cell {self.count}>"
        cpython.remember_source(linecache, name, source)
        cpython.forget_source(linecache, f"<cell {self.count - _SOURCES_KEPT}>")
        if "globals" in request:
            self.namespace.update(request["globals"])
        flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        tree: Any = compile(source, name, "exec", flags | ast.PyCF_ONLY_AST, dont_inherit=True)
        self._statements = tree.body[:]
        # As in a notebook, a closing semicolon hides the value.
        has_value = tree.body and isinstance(tree.body[-1], ast.Expr) and not source.rstrip().endswith(";")
        last = tree.body.pop() if has_value else None
        # Both parts are compiled before either runs, so that a syntax error leaves nothing half done.
        statements = compile(tree, name, "exec", flags, dont_inherit=True) if tree.body else None
        expression = compile(ast.Expression(last.value), name, "eval", flags, dont_inherit=True) if last else None
        parts = [part for part in (statements, expression) if part]
        if any(part.co_flags & _COROUTINE for part in parts):
            return self._run_in_loop(self._await(parts))
        if statements:
            eval(statements, self.namespace)
        return eval(expression, self.namespace) if expression else None

    async def _await(self, parts: list[CodeType]) -> object:
        """The loop runs for all parts, so that one which awaits nothing can still make a task."""
        value = None
        for part in parts:
            value = eval(part, self.namespace)
            if part.co_flags & _COROUTINE:
                value = await value
        return value

    def _run_in_loop(self, coroutine: Any) -> object:
        with self._stdlib.only():
            import asyncio
        if self.event_loop is None or self.event_loop.is_closed():
            self.event_loop = asyncio.new_event_loop()
        asyncio.set_event_loop(self.event_loop)
        task = self.event_loop.create_task(coroutine)
        try:
            return self.event_loop.run_until_complete(task)
        finally:
            if not task.done():
                # Interrupted. Left alone, the rest of this cell would run during the next await.
                task.cancel()
                self.event_loop.run_until_complete(asyncio.wait([task], timeout=0.5))
            elif not task.cancelled():
                task.exception()
            self._waiting_tasks = len(asyncio.all_tasks(self.event_loop))

    def _flush(self) -> None:
        for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
            try:
                stream.flush()  # type: ignore[union-attr]
            except Exception:
                continue
        self._streams.end_floods()


def _reaches_us(stream: Any) -> bool:
    try:
        return stream.fileno() in (1, 2)
    except Exception:
        return False


def _exit_code(code: object) -> int:
    if code is None or isinstance(code, int):
        return (code or 0) & 0xFF
    print(code, file=sys.stderr)
    return 1
