"""What a path holds, and how that changed."""

from __future__ import annotations

from ...shared.typing_lite import Json
from ..files.entry import FOLDER, Entry
from ..files.folding import Folding

# For a model, and for a person who asks for the whole.
_LISTED, _ALL = 100, 5000

# By workspace-relative path: before and after. None is absence.
Changes = dict[str, tuple[Entry | None, Entry | None]]


def same(before: Entry | None, after: Entry | None) -> bool:
    """A new time alone is no change, unless the time is all that there is to go by."""
    if before is None or after is None:
        return before is after
    return before[:4] == after[:4] and (before.content is not None or before.modified_ns == after.modified_ns)


def is_newly_kept(before: Entry | None, after: Entry | None) -> bool:
    return before is not None and after is not None and same(before, Entry(*after[:3], None, after.modified_ns))


def merge(into: Changes, later: Changes) -> None:
    for path, (before, after) in later.items():
        first = into[path][0] if path in into else before
        if same(first, after):
            into.pop(path, None)
        else:
            into[path] = (first, after)


def summary(changes: Changes, offset: int = 0, *, whole: bool = False) -> Json:
    """Lists files and links. A folder is listed, with a closing slash, only if nothing below it is."""
    parents = {path.rpartition("/")[0] for path in changes}
    groups: tuple[list[str], list[str], list[str]] = ([], [], [])
    for path, (before, after) in changes.items():
        group = groups[0 if before is None else 2 if after is None else 1]
        if any(entry and entry.kind != FOLDER for entry in (before, after)):
            group.append(path)
        elif path not in parents or group is groups[1]:
            group.append(f"{path}/")
    return listing(*groups, offset=offset, whole=whole)


def listing(
    created: list[str], modified: list[str], deleted: list[str], offset: int = 0, *, whole: bool = False
) -> Json:
    groups = {"created": created, "modified": modified, "deleted": deleted}
    counts = {name: len(paths) for name, paths in groups.items()}
    if whole:
        return {
            **{name: [path[:400] for path in sorted(paths)[:_ALL]] for name, paths in groups.items()},
            "counts": counts,
        }
    folding = Folding(created + deleted)
    listed = {name: sorted(set(map(folding.folded, paths)))[offset:][:_LISTED] for name, paths in groups.items()}
    return {**listed, "counts": counts}


def unkept(changes: Changes, side: int) -> list[str]:
    """The files that are too large to keep, before (0) or after (1) the changes."""
    return sorted(path for path, sides in changes.items() if (entry := sides[side]) and entry.content is None)


def names(paths: list[str]) -> str:
    return ", ".join(path[:200] for path in paths[:10]) + (f" and {len(paths) - 10} more" if len(paths) > 10 else "")
