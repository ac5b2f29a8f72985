"""Takes back changes that nobody asked for. Both steps stay in the history, and a plain undo passes over them."""

from __future__ import annotations

from ..files.guard import PathGuard
from . import changes
from .changes import Changes
from .recorder import Recorder
from .restore import Restorer


async def put_back(recorder: Recorder, guard: PathGuard, made: Changes, cause: str) -> tuple[list[str], list[str]]:
    """Returns the paths that were put back, and those that could not be. The caller holds the recorder's lock."""
    # A file tool may since have written the same path.
    found = {path: sides for path, sides in made.items() if recorder.journal.state.get(path) == sides[1]}
    if not found:
        return [], []
    lost = changes.unkept(found, 0)
    wanted = {path: before for path, (before, _) in found.items() if path not in lost}
    lost += await Restorer(recorder.loop, guard, recorder.scanner.root, recorder.journal.store).restore(wanted, {})
    await recorder.settle(f"put back after {cause}", passive=True, everything=True)
    return sorted(found.keys() - lost), lost
