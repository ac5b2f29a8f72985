"""The value of a cell: as text, and as JSON where it has a small form of that."""

from __future__ import annotations

import sys

from ..shared.typing_lite import Any, Json
from .protocol import Protocol

# The host shows this much of a value, and a longer one goes to a file.
_SHOWN = 4000
_MAX_SPILLED = 64 << 20
_PIECE = 256 << 10
_MAX_JSON_SIZE = 6000
_MAX_JSON_DEPTH = 20
_EXACT_INTEGERS = 2**53
_TABLE_ROWS, _TABLE_COLUMNS, _TABLE_CELL = 20, 20, 50


def report(value: object, stand_in: str | None, protocol: Protocol) -> Json:
    shown = text(value) if stand_in is None else stand_in
    result: Json = {"result": clipped(shown, _SHOWN)}
    if result["result"] is not shown:
        result["cut"] = True
        for start in range(0, min(len(shown), _MAX_SPILLED), _PIECE):
            protocol.send({"value": shown[start : start + _PIECE]})
    try:
        result["json"] = _Converter().convert(value, 0)
    except Exception:
        return result
    return result


def clipped(whole: str, most: int) -> str:
    """At most about `most` bytes: the head, the tail and how much lies between."""
    if len(whole) <= most and len(whole.encode(errors="replace")) <= most:
        return whole
    head = whole[:most].encode(errors="replace")[: most // 2].decode(errors="ignore")
    tail = whole[-most:].encode(errors="replace")[-most // 2 :].decode(errors="ignore")
    return f"{head}\n[… {len(whole) - len(head) - len(tail)} characters cut …]\n{tail}"


def is_a(value: object, module: str, name: str) -> bool:
    """Imports nothing: a value cannot be of a class whose module is not loaded."""
    kind = getattr(sys.modules.get(module), name, None)
    return isinstance(kind, type) and isinstance(value, kind)


def text(value: Any) -> str:
    if is_a(value, "IPython.core.display", "Pretty"):
        return str(value.data)
    return _table(value) if is_a(value, "pandas", "DataFrame") else repr(value)


def _table(frame: Any) -> str:
    """pandas' own text, with the padding that aligns columns taken out: a model pays for every space."""
    rows, columns = frame.shape
    if not rows or not columns:
        return repr(frame)
    row_ids, column_ids = _ends(rows, _TABLE_ROWS), _ends(columns, _TABLE_COLUMNS)
    part = frame.iloc[row_ids, column_ids]
    index_name = ", ".join(str(name) for name in frame.index.names if name is not None)
    lines = [[index_name, *map(_cell, part.columns)]]
    lines += [[_cell(item) for item in row] for row in part.itertuples(name=None)]
    if columns > _TABLE_COLUMNS:
        for line in lines:
            line.insert(1 + _TABLE_COLUMNS // 2, "…")
    if rows > _TABLE_ROWS:
        lines.insert(1 + _TABLE_ROWS // 2, ["…"] * len(lines[0]))
    lines.insert(1, ["-"] * len(lines[0]))
    return "\n".join([*(f"|{'|'.join(line)}|" for line in lines), f"[{rows} rows x {columns} columns]"])


def _ends(count: int, most: int) -> list[int]:
    return list(range(count)) if count <= most else [*range(most // 2), *range(count - most // 2, count)]


def _cell(item: object) -> str:
    shown = repr(float(f"{item:.12g}")) if isinstance(item, float) else str(item)
    shown = shown.replace("|", "\\|").replace("\r", "\\r").replace("\n", "\\n")
    return shown if len(shown) <= _TABLE_CELL else f"{shown[: _TABLE_CELL - 1]}…"


class _Converter:
    """Raises ValueError where there is no exact, small JSON form."""

    def __init__(self) -> None:
        self._room = _MAX_JSON_SIZE

    def _spend(self, size: int) -> None:
        self._room -= size
        if self._room < 0:
            raise ValueError("too large")

    def convert(self, value: Any, depth: int) -> Any:
        if depth > _MAX_JSON_DEPTH:
            raise ValueError("too deep")
        if isinstance(value, str):
            self._spend(len(value) + 3)
            return str.__str__(value).encode(errors="replace").decode()
        if value is None or isinstance(value, (bool, int, float)):
            # This also rules out nan and the infinities.
            if value and not abs(value) <= (_EXACT_INTEGERS if isinstance(value, int) else sys.float_info.max):
                raise ValueError("not exact in JSON")
            self._spend(len(repr(value)) + 1)
            return value
        self._spend(2)
        if isinstance(value, (list, tuple)):
            return [self.convert(item, depth + 1) for item in value]
        if isinstance(value, dict):
            converted = {self._key(key): self.convert(item, depth + 1) for key, item in value.items()}
            if len(converted) < len(value):
                raise ValueError("keys collide")
            return converted
        return self.convert(self._plain(value), depth + 1)

    def _key(self, key: object) -> str:
        plain = self.convert(key, _MAX_JSON_DEPTH - 2)
        if isinstance(plain, (list, dict)):
            raise ValueError("not a key")
        return str(plain)

    def _plain(self, value: Any) -> Any:
        if isinstance(value, (set, frozenset)) and len(value) <= self._room:
            return sorted(value)
        if (is_a(value, "numpy", "ndarray") or is_a(value, "numpy", "generic")) and value.size <= self._room:
            return value.astype(str).tolist() if value.dtype.kind in "Mm" else value.tolist()
        if is_a(value, "pydantic.main", "BaseModel"):
            return value.model_dump(mode="json") if hasattr(value, "model_dump") else value.dict()
        if hasattr(type(value), "__dataclass_fields__"):
            return {field.name: getattr(value, field.name) for field in sys.modules["dataclasses"].fields(value)}
        if is_a(value, "datetime", "date") or is_a(value, "datetime", "time"):
            return value.isoformat()
        if is_a(value, "enum", "Enum"):
            return value.value
        if is_a(value, "decimal", "Decimal") or is_a(value, "uuid", "UUID") or is_a(value, "pathlib", "PurePath"):
            return str(value)
        raise ValueError("no JSON form")
