"""What cells have changed of the process, beside its variables."""

from __future__ import annotations

import contextlib
import os
import sys

from ...shared.typing_lite import Json
from ..cell import Cells
from ..surroundings import working_directory


def describe(cells: Cells) -> Json:
    first_path, first_environment = cells.initial
    return {
        "cwd": working_directory(),
        "path": [os.fspath(entry) for entry in sys.path if isinstance(entry, (str, os.PathLike))],
        "first_path": first_path,
        "environment": {
            name: os.environ.get(name)
            for name in {*os.environ, *first_environment}
            if os.environ.get(name) != first_environment.get(name)
        },
        "cells": cells.count,
        "imported": cells.imported,
        # `import a.b` binds only `a`.
        "submodules": sorted(name for name in cells.dotted_names if name in sys.modules),
    }


def apply(saved: Json, cells: Cells) -> None:
    """The entries that the image and the session's packages give may have changed since."""
    own = [entry for entry in saved["path"] if entry in sys.path or entry not in saved["first_path"]]
    sys.path[:] = own + [entry for entry in sys.path if entry not in own and entry not in saved["first_path"]]
    for name, value in saved["environment"].items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    with contextlib.suppress(OSError):
        os.chdir(saved["cwd"])
    cells.count, cells.imported = saved["cells"], saved["imported"]
    cells.dotted_names.update(saved["submodules"])
