"""Opens a session's record, whatever has become of it. The workspace is the truth, and damage deletes nothing."""

from __future__ import annotations

import os

from ...shared import codec
from ...shared.layout import MB
from ...shared.typing_lite import Callable, Json
from ..core import pipes
from ..core.errors import Refusal
from ..core.hashing import digest
from ..files.entry import FILE, chunks
from .changes import Changes
from .journal import Journal

# A smaller database is checked whole at each start. A larger one is after a crash, and otherwise as it is read.
_CHECKED_BYTES = MB
# Of the copy of the present files, the newest are hashed at each start, and the sizes of more are compared.
_HASHED_BYTES, _HASHED_CHUNKS, _COMPARED_CHUNKS = 8 * MB, 100, 1000
# What the host's kernel may not have written yet.
_RECENT_SECS = 60
# The end of the record is noted outside it too, since SQLite takes a damaged log for one that ends earlier.
_MARKED = ("number", "step", "states")

NO_WAY_BACK = (
    "The session's history was lost, as by a power cut. The files are as they were found, and undo starts from here."
)


class Opening:
    def __init__(self, journal: Journal, notify: Callable[[str], None]) -> None:
        self._journal, self._database, self._notify = journal, journal.database, notify
        # Whether the last sandbox ended without warning.
        self._was_cut = _size(f"{self._database.path}-wal") > 0
        # Whether something may be damaged; whether the known state is; whether there was no record at all.
        self.is_suspect = self.is_rebuilt = self.is_blank = False
        self._mark: int | None = None
        self._database.after_commit = self._write_mark
        self._open()

    def _open(self) -> None:
        database, mark = self._database, self._read_mark()
        is_sound = not os.path.exists(database.path) or self._load() or self._load()
        if is_sound and "ready" not in database.facts and not mark and os.path.exists(f"{database.folder}/journal"):
            from .migration import migrate

            self.is_suspect, self.is_rebuilt = True, not migrate(self._journal, self._notify)
            database.note("ready", True)
        elif not is_sound or any(mark.get(name, 0) > database.facts.get(name, 0) for name in ("number", "step")):
            self._rebuild(mark, is_sound=is_sound)
        elif "ready" not in database.facts and (
            os.path.exists(database.path) or os.path.exists(f"{database.folder}/chunks")
        ):
            self._rebuild(mark, is_sound=True)
        if "ready" not in database.facts:
            # With its first commit, so that a session that does nothing needs no database.
            database.note("ready", True, within=float("inf"))
            self.is_blank = True
        if os.path.exists(f"{database.folder}/journal") and not self.is_rebuilt:
            from .migration import remove_earlier_files

            remove_earlier_files(database)
        database.on_damage = self._repair

    def suspect_paths(self) -> set[str]:
        """Those to read again: their kept copy is damaged, or a power cut may have spoilt them unseen."""
        files = sorted((entry.modified_ns, path) for path, entry in self._journal.state.items() if entry.kind == FILE)
        cut = os.fstat(self._mark).st_mtime if self._mark is not None else 0
        recent = {path for time, path in files if self._was_cut and time / 1e9 > cut - _RECENT_SECS}
        damaged, room = set(), _HASHED_BYTES
        kept = ((path, *chunk) for _, path in reversed(files) for chunk in chunks(self._journal.state[path]))
        for count, (path, name, size) in enumerate(kept):
            room -= size
            thorough = room >= 0 and count < _HASHED_CHUNKS
            if (
                count < _COMPARED_CHUNKS
                and (thorough or size == MB)
                and not self._journal.store.has(name, size, thorough=thorough)
            ):
                damaged.add(path)
        return {path for _, path in files} if damaged or self.is_suspect else recent

    def _load(self) -> bool:
        """Says whether all was read."""
        database = self._database
        try:
            is_checked = self._was_cut or _size(database.path) <= _CHECKED_BYTES
            if is_checked and database.value("PRAGMA quick_check(1)") != "ok":
                return False
            database.facts = {
                name: codec.decode(value.encode()) for name, value in database.read("SELECT * FROM facts")
            }
            self._journal.load()
        except Refusal as refusal:
            if refusal.code == "unknown_format":
                raise
            return False
        except (OSError, ValueError, TypeError, AttributeError):
            return False
        return True

    def _rebuild(self, mark: Json, *, is_sound: bool) -> None:
        from ..record import salvage

        database, journal = self._database, self._journal
        if not is_sound:
            salvage.set_aside(database)
        if not is_sound or "ready" not in database.facts:
            database.facts = {}
            salvage.salvage(database)
        had = dict(database.facts)
        journal.load()
        highest = {"number": "SELECT max(since) FROM calls", "step": "SELECT max(id) FROM steps"}
        for name, query in highest.items():
            database.note(name, max(mark.get(name, 0), had.get(name, 0), database.value(query) or 0))
        if "states" in mark and (mark.get("number", 0) > had.get("number", 0) or "states" not in had):
            database.note("states", mark["states"])
        self.is_suspect = True
        self.is_rebuilt = database.facts["step"] != had.get("step", 0) or len(journal.state) != had.get("files", 0)
        if self.is_rebuilt:
            database.note("intents", [])
        if (self.is_rebuilt or not is_sound) and mark.get("imports") and "baselines" not in had:
            self._notify("The record of imports was lost. Import again before you apply changes.")
        self._mend(say=not self.is_rebuilt and (bool(mark) or not is_sound))

    def _repair(self) -> None:
        """For damage that shows later. What is in memory is right."""
        from ..record import salvage

        self._database.on_damage = lambda: None
        try:
            salvage.set_aside(self._database)
            salvage.salvage(self._database)
            self._mend(say=True)
        finally:
            self._database.on_damage = self._repair

    def _mend(self, *, say: bool) -> None:
        """Undo needs every step from its checkpoint on, so it reaches back only as far as none is missing."""
        database, journal = self._database, self._journal
        wanted, reach, back = database.facts.get("step", 0), journal.calls.last_number, ""
        for number, since in database.read("SELECT id, since FROM steps ORDER BY id DESC"):
            if number != wanted:
                break
            wanted, reach = wanted - 1, since
        if wanted > database.facts.get("dropped", 0):
            journal.forget_steps(reach + 1)
            back = f" Undo cannot go back before checkpoint {reach + 1}."
        journal.derive_tables()
        if say:
            self._notify(
                "The session's record was damaged, and is repaired. "
                f"The files are as they were, but some calls may be missing from its lists.{back}"
            )

    def _read_mark(self) -> Json:
        try:
            self._mark = os.open(f"{self._database.folder}/mark", os.O_RDWR)
            return dict(codec.decode(os.pread(self._mark, MB, 0)))
        except (OSError, ValueError, TypeError):
            return {}

    def _write_mark(self) -> None:
        """It is not synced, and so may be behind, but never ahead."""
        facts = self._database.facts
        mark: Json = {name: facts[name] for name in _MARKED if name in facts} | {"imports": "baselines" in facts}
        if "states" in mark:
            mark["states"] = mark["states"][-1:]
        try:
            if self._mark is None:
                self._mark = os.open(f"{self._database.folder}/mark", os.O_RDWR | os.O_CREAT, 0o600)
            os.lseek(self._mark, 0, os.SEEK_SET)
            pipes.write_file(self._mark, codec.encode(mark).ljust(2048))
        except OSError:
            # The record is whole without it.
            pass


def spoilt(changes: Changes) -> Changes:
    """The changes that look like a power cut's: a file is as old as it was but differs, or is empty."""
    return {
        path: (before, after)
        for path, (before, after) in changes.items()
        if before and after and before.kind == after.kind == FILE and before.content and before.content != after.content
        if after.size == 0
        or after.modified_ns <= before.modified_ns
        or _has_only_zeros(after.content or "", after.size)
    }


def _has_only_zeros(content: str, size: int) -> bool:
    """At its end."""
    return content.endswith(digest(bytes(size % MB or MB)))


def _size(path: str) -> int:
    return os.stat(path).st_size if os.path.exists(path) else 0
