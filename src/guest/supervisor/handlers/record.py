"""What the host keeps in the record and reads from it: how each call ended, and what a person did."""

from __future__ import annotations

from ...shared import codec
from ...shared.typing_lite import Json
from ..core.channel import Request
from ..history import changes, preview
from ..services import Services

_COLUMNS = ("rowid", "ref", "number", "time", "kind", "status", "label", "code", "story", "output")
_LISTED = 100
_LISTED_CHARACTERS = 100_000


async def describe_calls(services: Services, request: Request) -> Json:
    for each in codec.decode(request.body):
        services.recorder.calls.describe(each["ref"], each["story"], each["output"])
    services.recorder.database.commit_within(0)
    services.recorder.behind(services.recorder.keep_to_budget())
    return {}


async def inbox(services: Services, request: Request) -> Json:
    """Adds to what waits for the agent, or takes from it. The answer waits for what the start has to say."""
    recorder, taken = services.recorder, request.args.get("taken", {})
    recorder.inbox.change(request.args.get("added", {}), taken)
    recorder.withdraw(taken.get("notes", []))
    await recorder.loaded
    return recorder.inbox.waiting


async def calls(services: Services, request: Request) -> Json:
    """The body has a page of them, newest first, or the one with a name: src/core/timeline/stored.ts."""
    args, recorder = request.args, services.recorder
    await recorder.stored()
    condition = "ref = ?" if "ref" in args else "rowid < ? ORDER BY rowid DESC"
    query = f"SELECT {', '.join(_COLUMNS)} FROM calls WHERE {condition} LIMIT ?"
    found = recorder.database.read(query, args.get("ref", args.get("before", 1 << 62)), args["limit"])
    rows = [recorder.calls.completed(row[1], dict(zip(_COLUMNS, row, strict=True))) for row in found]
    for row in rows:
        made = _changes_of(services, row["number"])
        row |= {key: codec.decode(row[key].encode()) if row[key] else {} for key in ("story", "output")}
        row["changes"] = changes.summary(made) if made else None
        row["undoable"] = (row["number"] or 0) >= recorder.journal.floor
    request.reply_body = codec.encode(rows)
    return {}


async def call_history(services: Services, request: Request) -> Json:
    recorder = services.recorder
    await recorder.stored()
    number = recorder.database.value("SELECT number FROM calls WHERE ref = ?", request.args["ref"]) or 0
    found = {"diffs": preview.diffs(recorder.journal.store, None, _changes_of(services, number))}
    return {**found, "checkpoint": number} if number >= recorder.journal.floor else found


async def checkpoints(services: Services, request: Request) -> Json:
    """Those that changed files or packages."""
    recorder = services.recorder
    async with recorder.lock:
        await recorder.catch_up()
    floor = recorder.journal.floor
    numbers = recorder.database.read("SELECT DISTINCT call FROM steps WHERE call >= ? ORDER BY call DESC", floor)
    listed = [
        {
            "id": number,
            "time": row["time"],
            "label": row["label"],
            "counts": changes.summary(_changes_of(services, number))["counts"],
        }
        for (number,) in numbers[: request.args["limit"]]
        for row in recorder.calls.find("since = ?", number)
    ]
    return {"checkpoints": listed, "total": len(numbers)}


async def executions(services: Services, _: Request) -> Json:
    """Newest first."""
    recorder = services.recorder
    await recorder.stored()
    listed, room = [], _LISTED_CHARACTERS
    for row in recorder.calls.find("kind NOT NULL ORDER BY since DESC LIMIT ?", _LISTED):
        if (room := room - len(row["code"])) < 0:
            break
        checkpoint = row["number"] if row["number"] >= recorder.journal.floor else None
        listed.append({**{key: row[key] for key in ("time", "kind", "code", "status")}, "checkpoint": checkpoint})
    return {"executions": listed, "total": recorder.database.value("SELECT count(kind) FROM calls")}


async def reached(services: Services, request: Request) -> Json:
    """For undo's preview."""
    services.recorder.calls.note_reached(request.args["checkpoint"], request.args["names"])
    return {}


def _changes_of(services: Services, number: int | None) -> changes.Changes:
    merged: changes.Changes = {}
    for step in services.recorder.journal.steps("since >= ?1 AND call = ?1", number) if number else ():
        changes.merge(merged, step.changes)
    return merged
