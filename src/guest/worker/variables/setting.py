"""What cells have changed of the process itself. It is put back before any variable is."""

from __future__ import annotations

import os
import sys
import time

from ...shared import cpython
from ...shared.layout import HOME
from ...shared.typing_lite import Json
from ..cell import Cells
from ..surroundings import working_directory


def describe(cells: Cells) -> Json:
    first_path, first_environment = cells.initial
    environment = dict(os.environ)
    os.umask(umask := os.umask(0o022))
    return {
        "cwd": working_directory(),
        "path": [entry for entry in sys.path if type(entry) is str],
        "first_path": first_path,
        "environment": {
            name: environment.get(name)
            for name in sorted({*environment, *first_environment})
            if environment.get(name) != first_environment.get(name)
        },
        "umask": umask,
        "zone": [*time.tzname, time.timezone],
        "locale": cpython.set_locale(None),
        "recursion_limit": sys.getrecursionlimit(),
        "cells": cells.count,
        "imported": cells.usage.imported,
        "submodules": sorted(name for name in cells.usage.modules if name in sys.modules and name != "__main__"),
        "missing": cells.missing,
        "temporary": sorted(path for name in os.listdir("/tmp") if (path := f"/tmp/{name}") != HOME)[:20],
    }


def apply(saved: Json, cells: Cells) -> list[str]:
    """Returns what differs. The entries that the image and the session's packages give may have changed since."""
    own = [entry for entry in saved["path"] if entry in sys.path or entry not in saved["first_path"]]
    sys.path[:] = own + [entry for entry in sys.path if entry not in own and entry not in saved["first_path"]]
    for name, value in saved["environment"].items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    cells.count, cells.usage.imported = saved["cells"], saved["imported"]
    cells.usage.modules.update(saved["submodules"])
    cells.missing.update(saved.get("missing", {}))
    differences = []
    try:
        os.chdir(saved["cwd"])
    except OSError:
        differences.append(f"the working folder {saved['cwd']} is gone")
    if gone := [path for path in saved.get("temporary", ()) if not os.path.lexists(path)]:
        differences.append(f"the files in /tmp are gone, such as {gone[0]}")
    if "umask" in saved:
        os.umask(saved["umask"])
        sys.setrecursionlimit(saved["recursion_limit"])
        if saved["zone"] != [*time.tzname, time.timezone]:
            time.tzset()
        if saved["zone"] != [*time.tzname, time.timezone]:
            differences.append(f"the time zone is no longer {saved['zone'][0]}")
        if cpython.set_locale(saved["locale"]) is None:
            differences.append(f"the locale is no longer {saved['locale']}")
    return differences
