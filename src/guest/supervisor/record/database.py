"""The database, which is written behind the answers: first the files that its rows name, then the rows, then removals.

A write is only noted, and so cannot fail. It reaches SQLite with the next read or commit, and is given again after an
error, until a commit has held. So a full or failing disk delays the record, and does not put it out of step.
"""

from __future__ import annotations

import errno
import os
import time

from ...shared import codec
from ...shared.cpython import sqlite
from ...shared.typing_lite import Any, Callable, Json, Sequence, TypeVar
from ..core.durable import sync
from ..core.errors import Refusal
from ..core.loop import Loop

T = TypeVar("T")

FORMAT = 1
# `since` is the highest number that had been given out. Going back to a call takes back all from its number on.
TABLES = {
    "facts": "name TEXT UNIQUE, value",
    "calls": "ref TEXT UNIQUE, since, bytes, number, ended, time, kind, status, reached, label, code, story, output",
    "steps": "id INTEGER PRIMARY KEY, since, bytes, call, data",
    "files": "path BLOB UNIQUE, entry",
    "retired": "digest TEXT UNIQUE, since, bytes",
    "packed": "digest TEXT UNIQUE, pack, start, bytes",
}
_INDEXES = ("calls(since, bytes)", "steps(since, bytes, call)", "retired(since, bytes)", "packed(pack, bytes)")
# Calls that come together share a commit. One that changed files waits less.
SOON, IN_TIME = 0.02, 0.15
_LONGEST_COURTESY_SECS = 1.0
_RETRY_SECS = 2.0


