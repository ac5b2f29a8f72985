"""The record's calls as a reader needs them: with their output, their changes, and whether they were undone."""

from __future__ import annotations

from ...shared import codec
from ...shared.typing_lite import Iterator, Json
from ..core.errors import Refusal
from ..files.entry import FILE, FOLDER, Entry, chunks
from . import changes
from .journal import Journal

# The label of an undo or a rewind. The number of the first call that it takes back follows.
UNDO = "undo to checkpoint "
# How the labels begin of calls that write what the agent has spelt out, and of those that bring files from elsewhere.
_WRITING = ("write_file", "edit_file", "create_directory", "delete_file", UNDO)
_BRINGING = ("upload", "import_files", "run", "the files as they were found")
_COLUMNS = ("rowid", "ref", "number", "time", "kind", "status", "label", "code", "story", "output")
_PAGE = 50
# Of one file, and of all files of a call.
_TEXT_BYTES, _ALL_TEXT_BYTES = 200_000, 2_000_000


class Transcript:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        # An upgrade may have numbered the calls from above 1.
        self.first_call = int(journal.database.facts.get("first_call", 1))
        read = journal.database.read
        found = read("SELECT number, kind, label FROM calls WHERE label LIKE ? ORDER BY since DESC", f"{UNDO}%")
        # The first call that each undo takes back, by the undo's own number, the latest first.
        self.undos: dict[int, int] = {number: int(label[len(UNDO) :]) for number, _, label in found}
        self.rewinds: dict[int, int] = {number: self.undos[number] for number, kind, _ in found if kind}
        self._without_files, self._without_variables = _taken_back(self.undos), _taken_back(self.rewinds)
        self._steps: dict[int, list[int]] = {}
        for call, step in read("SELECT call, id FROM steps"):
            self._steps.setdefault(call, []).append(step)

    def rows(self, condition: str, *values: object) -> list[Json]:
        """Those that meet an SQL condition, which may end in an order and a limit."""
        found = self._journal.database.read(f"SELECT {', '.join(_COLUMNS)} FROM calls WHERE {condition}", *values)
        rows = [self._journal.calls.completed(row[1], dict(zip(_COLUMNS, row, strict=True))) for row in found]
        for row in rows:
            row |= {key: codec.decode(row[key].encode()) if row[key] else {} for key in ("story", "output")}
            made = self.changes_of(row["number"])
            # A fork has no steps of the calls that it took over, so their rows say what they did.
            row["changes"] = changes.summary(made) if made else row["output"].get("changes")
            row["files"] = row["output"].pop("files", None)
            row["undone"] = self._undone(row)
        return rows

    def pages(self) -> Iterator[list[Json]]:
        """All numbered calls, oldest first, with `files` filled in."""
        last = 0
        while rows := self.rows("since > ? AND number NOT NULL ORDER BY since LIMIT ?", last, _PAGE):
            last = rows[-1]["number"]
            yield [{**row, "files": row["files"] or self._files_of(row)} for row in rows]

    def changes_of(self, number: int | None) -> changes.Changes:
        merged: changes.Changes = {}
        for id_ in sorted(self._steps.get(number or 0, ())):
            for step in self._journal.steps("id = ?", id_):
                changes.merge(merged, step.changes)
        return merged

    def is_rewound(self, number: int) -> bool:
        return any(number in taken for taken in self._without_variables)

    def _undone(self, row: Json) -> str | None:
        """`files` if only its files were taken back, and its variables stayed."""
        number = row["number"] or 0
        lost_files = any(number in taken for taken in self._without_files)
        if not row["kind"]:
            return "all" if lost_files else None
        if self.is_rewound(number):
            return "all"
        if not lost_files or not row["changes"]:
            return None
        return "files" if row["kind"] == "inline" else "all"

    def _files_of(self, row: Json) -> Json | None:
        """What a call that is no execution did to the files. `inputs` has the size of each whose text is not given."""
        if row["kind"] or not row["label"].startswith((*_WRITING, *_BRINGING)):
            return None
        files: Json = {"written": {}, "appended": {}, "inputs": {}, "replaced": [], "folders": [], "deleted": []}
        room = _ALL_TEXT_BYTES if row["label"].startswith(_WRITING) else 0
        made = self.changes_of(row["number"])
        parents = {path.rpartition("/")[0] for path in made}
        for path, (before, after) in sorted(made.items()):
            if not after:
                if made.get(path.rpartition("/")[0], (None, True))[1]:
                    files["deleted"].append(path)
            elif after.kind == FOLDER:
                files["folders"] += [] if path in parents or before else [path]
            elif room > 0 and (text := self._text_of(after)) is not None:
                room -= len(text)
                start = self._text_of(before)
                if start and text.startswith(start):
                    files["appended"][path] = text[len(start) :]
                else:
                    files["written"][path] = text
            else:
                files["inputs"][path] = after.size
                files["replaced"] += [path] if before else []
        return files

    def _text_of(self, entry: Entry | None) -> str | None:
        if not entry or entry.kind != FILE or entry.content is None or entry.size > _TEXT_BYTES:
            return None
        try:
            text = b"".join(self._journal.store.read(name) for name, _ in chunks(entry)).decode()
        except (OSError, Refusal, UnicodeDecodeError):
            return None
        return None if "\0" in text else self._journal.calls.masked(text)


def _taken_back(undos: dict[int, int]) -> list[range]:
    """An undo that a later one has taken back has no effect."""
    ranges: list[range] = []
    for number, first in undos.items():
        if not ranges or number < ranges[-1].start:
            ranges.append(range(first, number))
    return ranges
