"""Runs one piece of code in `__main__`."""

from __future__ import annotations

import _ast
import builtins
import linecache
import resource
import sys
import time
from types import CodeType, ModuleType

from ..shared.typing_lite import Any, Json, signal
from . import adapt, own_modules, values
from . import streams as flood
from .protocol import Wire
from .surroundings import Surroundings

_COROUTINE = 0x80
_SOURCES_KEPT = 2000
# A cell that is over sooner cannot have touched a megabyte, and measuring would take as long as it did.
_BRIEF_SECS = 0.0005

namespace: dict[str, Any] = {}
wire: Wire
# Lasts from cell to cell, so that tasks and connections do.
event_loop: Any = None
count = 0
_interruptible = False
# When an interrupt last came outside a cell.
_missed = 0.0
_high_water = 0
_size = 0


def prepare() -> None:
    global namespace, _high_water
    # So far the mark is the supervisor's, whose fork this process began as.
    _high_water = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss << 10
    module = ModuleType("__main__")
    # The boot script's module is kept, as its globals would be cleared under it.
    sys.modules["_pymcp.boot"], sys.modules["__main__"] = sys.modules["__main__"], module
    namespace = module.__dict__
    namespace["__builtins__"] = builtins
    signal.signal(signal.SIGINT, _interrupt)


def _interrupt(*_: object) -> None:
    """An interrupt that comes a moment too early or too late must not hit the worker itself."""
    global _missed
    if _interruptible:
        raise KeyboardInterrupt
    _missed = time.monotonic()


def run(request: Json, stdin: int | None, to: Wire) -> tuple[Json, bool]:
    """The report, and whether this is now a child that the code forked and did not end."""
    global wire, _interruptible, _missed
    wire = to
    report: Json = {}
    streams = sys.stdout, sys.stderr
    edited = own_modules.forget_if_edited()
    with Surroundings(request, stdin, namespace):
        began = time.monotonic()
        try:
            try:
                _interruptible = True
                missed, _missed = _missed, 0.0
                if missed > request.get("sent", missed):
                    raise KeyboardInterrupt
                value = _evaluate(request)
                if value is not None and not request["plain"] and not wire.is_inherited():
                    report = values.report(value, wire)
            finally:
                _interruptible = False
        except SystemExit as stop:
            report["exit_code"] = _exit_code(stop.code)
        except BaseException as error:
            from . import failures

            # A cell that had redirected them did not get to put them back.
            flush()
            sys.stdout = sys.stdout if _reaches_us(sys.stdout) else streams[0]
            sys.stderr = sys.stderr if _reaches_us(sys.stderr) else streams[1]
            report = failures.report(error, to_stderr=request["plain"] or wire.is_inherited())
        seconds = time.monotonic() - began
        forked = "result" not in report and wire.is_inherited()
        if "_pymcp.worker.pictures" in sys.modules and not forked:
            sys.modules["_pymcp.worker.pictures"].end_of_cell()
        flush()
    if request["kind"] == "subprocess":
        signal.signal(signal.SIGINT, signal.default_int_handler)
    elif signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, _interrupt)
    if edited:
        report["edited"] = edited
    report["peak_bytes"] = _peak_memory(seconds)
    return report, forked


def _evaluate(request: Json) -> object:
    global count
    count += 1
    source: str = request["code"]
    name = request.get("script_path") or f"<cell {count}>"
    linecache.cache[name] = (len(source), None, [f"{line}\n" for line in source.split("\n")], name)
    linecache.cache.pop(f"<cell {count - _SOURCES_KEPT}>", None)
    if "globals" in request:
        namespace.update(request["globals"])
    flags = _ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    tree: Any = compile(source, name, "exec", flags | _ast.PyCF_ONLY_AST, dont_inherit=True)
    # As in a notebook, a closing semicolon hides the value.
    has_value = tree.body and isinstance(tree.body[-1], _ast.Expr) and not source.rstrip().endswith(";")
    last = tree.body.pop() if has_value else None
    # Both parts are compiled before either runs, so that a syntax error leaves nothing half done.
    statements = compile(tree, name, "exec", flags, dont_inherit=True) if tree.body else None
    expression = compile(_ast.Expression(last.value), name, "eval", flags, dont_inherit=True) if last else None
    if statements:
        _execute(statements)
    return _execute(expression) if expression else None


def _execute(code: CodeType) -> object:
    global event_loop
    result = eval(code, namespace)
    if not code.co_flags & _COROUTINE:
        return result
    with adapt.standard_library():
        import asyncio
    if event_loop is None or event_loop.is_closed():
        event_loop = asyncio.new_event_loop()
    asyncio.set_event_loop(event_loop)
    task = event_loop.create_task(result)
    try:
        return event_loop.run_until_complete(task)
    finally:
        if not task.done():
            # Interrupted. Left alone, the rest of this cell would run during the next await.
            task.cancel()
            event_loop.run_until_complete(asyncio.wait([task], timeout=0.5))
        elif not task.cancelled():
            task.exception()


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


def flush() -> None:
    for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
        try:
            stream.flush()  # type: ignore[union-attr]
        except Exception:
            continue
    flood.end()


def _peak_memory(seconds: float) -> int:
    """The process's high-water mark if this cell raised it, and otherwise its size now."""
    global _high_water, _size
    if _size and seconds < _BRIEF_SECS:
        return _size
    mark = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss << 10
    try:
        with open("/proc/self/statm", "rb", buffering=0) as file:
            _size = int(file.read(100).split()[1]) * resource.getpagesize()
    except OSError:
        _size = mark
    raised, _high_water = mark > _high_water, mark
    return mark if raised else _size
