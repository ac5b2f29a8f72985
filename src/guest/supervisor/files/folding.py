"""Folders that tools fill and people do not read. Results show each as one entry."""

from __future__ import annotations

import os

from ...shared.layout import WORKSPACE
from ...shared.typing_lite import Iterable

# src/shares/generated.ts has the same.
NAMES = {".git", ".venv", ".tox", ".nox", "node_modules", "__pycache__", ".ipynb_checkpoints"}
NAMES |= {".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis"}
ENDING = ".egg-info"
_MARK = "pyvenv.cfg"


def is_folded(folder: str) -> bool:
    """By its whole path. A virtual environment can have any name."""
    return folder.rpartition("/")[2] in NAMES or folder.endswith(ENDING) or os.path.lexists(f"{folder}/{_MARK}")


class Folding:
    def __init__(self, elsewhere: Iterable[str]) -> None:
        """`elsewhere` has paths that the real workspace may lack: deleted ones, and those of a dry run."""
        self._marked = {path.rpartition("/")[0] for path in elsewhere if path.endswith(f"/{_MARK}")}
        self._outermost: dict[str, str] = {"": ""}

    def folded(self, path: str) -> str:
        """The path, or the outermost such folder around it, with a closing slash."""
        return self._around(path.rpartition("/")[0]) or path

    def _around(self, folder: str) -> str:
        if folder not in self._outermost:
            outer = self._around(folder.rpartition("/")[0])
            folds = not outer and (folder in self._marked or is_folded(f"{WORKSPACE}/{folder}"))
            self._outermost[folder] = f"{folder}/" if folds else outer
        return self._outermost[folder]
