"""Requests to the worker that run no cell."""

from __future__ import annotations

import gc
import os
import site
import sys

from ..shared import cpython
from ..shared.typing_lite import Json
from .cell import Cells
from .importing import StandardLibrary, forget_listings
from .preloading import Preloaded
from .summaries import describe
from .surroundings import working_directory
from .usage import Usage
from .venv import SITE_PACKAGES, Venv

_MAX_VARIABLES = 200


class Introspection:
    """Each method answers the request of its name."""

    def __init__(self, cells: Cells, venv: Venv, stdlib: StandardLibrary) -> None:
        self._cells, self._venv, self._stdlib = cells, venv, stdlib
        self._preloaded = Preloaded()

    def variables(self, _: Json) -> Json:
        names = [name for name in self._cells.namespace if isinstance(name, str) and not name.startswith("__")]
        listed = [describe(name, self._cells.namespace[name]) for name in names[:_MAX_VARIABLES]]
        return {"variables": listed, "count": len(names), "cwd": working_directory()}

    def close_databases(self, request: Json) -> Json:
        """Before an undo. DuckDB, when it closes, deletes its log by name, and that would be the restored one."""
        kind = getattr(sys.modules.get("duckdb"), "DuckDBPyConnection", None)
        # The collector does not list the connections themselves.
        holders = [*gc.get_objects(), self._cells.namespace] if kind else []
        for connection in {id(each): each for each in gc.get_referents(*holders) if type(each) is kind}.values():
            try:
                files = connection.cursor().execute("select path from duckdb_databases()").fetchall()
                if any(path and os.path.realpath(path) in request["paths"] for (path,) in files):
                    connection.close()
            except Exception:
                continue
        return {}

    def adopt(self, request: Json) -> Json:
        """What the process would have had, if it had started after the session's grant."""
        os.environ.update(request["env"])
        sys.path[:0] = request["path"]
        if any(os.path.exists(f"{folder}/sitecustomize.py") for folder in request["path"]):
            # The first cell then imports that in place of the image's.
            sys.modules.pop("sitecustomize", None)
        if self._cells.initial[0]:
            self._cells.initial = sys.path[:], dict(os.environ)
        return {}

    def preload(self, request: Json) -> Json:
        return {"packages": self._preloaded.load(request["modules"], self._stdlib)}

    def after_save(self, request: Json) -> Json:
        """Reaps the fork. It has made each page fault at its next use, so those that every cell needs do so now."""
        all_children = 0x40000000
        try:
            os.waitpid(request["child"], all_children)
        except ChildProcessError:
            pass
        eval("str(0)", {})
        return {}

    def forget_cells(self, _: Json) -> Json:
        self._cells.count, self._cells.usage = 0, Usage()
        return {}

    def packages_changed(self, request: Json) -> Json:
        self._preloaded.hold_on_to(request["modules"])
        forget_listings()
        # An editable install works through a .pth file, which Python reads only at start.
        for name in sorted(os.listdir(SITE_PACKAGES) if self._venv.active and os.path.isdir(SITE_PACKAGES) else []):
            if name in request["modules"] and name.endswith(".pth"):
                with self._stdlib.only():
                    sys.path.append(SITE_PACKAGES)
                    before = set(sys.path)
                    cpython.run_pth_file(site, SITE_PACKAGES, name)
                    added = [entry for entry in sys.path if entry not in before]
                sys.path.extend(entry for entry in added if entry not in sys.path)
        return {"stale": [name for name in request["modules"] if name in sys.modules]}
