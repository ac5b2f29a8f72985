"""Copies whatever can be read of a damaged database into a new one. The damaged file stays beside it."""

from __future__ import annotations

import os

from ...shared import codec
from ...shared.cpython import sqlite
from ...shared.typing_lite import Any, Sequence
from ..core.durable import sync
from .database import TABLES, Database, connect, is_whole, remove

# The other tables follow from these and the files.
_WANTED = ("facts", "calls", "steps", "files")
_LONGEST_JUMP = 1 << 24


def set_aside(database: Database) -> None:
    """The log goes first: one without its database would be played into the new."""
    database.disconnect()
    remove(f"{database.path}.damaged-wal")
    for end in ("-wal", ""):
        if os.path.exists(database.path + end):
            os.rename(database.path + end, f"{database.path}.damaged{end}")
    sync(database.folder)


def salvage(database: Database) -> None:
    """Facts that are in memory stand."""
    found: dict[str, list[Any]] = {table: [] for table in _WANTED}
    try:
        damaged = connect(f"{database.path}.damaged") if os.path.exists(f"{database.path}.damaged") else None
    except sqlite.DatabaseError:
        damaged = None
    if damaged:
        found = {table: [row for row in _rows(damaged, table) if _is_sound(table, row)] for table in _WANTED}
        damaged.close()
    database.facts = {name: codec.decode(value.encode()) for name, value in found.pop("facts")} | database.facts
    writes: list[tuple[str, Sequence[Sequence[object]]]] = [
        (f"INSERT OR REPLACE INTO {table} VALUES ({', '.join('?' * len(TABLES[table].split(',')))})", rows)
        for table, rows in found.items()
    ]
    database.start_anew(writes)


def _rows(connection: Any, table: str) -> list[Any]:
    """Past a page that cannot be read, it tries ever further on."""
    rows, last, jump = [], 0, 0
    while jump < _LONGEST_JUMP:
        try:
            found = connection.execute(
                f"SELECT rowid, * FROM {table} WHERE rowid > ? LIMIT 1", [last + jump]
            ).fetchall()
        except sqlite.DatabaseError:
            jump += 1 + jump // 16
            continue
        if not found or found[0][0] <= last:
            break
        last, jump = found[0][0], 0
        rows.append(found[0][1:])
    return rows


def _is_sound(table: str, row: Any) -> bool:
    try:
        for text in row[-2:] if table == "calls" else row[-1:]:
            if text is not None or table != "calls":
                codec.decode(text.encode())
    except (ValueError, AttributeError):
        return False
    return is_whole(row) and bool(row[0]) and (table in ("facts", "files") or type(row[1]) is type(row[2]) is int)
