"""The arguments, input, folder and variables of one call. They are taken back when it ends."""

from __future__ import annotations

import os
import sys
import time

from ..shared.layout import WORKSPACE
from ..shared.typing_lite import Any, Json
from .importing import StandardLibrary, forget_listings


class Surroundings:
    def __init__(self, request: Json, stdin: int | None, namespace: dict[str, Any], stdlib: StandardLibrary) -> None:
        self._stdlib = stdlib
        self._request, self._stdin, self._namespace = request, stdin, namespace
        self._folder: str | None = None
        self._env: dict[str, str | None] = {}
        self._path: list[str] = []

    def __enter__(self) -> None:
        request = self._request
        script = request.get("script_path")
        sys.argv = [script or "-c", *request.get("args", ())]
        self._path = [*([os.path.dirname(script)] if script else []), *request.get("path", ())]
        sys.path[:0] = self._path
        if script:
            self._namespace["__file__"] = script
        if request["stale_imports"]:
            _refresh()
        if request["cwd"]:
            self._folder = working_directory()
            os.chdir(request["cwd"])
        for name, value in request.get("env", {}).items():
            self._env[name] = os.environ.get(name)
            os.environ[name] = value
        if "TZ" in self._env:
            time.tzset()
        if "PYMCP_EXECUTION" in self._env:
            with self._stdlib.only():
                from .lineage import execution

            execution.set(os.environ["PYMCP_EXECUTION"])
        if "stdin" in request:
            with self._stdlib.only():
                from ..shared.linux import memory_file

            self._stdin = memory_file(request["stdin"].encode(errors="replace"))
        if self._stdin is not None:
            _replace_stdin(self._stdin)

    def __exit__(self, *_: object) -> None:
        if self._request["kind"] == "subprocess":
            # Threads and atexit handlers are still to run.
            return
        for folder in self._path:
            if folder in sys.path:
                sys.path.remove(folder)
        if "script_path" in self._request:
            self._namespace.pop("__file__", None)
        if self._folder:
            os.chdir(self._folder if os.access(f"{self._folder}/.", os.X_OK) else WORKSPACE)
        for name, value in self._env.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
        if "TZ" in self._env:
            time.tzset()
        if self._stdin is not None or getattr(sys.stdin, "closed", False):
            _replace_stdin(os.open(os.devnull, os.O_RDONLY))


def working_directory() -> str:
    try:
        return os.getcwd()
    except OSError:
        return WORKSPACE


def _refresh() -> None:
    """Files have changed: importers' listings are stale, and the working folder may be gone or made again."""
    forget_listings()
    try:
        os.chdir(os.getcwd())
    except OSError:
        os.chdir(WORKSPACE)


def _replace_stdin(fd: int) -> None:
    """At the descriptor, so that children read it too."""
    if fd != 0:
        os.dup2(fd, 0)
        os.close(fd)
    sys.stdin = sys.__stdin__ = open(0, encoding="utf-8", errors="surrogateescape", closefd=False)  # type: ignore[misc]  # noqa: SIM115
