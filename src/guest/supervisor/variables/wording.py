"""What results say of saved variables."""

from __future__ import annotations

from ...shared.typing_lite import Json
from ..record.calls import Calls

_NAMES_IN_A_NOTICE = 9
_NOTICES = 12
REBUILD = 'inspect_session with `include: ["executions"]` has the code.'


def origin(calls: Calls, number: int) -> Json | None:
    """Outlasts the execution's own row."""
    found = calls.find("since <= ? AND kind = 'inline' ORDER BY since DESC LIMIT 1", number)
    return {"code": excerpt(found[0])} if found else None


def excerpt(step: Json) -> str:
    line = " ".join(step["code"][:400].split())
    return line if len(line) <= 80 else f"{line[:79]}…"


def words(code: str) -> set[str]:
    return set("".join(char if char.isalnum() or char == "_" else " " for char in code).split())


def calls(steps: list[Json]) -> str:
    listed = ", ".join(f"`{excerpt(step)}`" for step in steps[:8])
    return f"{listed} and {len(steps) - 8} more" if len(steps) > 8 else listed


def losses(heading: str, lost: list[Json]) -> list[str]:
    """As many notices as it takes. Far down the list, only the names are given."""
    most = _NAMES_IN_A_NOTICE * _NOTICES
    reported = [f"`{entry['name'][:100]}` ({entry['type']}) {entry['why'].rstrip('.')}" for entry in lost[:most]]
    starts = range(0, len(reported), _NAMES_IN_A_NOTICE)
    notices = [f"{heading}: {'; '.join(reported[start : start + _NAMES_IN_A_NOTICE])}." for start in starts]
    rest = f"And {len(lost) - most} more: {', '.join(entry['name'] for entry in lost[most:])}"
    return [*notices, rest[:4000]] if lost[most:] else notices


def differences(heading: str, manifest: Json | None, in_loading: list[str] | None = None) -> list[str]:
    """What is not as in an interpreter that never stopped, beside the variables that are left out."""
    clauses = [*(manifest or {}).get("differences", ()), *(in_loading or ())]
    if manifest and "format" not in manifest:
        clauses.append("an earlier release saved them, without seeds, library settings or the memory that they shared")
    if manifest and manifest.get("background"):
        clauses.append("the threads and processes of that time are not started again")
    starts = range(0, len(clauses), _NAMES_IN_A_NOTICE)
    return [f"{heading}: {'; '.join(clauses[start : start + _NAMES_IN_A_NOTICE])}." for start in starts]


def names(manifest: Json | None) -> Json:
    """For a result's `variables`."""
    return {key: [entry["name"][:100] for entry in (manifest or {}).get(key, ())][:5000] for key in ("kept", "lost")}
