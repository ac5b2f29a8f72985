"""Makes a manifest of what the worker says. Only what the supervisor itself uses or shows is looked at."""

from __future__ import annotations

import binascii

from ...shared import saved
from ...shared.layout import ABI
from ...shared.typing_lite import Any, Callable, Json
from ..core.hashing import digest

FORMAT = 2
# Of an interpreter that has run no code.
EMPTY: Json = {
    **{"format": FORMAT, "abi": ABI, "setting": {"cells": 0}, "sources": {"chunks": [], "data": "e30="}},
    **{"kept": [], "states": [], "lost": [], "differences": [], "is_patched": False},
}
_MOST_CLAUSES = 90


def of_a_fork(result: Json, sizes: dict[str, int]) -> Json:
    """`sizes` has those of all chunks that it may name."""
    for entry in result["kept"]:
        entry.update(_words(entry, "type", "full_type", "summary"), name=str(entry["name"]))
    result["setting"] |= {"cwd": str(result["setting"]["cwd"])[:4096], "cells": int(result["setting"]["cells"])}
    entries = [*result["kept"], *result["states"]]
    parts = [result["sources"], *(part for each in entries for key in ("parts", "alone") for part in each.get(key, ()))]
    lists = [*(part["chunks"] for part in parts), *(each.get("contents", ()) for each in entries)]
    return {
        **result,
        "format": FORMAT,
        "kept": list(result["kept"]),
        "lost": [_words(entry, "name", "type", "why") for entry in result["lost"]],
        "differences": clauses(result["differences"]),
        "is_patched": bool(result["is_patched"]),
        "chunks": {name: sizes[name] for names in lists for name in names},
    }


def basis(manifest: Json) -> Json:
    """What the worker needs to know to tell the changes since."""
    plain = [entry["name"] for entry in manifest["kept"] if "plain" in entry]
    others = [entry["name"] for entry in manifest["kept"] + manifest["lost"] if "plain" not in entry]
    return {"plain": plain, "others": others}


def with_changes(before: Json, changes: Json, sizes: dict[str, int], store: Callable[[str, bytes], None]) -> Json:
    entries = {entry["name"]: entry for entry in before["kept"]}
    for entry in changes["changed"]:
        if (text := entry.pop("pickle", None)) is not None:
            pickle = binascii.a2b_base64(text)
            part = {"size": len(pickle), "chunks": [], "data": text}
            if len(pickle) > saved.INLINE_BYTES:
                store(name := digest(pickle), pickle)
                part, sizes[name] = {"size": len(pickle), "chunks": [name]}, len(pickle)
            entry |= {"parts": [part], "bytes": len(pickle)}
        entries[entry["name"]] = entry
    kept = [entries[name] for name in changes["names"] if name in entries]
    return of_a_fork({**before, "kept": kept, "setting": changes["setting"]}, sizes)


def clauses(given: object) -> list[str]:
    reported = [str(each)[:400] for each in given] if isinstance(given, list) else []
    return reported if len(reported) <= _MOST_CLAUSES else [*reported[: _MOST_CLAUSES - 1], "and more of the like"]


def _words(entry: Any, *keys: str) -> Json:
    return {key: str(entry[key])[:200] for key in keys}
