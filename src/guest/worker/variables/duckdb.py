"""DuckDB connections. A database in memory is saved as its statements and Arrow tables, and a file is opened again.

Its own `EXPORT DATABASE` writes files, which the fork may not.
"""

from __future__ import annotations

import pickle
import sys
from typing import Any

from .reducing import Notes, Reduction, rebuilder, reduces

# The connections that were met, by the name of an empty database that each has attached. Its cursors see that too.
_MARKED: dict[str, Any] = {}
_MARK = "pymcp_mark_"
_NAME = """'"' || replace({}, '"', '""') || '"'"""
_PATH = " || '.' || ".join(_NAME.format(part) for part in ("database_name", "schema_name"))
_STATEMENTS = f"""
select database_name, oid, 'create schema ' || {_PATH} from duckdb_schemas() where not internal
union all select database_name, type_oid, 'create type ' || {_PATH} || '.' || {_NAME.format("type_name")}
    || ' as enum ('
    || list_aggregate([('''' || replace(it, '''', '''''') || '''') for it in labels], 'string_agg') || ')'
  from duckdb_types() where not internal and logical_type = 'ENUM'
union all select database_name, sequence_oid, sql from duckdb_sequences()
union all select database_name, table_oid, sql from duckdb_tables()
union all select database_name, view_oid, sql from duckdb_views() where not internal and sql <> ''
union all select database_name, index_oid, sql from duckdb_indexes()
order by 2
"""
_NOT_SAVED = """
select 'the registered view ' || view_name from duckdb_views() where not internal and coalesce(sql, '') = ''
union all select distinct 'the function ' || function_name from duckdb_functions()
  where not internal and list_contains($names, database_name)
union all select 'the type ' || type_name from duckdb_types()
  where not internal and logical_type <> 'ENUM' and list_contains($names, database_name)
union all select 'the variable ' || name from duckdb_variables()
union all select 'the statement ' || name from duckdb_prepared_statements()
"""
_SETTINGS = "select name, value from duckdb_settings() where name not in ('temp_directory', 'schema', 'search_path')"


@reduces("duckdb.DuckDBPyConnection", "_duckdb.DuckDBPyConnection", "duckdb.duckdb.DuckDBPyConnection")
def _connection(connection: Any, notes: Notes) -> Reduction:
    duckdb = sys.modules["duckdb"]
    try:
        cursor = connection.cursor()
    except duckdb.ConnectionException:
        return closed_duckdb, ()
    if (connection.description or [["Count"]])[0][0] not in ("Count", "Success") and connection.fetchone():
        notes.differs("has lost the rows that were not fetched yet")
    listed = cursor.execute(
        "select database_name, path, readonly from duckdb_databases() where not internal"
    ).fetchall()
    databases = {name: (path, readonly) for name, path, readonly in listed if not name.startswith(_MARK)}
    first = next((_MARKED[name] for name, *_ in listed if name in _MARKED), None)
    if first is None and not any(path for path, _ in databases.values()):
        cursor.execute(f"attach ':memory:' as {_MARK}{id(connection)}")
        _MARKED[f"{_MARK}{id(connection)}"] = connection
    parent = None if first is connection else first
    names = ["temp", *(name for name, (path, _) in databases.items() if not path and parent is None)]
    main = cursor.execute("select current_database()").fetchone()[0]
    if lacks := [each for (each,) in connection.execute(_NOT_SAVED, {"names": [*names, "system"]}).fetchall()]:
        notes.differs(f"is a new connection, without {', '.join(lacks)}")
    usual = dict(duckdb.connect().execute(_SETTINGS).fetchall())
    settings = {name: value for name, value in connection.execute(_SETTINGS).fetchall() if value != usual.get(name)}
    settings.pop("access_mode", None)
    in_use = connection.execute("select current_database(), current_schema()").fetchone()
    statements = [(name, sql) for name, _, sql in connection.execute(_STATEMENTS).fetchall() if name in names]
    tables = _tables(connection, names, settings)
    if _is_changing(connection):
        if any(path for path, _ in databases.values()):
            raise pickle.PicklingError("a transaction on its file was open, and is rolled back")
        notes.differs("has the changes of its open transaction committed")
    return open_duckdb, (parent, main, databases, statements, tables, settings, in_use)


def _tables(connection: Any, names: list[str], settings: dict[str, str]) -> list[tuple[str, Any]]:
    query = (
        f"select database_name, {_PATH} || '.' || {_NAME.format('table_name')} from duckdb_tables() order by table_oid"
    )
    paths = [path for name, path in connection.execute(query).fetchall() if name in names]
    connection.execute("set arrow_lossless_conversion = true")
    tables = [(path, connection.sql(f"from {path}").to_arrow_table()) for path in paths]
    connection.execute(f"set arrow_lossless_conversion = {settings.get('arrow_lossless_conversion', 'false')}")
    return tables


def _is_changing(connection: Any) -> bool:
    """Outside a transaction, each statement has one of its own."""
    first, second = (connection.execute("select txid_current()").fetchone() for _ in range(2))
    return bool(first == second)


def _quoted(name: str, mark: str = '"') -> str:
    return mark + name.replace(mark, mark * 2) + mark


@rebuilder
def open_duckdb(
    parent: Any,
    main: str,
    databases: dict[str, tuple[str | None, bool]],
    statements: list[tuple[str, str]],
    tables: list[tuple[str, Any]],
    settings: dict[str, str],
    in_use: tuple[str, str],
) -> object:
    import os

    import duckdb

    if gone := [path for path, _ in databases.values() if path and not os.path.exists(path)]:
        raise FileNotFoundError(gone[0])
    connection = parent.cursor() if parent else duckdb.connect(databases[main][0] or ":memory:", databases[main][1])
    for name, (path, readonly) in databases.items():
        options = " (read_only)" if readonly else ""
        connection.execute(f"attach if not exists {_quoted(path or ':memory:', chr(39))} as {_quoted(name)}{options}")
    # A table that was altered comes after the views that need it, so those get another turn.
    for is_last_turn in (False, False, True):
        statements, turn = [], statements
        for name, statement in turn:
            try:
                connection.execute(f"use {_quoted(main if name == 'temp' else name)}").execute(statement)
            except duckdb.CatalogException:
                if is_last_turn:
                    raise
                statements.append((name, statement))
    for path, table in tables:
        connection.register("pymcp_rows", table).execute(f"insert into {path} from pymcp_rows").unregister("pymcp_rows")
    connection.execute(f"use {'.'.join(map(_quoted, in_use))}")
    for name, value in settings.items():
        connection.execute(f"set {_quoted(name)} = ?", [value])
    return connection


@rebuilder
def closed_duckdb() -> object:
    import duckdb

    (connection := duckdb.connect()).close()
    return connection
