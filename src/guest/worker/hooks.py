"""The ways in which earlier cells get code of theirs called by the interpreter itself.

None of them may fire between a dry run's request and its view, or after it. Code that rewrites the worker is not
stopped by this; supervisor/execution/dry_run.py checks the workspace for that.
"""

from __future__ import annotations

import builtins
import gc
import os
import sys
import time
from types import FunctionType, MethodType

from ..shared import cpython
from ..shared.cpython import signal, thread
from ..shared.layout import WORKSPACE
from ..shared.typing_lite import Any, Callable

_ABSENT = object()
_USERS_FILES = ("<cell", WORKSPACE, "/mnt/")


class Observers:
    """Trace and profile functions, monitors, audit hooks and the collector. They see cells, and not the worker."""

    def __init__(self) -> None:
        self._muted_thread: int | None = None
        self._resumers: list[Callable[[], object]] = []
        self._monitoring: Any = getattr(sys, "monitoring", None)
        self._add_audit_hook, sys.addaudithook = sys.addaudithook, self._add_mutable_hook

    def _add_mutable_hook(self, hook: Callable[[str, Any], object]) -> None:
        """An audit hook cannot be removed."""
        self._add_audit_hook(lambda *event: thread.get_ident() == self._muted_thread or hook(*event))

    def suspend(self) -> None:
        self._muted_thread = thread.get_ident()
        # Other threads continue between cells, and need the collector.
        if gc.isenabled() and not cpython.thread_count():
            gc.disable()
            self._resumers.append(gc.enable)
        if trace := sys.gettrace():
            sys.settrace(None)
            self._resumers.append(lambda: sys.settrace(trace))
        if profile := sys.getprofile():
            sys.setprofile(None)
            # cProfile's own cannot be set from Python.
            self._resumers.append(getattr(profile, "enable", None) or (lambda: sys.setprofile(profile)))
        for tool in range(6 if self._monitoring else 0):
            if self._monitoring.get_tool(tool):
                self._suspend_monitor(tool, self._monitoring.get_events(tool))

    def _suspend_monitor(self, tool: int, events: int) -> None:
        self._monitoring.set_events(tool, 0)
        self._resumers.append(lambda: self._monitoring.get_tool(tool) and self._monitoring.set_events(tool, events))

    def resume(self) -> None:
        while self._resumers:
            self._resumers.pop()()
        self._muted_thread = None


class ForkHooks:
    """The interpreter's three lists of `os.register_at_fork`. In this block they are empty."""

    def __init__(self) -> None:
        self._lists = cpython.at_fork_lists()

    def __enter__(self) -> None:
        self._saved = [each[:] for each in self._lists]
        for each in self._lists:
            each.clear()

    def __exit__(self, *_: object) -> None:
        for each, saved in zip(self._lists, self._saved, strict=True):
            each[:0] = saved

    def run_for_libraries(self) -> None:
        """In the view. Libraries must learn that their threads are gone; the user's code is to see no fork."""
        # Python reseeds this generator in a fork, and a dry run should draw what the real run would.
        random = sys.modules.get("random")
        draws = random.getstate() if random and hasattr(random, "getstate") else None
        for hook in self._lists[-1][:]:
            try:
                if not getattr(getattr(hook, "__code__", None), "co_filename", "").startswith(_USERS_FILES):
                    hook()
            except Exception:
                continue
        if random and draws:
            random.setstate(draws)


class Quiet:
    """From `begin` to `end`, no finaliser or signal handler runs, and what the worker calls is unpatched."""

    def __init__(self) -> None:
        self._originals = [(vars(module), dict(vars(module))) for module in (builtins, os, os.path)]
        self._importers = sys.meta_path[:], sys.path_hooks[:]

    def begin(self) -> None:
        self._collecting = gc.isenabled()
        gc.disable()
        # Each is a module's names, one of them, and a list of the user's value. That is empty if they deleted it.
        self.patches: list[tuple[dict[str, Any], str, list[object]]] = []
        for names, originals in self._originals:
            for name, original in originals.items():
                if names.get(name, _ABSENT) is not original:
                    self.patches.append((names, name, [names[name]] if name in names else []))
                    names[name] = original
        self._caught: set[int] = set()
        self.handlers = {
            number: signal.signal(number, lambda caught, _: self._caught.add(caught))
            for number in signal.valid_signals()
            if callable(handler := signal.getsignal(number)) and not _is_ours(handler)
        }
        self._users_importers = sys.meta_path, sys.path_hooks
        sys.meta_path, sys.path_hooks = self._importers[0][:], self._importers[1][:]

    def end(self, *, in_view: bool) -> None:
        if self.handlers and not in_view:
            # Paused children announce that they continue, and that is the dry run's doing.
            time.sleep(0.02)
        sys.meta_path, sys.path_hooks = self._users_importers
        for number, handler in self.handlers.items():
            signal.signal(number, handler)
        # Any other signal would have come anyway.
        for caught in () if in_view else self._caught - {signal.SIGCHLD, signal.SIGCONT}:
            signal.raise_signal(caught)
        for names, name, patch in self.patches:
            if patch:
                names[name] = patch[0]
            else:
                names.pop(name, None)
        if self._collecting:
            gc.enable()


def works_between_cells() -> bool:
    """Whether a thread or a timer of this process may run code of the user's."""
    return cpython.thread_count() > 0 or signal.getitimer(signal.ITIMER_REAL)[0] > 0


def _is_ours(handler: object) -> bool:
    function = handler.__func__ if type(handler) is MethodType else handler
    return isinstance(function, FunctionType) and function.__code__.co_filename.startswith("<pymcp>")


class Hooks:
    """Made before any code of the session has run."""

    def __init__(self) -> None:
        self.observers = Observers()
        self.at_fork = ForkHooks()
        self.quiet = Quiet()