class Database:
    def __init__(self, loop: Loop, folder: str, notify: Callable[[str], None]) -> None:
        self._loop, self.folder, self._notify = loop, folder, notify
        self.path = f"{folder}/record"
        # Small values by name, which are all in memory.
        self.facts: Json = {}
        # Files and folders that the next commit's rows name, and the files that they no longer do.
        self.unsynced: dict[str, None] = {}
        self.unwanted: set[str] = set()
        self.before_commit: Callable[[], None] = lambda: None
        self.after_commit: Callable[[], None] = lambda: None
        self.on_damage: Callable[[], None] = lambda: None
        # Whether a call has just come, which syncing would hold up.
        self.is_hurried: Callable[[], bool] = bool
        # While it is being copied.
        self.is_frozen = False
        self._connection: Any = None
        self._writes: list[tuple[str, Sequence[Sequence[object]]]] = []
        self._applied = 0
        self._changed_facts: set[str] = set()
        self._unsynced: set[str] = set()
        self._due = float("inf")
        self._is_committing = self._is_failing = False

    def write(self, statement: str, rows: Sequence[Sequence[object]] = ((),), within: float = IN_TIME) -> None:
        """Giving it twice must do the same as once."""
        if rows:
            self._writes.append((statement, rows))
            self.commit_within(within)

    def note(self, name: str, value: object, within: float = IN_TIME) -> None:
        self.facts[name] = value
        self._changed_facts.add(name)
        self.commit_within(within)

    def read(self, statement: str, *values: object) -> list[Any]:
        """It sees what is not committed yet. Raises OSError, or after a repair a refusal."""

        def fetch() -> list[Any]:
            rows: list[Any] = self._apply().execute(statement, values).fetchall()
            if not all(map(is_whole, rows)):
                raise sqlite.DatabaseError("a value has lost its end")
            return rows

        return self._with_second_try(fetch)

    def value(self, statement: str, *values: object) -> Any:
        return next((row[0] for row in self.read(statement, *values)), None)

    def commit(self) -> None:
        """Returns when all that was written is on the disk."""
        self.before_commit()
        while self.unsynced:
            self._sync_next()
        if self._writes or self._changed_facts:
            self._with_second_try(lambda: self._apply().execute("COMMIT"))
            self._writes, self._applied = [], 0
            self.after_commit()
        self._is_failing = False
        while self.unwanted:
            remove(self.unwanted.pop())

    async def committed(self, *, courteous: bool = False) -> None:
        """As `commit`, but other work continues between two files."""
        await self.files_synced(courteous=courteous)
        if not self.is_frozen:
            self.commit()

    async def files_synced(self, *, courteous: bool = False) -> None:
        self.before_commit()
        until = time.monotonic() + _LONGEST_COURTESY_SECS * courteous
        for _ in range(len(self.unsynced)):
            while time.monotonic() < until and self.is_hurried():
                await self._loop.sleep(0.01)
            if self.unsynced:
                self._sync_next()
            await self._loop.sleep(0)

    def fold_log(self) -> None:
        """Leaves all in the one file, which also shows the next start that this one ended well."""
        self.commit()
        if self._connection:
            self._with_second_try(lambda: self._connect().execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall())

    def commit_if_behind(self) -> None:
        if self._due < float("inf") or self._is_committing:
            self.commit()

    def commit_within(self, seconds: float) -> None:
        if (due := time.monotonic() + seconds) < self._due:
            self._due = due
            self._loop.later(seconds, lambda: due == self._due and self._loop.spawn(self._commit_behind()))

    def start_anew(self, first: list[tuple[str, Sequence[Sequence[object]]]]) -> None:
        """For a new file, once the earlier has been moved away. What was not committed follows the given writes."""
        self._writes[:0] = first
        self._changed_facts.update(self.facts)
        self.unwanted.clear()
        self.commit_within(0)

    def disconnect(self) -> None:
        connection, self._connection, self._applied = self._connection, None, 0
        if connection:
            connection.close()

    async def _commit_behind(self) -> None:
        self._due = float("inf")
        if self._is_committing or self.is_frozen:
            self.commit_within(IN_TIME if self.is_frozen else SOON)
            return
        self._is_committing = True
        try:
            await self.committed(courteous=True)
        except (OSError, Refusal) as error:
            if not self._is_failing and isinstance(error, OSError):
                self._notify(
                    f"The latest history and variables cannot be stored ({error.strerror}). "
                    "Undo still works, but until they are, a stop or a crash loses them."
                )
            self._is_failing = True
            self.commit_within(_RETRY_SECS)
        finally:
            self._is_committing = False

    def _sync_next(self) -> None:
        path = next(iter(self.unsynced))
        has_failed = path in self._unsynced
        self._unsynced.add(path)
        sync(path, anew=has_failed)
        self._unsynced.remove(path)
        del self.unsynced[path]

    def _with_second_try(self, attempt: Callable[[], T]) -> T:
        try:
            return attempt()
        except sqlite.DatabaseError:
            self.disconnect()
        try:
            return attempt()
        except sqlite.OperationalError as error:
            self.disconnect()
            raise OSError(errno.ENOSPC if "full" in str(error) else errno.EIO, str(error)) from None
        except sqlite.DatabaseError:
            self.disconnect()
        self.on_damage()
        raise Refusal("history_damaged", "The session's record was damaged, and has been repaired. Call again.")

    def _apply(self) -> Any:
        if self._changed_facts:
            rows = [(name, text_of(self.facts[name])) for name in self._changed_facts]
            self._writes.append(("INSERT OR REPLACE INTO facts VALUES (?, ?)", rows))
            self._changed_facts.clear()
        connection = self._connect()
        for statement, given in self._writes[self._applied :]:
            if not connection.in_transaction:
                connection.execute("BEGIN")
            connection.executemany(statement, given)
            self._applied += 1
        return connection

    def _connect(self) -> Any:
        if self._connection:
            return self._connection
        if not os.path.exists(self.path):
            make_folder(self.folder)
            sync(os.path.dirname(self.folder))
            # On older runsc, user code can open the supervisor's descriptors as far as the file's own mode allows.
            os.close(os.open(self.path, os.O_WRONLY | os.O_CREAT, 0o600))
        self._connection = connection = connect(self.path)
        version = connection.execute("PRAGMA user_version").fetchone()[0]
        if version > FORMAT:
            self.disconnect()
            raise Refusal("unknown_format", f"The session's record has format {version}; this release reads {FORMAT}.")
        if not version:
            tables = "".join(f"CREATE TABLE {name}({columns});" for name, columns in TABLES.items())
            indexes = "".join(f"CREATE INDEX by_{each.partition('(')[0]} ON {each};" for each in _INDEXES)
            connection.execute("PRAGMA auto_vacuum = FULL")
            # A failed write shows only after its last row.
            connection.execute("PRAGMA journal_mode = WAL").fetchall()
            connection.executescript(f"BEGIN; {tables} {indexes} PRAGMA user_version = {FORMAT}; COMMIT")
        return connection


def connect(path: str) -> Any:
    """Nobody else opens it, so the log needs no shared memory."""
    connection = sqlite.connect(path, isolation_level=None)
    try:
        settings = ("locking_mode = EXCLUSIVE", "synchronous = FULL", "temp_store = MEMORY", "cache_spill = OFF")
        for setting in (*settings, "cell_size_check = ON", "secure_delete = ON", "journal_size_limit = 0"):
            connection.execute(f"PRAGMA {setting}")
    except sqlite.DatabaseError:
        connection.close()
        raise
    # So that damage shows in the value, and is no error of decoding.
    connection.text_factory = lambda data: data.decode(errors="replace")
    return connection


def text_of(value: object) -> str:
    return codec.encode(value).decode()


def is_whole(row: Sequence[object]) -> bool:
    """SQLite does not notice zeros within a long value. No text of ours has one."""
    return not any("\0" in value for value in row if type(value) is str)


def make_folder(path: str) -> None:
    """Its parents are as private as it is."""
    if not os.path.isdir(path):
        make_folder(os.path.dirname(path))
        os.makedirs(path, 0o700, exist_ok=True)


def remove(path: str) -> None:
    try:
        os.unlink(path)
    except FileNotFoundError:
        pass
