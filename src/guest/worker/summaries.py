"""A few words about a variable."""

from __future__ import annotations

from types import ModuleType

from ..shared.typing_lite import Any, Json


def describe(name: str, value: Any) -> Json:
    """Never calls a repr that could be slow or have effects."""
    kind = type(value)
    if kind in (bool, float, complex, type(None)) or (kind is int and value.bit_length() < 200):
        summary = repr(value)
    elif kind in (str, bytes):
        summary = repr(value[:60]) + (f" … length {len(value)}" if len(value) > 60 else "")
    elif kind in (list, tuple, dict, set, frozenset):
        summary = f"length {len(value)}"
    elif kind is ModuleType:
        summary = str(vars(value).get("__name__"))
    elif str(kind.__module__).startswith(("numpy", "pandas", "polars", "torch")) and hasattr(kind, "shape"):
        summary = f"shape {tuple(value.shape)}"
    else:
        summary = ""
    return {"name": name[:100], "type": kind.__name__[:100], "summary": summary[:200]}


def type_name(value: object) -> str:
    kind = type(value)
    return (kind.__name__ if kind.__module__ in ("builtins", "__main__") else f"{kind.__module__}.{kind.__name__}")[
        :100
    ]
