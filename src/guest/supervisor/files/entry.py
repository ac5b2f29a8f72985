"""What a path holds: the one form for the history, baselines, forks and backups."""

from __future__ import annotations

import stat

from ...shared.layout import MB
from ...shared.typing_lite import Any, Iterator, NamedTuple

FILE, FOLDER, LINK, PIPE = "f", "d", "l", "p"
KINDS = {stat.S_IFREG: FILE, stat.S_IFDIR: FOLDER, stat.S_IFLNK: LINK, stat.S_IFIFO: PIPE}
_DIGEST = 64


class Entry(NamedTuple):
    kind: str
    mode: int
    size: int
    # A file's chunk digests, joined; a link's target; None for a file that is too large to keep.
    content: str | None
    modified_ns: int


def entry_of(fields: Any) -> Entry | None:
    """From its form in JSON."""
    return Entry(*fields) if fields else None


def chunks(entry: Entry | None) -> Iterator[tuple[str, int]]:
    """The digest and size of each chunk of a kept file."""
    if entry and entry.kind == FILE and entry.content:
        for index in range(len(entry.content) // _DIGEST):
            yield entry.content[index * _DIGEST : (index + 1) * _DIGEST], min(MB, entry.size - index * MB)
