"""What files held when they came in from the host, so that the session's changes can be told from the host's.

Each line of the file holds from a checkpoint on, so undo takes a baseline back together with its files.
"""

from __future__ import annotations

import os

from ...shared import codec
from ...shared.typing_lite import Json
from ..core import pipes
from ..core.errors import Refusal
from ..files.guard import is_within
from .changes import Entry, entry_of
from .journal import Journal
from .store import chunks

FORMAT = 1


class Baselines:
    def __init__(self, path: str, budget: int) -> None:
        """`budget` bounds the bytes of content that are kept for diffs."""
        self._path, self._budget = path, budget
        self._lines: list[Json] = []
        self.entries: dict[str, Entry] = {}
        # By the path of an import or upload. The host gives an import's its meaning.
        self.origins: dict[str, Json] = {}
        self.pinned: set[str] = set()
        if os.path.exists(path):
            with open(path, "rb") as file:
                header, *self._lines = map(codec.decode, file)
            if header["format"] != FORMAT:
                raise Refusal(
                    "unknown_format", f"Baselines have format {header['format']}; this release reads {FORMAT}."
                )
            self._derive()

    def root_of(self, path: str) -> str | None:
        """The innermost import or upload that has the path. The workspace itself is the empty one."""
        return max((root for root in self.origins if not root or is_within(path, root)), key=len, default=None)

    def update(self, journal: Journal, entries: Json, origins: Json, *, ahead: int = 0) -> None:
        """None takes one away. It holds from the next checkpoint on, or from so many `ahead` of that."""
        if not entries and not origins:
            return
        pinned = set(self.pinned)
        self._lines.append({"since": journal.next_id + ahead, "entries": entries, "origins": origins})
        self._compact(journal)
        journal.store.flush()
        fd = os.open(f"{self._path}.new", os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
        try:
            pipes.write_file(fd, b"".join(codec.encode(line) + b"\n" for line in [{"format": FORMAT}, *self._lines]))
        finally:
            os.close(fd)
        os.rename(f"{self._path}.new", self._path)
        self._derive()
        if not pinned <= self.pinned:
            journal.remove_unneeded()

    def go_back(self, journal: Journal, checkpoint: int) -> None:
        """Call before the undo's own checkpoint is made."""
        then = _joined([line for line in self._lines if line["since"] <= checkpoint])
        later = [line for line in self._lines if line["since"] > checkpoint]
        entries, origins = ({name: then[key].get(name) for line in later for name in line[key]} for key in _KEYS)
        self.update(journal, entries, origins, ahead=1)

    def _compact(self, journal: Journal) -> None:
        """Joins the lines that no undo can part, and forgets the imports of which no undo can bring back a thing."""
        oldest = journal.checkpoints[0].id if journal.checkpoints else journal.next_id
        old = _joined([line for line in self._lines if line["since"] <= oldest])
        for root in [root for root in old["origins"] if root and root not in journal.state]:
            if not any(root in point.changes for point in journal.checkpoints):
                old = {
                    key: {path: each for path, each in old[key].items() if not is_within(path, root)} for key in _KEYS
                }
        self._lines = [{"since": 0, **old}, *(line for line in self._lines if line["since"] > oldest)]

    def _derive(self) -> None:
        now = _joined(self._lines)
        self.entries = {path: entry for path, fields in now["entries"].items() if (entry := entry_of(fields))}
        self.origins = now["origins"]
        self.pinned.clear()
        room = self._budget
        for line in reversed(self._lines):
            for name, size in (chunk for fields in line["entries"].values() for chunk in chunks(entry_of(fields))):
                if name not in self.pinned and (room := room - size) >= 0:
                    self.pinned.add(name)


_KEYS = ("entries", "origins")


def _joined(lines: list[Json]) -> Json:
    merged = {key: {name: value for line in lines for name, value in line[key].items()} for key in _KEYS}
    return {key: {name: value for name, value in merged[key].items() if value is not None} for key in _KEYS}
