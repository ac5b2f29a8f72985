"""SQLite connections. A database in memory is saved whole, and one in a file is opened again."""

from __future__ import annotations

import pickle
import sys
from typing import Any

from .reducing import Call, Notes, Reduction, attributes_of, rebuilder, reduces

_PRAGMAS = (
    *("foreign_keys", "recursive_triggers", "query_only", "busy_timeout", "reverse_unordered_selects"),
    *("ignore_check_constraints", "legacy_alter_table", "trusted_schema"),
)
_ATTRIBUTES = ("isolation_level", "row_factory", "text_factory", "autocommit")
# Words of the cells that set what a connection does not tell.
_UNTOLD = (
    *("detect_types=", "uri=", "create_collation", "load_extension"),
    *("set_authorizer", "set_progress_handler", "set_trace_callback"),
)


_MOST_COUNTED = 1_000_000


@reduces("sqlite3.Connection")
def _connection(connection: Any, notes: Notes) -> Reduction:
    sqlite = sys.modules["sqlite3"]
    try:
        cursor = sqlite.Cursor(connection)
        is_changing = connection.in_transaction
    except sqlite.ProgrammingError:
        return closed_sqlite, (type(connection),)
    attributes = {name: getattr(connection, name) for name in _ATTRIBUTES if hasattr(connection, name)}
    # This is the fork's copy.
    connection.text_factory = str
    try:
        files = {name: file for _, name, file in cursor.execute("pragma database_list") if name != "temp"}
        if is_changing and any(files.values()):
            raise pickle.PicklingError("a transaction on its file was open, and is rolled back")
        if not hasattr(connection, "serialize") and not all(files.values()):
            raise pickle.PicklingError("a database in memory needs Python 3.11 or later to be saved")
        sources = {name: file or _image(connection, cursor, name) for name, file in files.items()}
        pragmas = {name: row[0] for name in _PRAGMAS for row in cursor.execute(f"pragma {name}").fetchall()}
        lacks = [f"`{word.rstrip('=')}`" for word in _UNTOLD if word in notes.usage.words]
        lacks += [
            f"the function {name}" for name in sorted(_functions(cursor) - _functions(sqlite.connect(":memory:")))
        ]
        lacks += [f"the temporary {kind} {name}" for kind, name in cursor.execute(_TEMPORARY).fetchall()]
        counters = tuple(cursor.execute("select last_insert_rowid(), total_changes(), changes()").fetchone())
        lacks += ["its count of changes"] if counters[1] > _MOST_COUNTED else []
    finally:
        connection.text_factory = attributes["text_factory"]
    if lacks:
        notes.differs(f"is a new connection, without {', '.join(lacks)}")
    if is_changing:
        notes.differs("has the changes of its open transaction committed")
    any_thread = "check_same_thread=" in notes.usage.words
    return (
        open_sqlite,
        (type(connection), sources, pragmas, any_thread, counters),
        (attributes_of(connection) or None, attributes),
    )


_TEMPORARY = "select type, name from sqlite_temp_master"


def _image(connection: Any, cursor: Any, name: str) -> bytes:
    has_pages = cursor.execute(f"pragma {_quoted(name)}.page_count").fetchone()[0]
    return bytes(connection.serialize(name=name)) if has_pages else b""


def _functions(cursor: Any) -> set[str]:
    return {row[0] for row in cursor.execute("pragma function_list").fetchall() if not row[1]}


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


@rebuilder
def open_sqlite(
    kind: Any,
    sources: dict[str, str | bytes],
    pragmas: dict[str, int],
    any_thread: bool,
    counters: tuple[int, int, int] = (0, 0, 0),
) -> object:
    import os
    import sqlite3

    if gone := [source for source in sources.values() if type(source) is str and not os.path.exists(source)]:
        raise FileNotFoundError(gone[0])
    paths = {name: source if type(source) is str else ":memory:" for name, source in sources.items()}
    connection: Any = sqlite3.Connection.__new__(kind)
    sqlite3.Connection.__init__(connection, paths.pop("main"), check_same_thread=not any_thread)
    cursor = sqlite3.Cursor(connection)
    _count_up(cursor, *counters)
    for name, path in paths.items():
        cursor.execute(f"attach ? as {_quoted(name)}", [path])
    for name, image in sources.items():
        if image and type(image) is bytes and name == "main":
            # A database that is deserialized in place could not grow past 1 GB.
            copy: Any = sqlite3.connect(":memory:")
            copy.deserialize(image)
            copy.backup(connection)
            copy.close()
        elif image and type(image) is bytes:
            connection.deserialize(image, name=name)
    for name, value in pragmas.items():
        cursor.execute(f"pragma {name} = {int(value)}")
    return connection


def _count_up(cursor: Any, last_rowid: int, total: int, latest: int) -> None:
    """Nothing sets these but changes, so one row of a scratch database is written that often."""
    writes = (
        f"with recursive n as (select 1 union all select 1 from n limit {count}) "
        f"replace into scratch.t(rowid) select {last_rowid} from n;"
        for count in ((total - latest, latest) if total <= _MOST_COUNTED else (1,))
    )
    if total:
        cursor.executescript(
            f"attach ':memory:' as scratch; create table scratch.t(n); {''.join(writes)} detach scratch"
        )


@rebuilder
def closed_sqlite(kind: Any) -> object:
    connection: Any = open_sqlite(kind, {"main": b""}, {}, any_thread=False)
    connection.close()
    return connection


@reduces("sqlite3.Cursor")
def _cursor(cursor: Any, notes: Notes) -> Reduction:
    if cursor.description or cursor.lastrowid or cursor.rowcount > 0:
        notes.differs("has a new cursor, without the rows and counts of its last statement")
    attributes = {"arraysize": cursor.arraysize, "row_factory": cursor.row_factory}
    try:
        sys.modules["sqlite3"].Cursor(cursor.connection).close()
    except sys.modules["sqlite3"].ProgrammingError:
        return closed_cursor, ()
    return type(cursor), (cursor.connection,), (None, attributes)


@rebuilder
def closed_cursor() -> object:
    import sqlite3

    cursor = sqlite3.connect(":memory:").cursor()
    cursor.connection.close()
    return cursor


@reduces("sqlite3.Row")
def _row(row: Any, _: Notes) -> Reduction:
    return type(row), (Call(cursor_with_columns, tuple(row.keys())), tuple(row))


@rebuilder
def cursor_with_columns(names: tuple[str, ...]) -> object:
    import sqlite3

    if names not in _CURSORS:
        connection = sqlite3.connect(":memory:")
        _CURSORS[names] = connection.execute(f"select {', '.join(f'0 as {_quoted(name)}' for name in names)}")
        connection.close()
    return _CURSORS[names]


_CURSORS: dict[tuple[str, ...], object] = {}
