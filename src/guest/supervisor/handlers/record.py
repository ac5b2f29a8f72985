"""What the host keeps in the record and reads from it: how each call ended, and what a person did."""

from __future__ import annotations

from ...shared import codec
from ...shared.typing_lite import Json
from ..core.channel import Request
from ..history import changes, preview
from ..history.transcript import Transcript
from ..services import Services

_LISTED = 100
_LISTED_CHARACTERS = 100_000
_SHOWN_CODE = 10_000
_UNDONE_LISTED = 5000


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
    start = args.get("ref", args.get("before", 1 << 62))
    rows = Transcript(recorder.journal).rows(f"{condition} LIMIT ?", start, args["limit"])
    for row in rows:
        row |= {"code": _shown(row["code"]), "files": None, "undoable": (row["number"] or 0) >= recorder.journal.floor}
    request.reply_body = codec.encode(rows)
    return {}


async def undone(services: Services, request: Request) -> Json:
    """Of the calls that began at a time or later."""
    await services.recorder.stored()
    transcript = Transcript(services.recorder.journal)
    bounds = min(transcript.undos.values(), default=0), max(transcript.undos, default=0), request.args["since"]
    rows = transcript.rows("since BETWEEN ? AND ? AND time >= ? ORDER BY since DESC LIMIT ?", *bounds, _UNDONE_LISTED)
    return {"calls": [[row["ref"], row["undone"]] for row in rows if row["undone"]]}


async def call_history(services: Services, request: Request) -> Json:
    recorder = services.recorder
    await recorder.stored()
    transcript = Transcript(recorder.journal)
    number = recorder.database.value("SELECT number FROM calls WHERE ref = ?", request.args["ref"]) or 0
    found = {
        "diffs": preview.diffs(recorder.journal.store, None, transcript.changes_of(number)),
        "has_variables": bool(recorder.calls.find("since = ? AND kind IN ('inline', 'rewind')", number)),
    }
    return {**found, "checkpoint": number} if number >= recorder.journal.floor else found


async def checkpoints(services: Services, request: Request) -> Json:
    """Those that changed files or packages."""
    recorder = services.recorder
    async with recorder.lock:
        await recorder.catch_up()
    floor, transcript = recorder.journal.floor, Transcript(recorder.journal)
    numbers = recorder.database.read("SELECT DISTINCT call FROM steps WHERE call >= ? ORDER BY call DESC", floor)
    listed = [
        {
            "id": number,
            "time": row["time"],
            "label": row["label"],
            "counts": changes.summary(transcript.changes_of(number))["counts"],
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
    for row in Transcript(recorder.journal).rows("kind NOT NULL ORDER BY since DESC LIMIT ?", _LISTED):
        row |= {"code": _shown(row["code"]), "undone": bool(row["undone"])}
        if (room := room - len(row["code"])) < 0:
            break
        checkpoint = row["number"] if row["number"] >= recorder.journal.floor else None
        fields = {key: row[key] for key in ("time", "kind", "code", "status", "undone")}
        listed.append({**fields, "checkpoint": checkpoint})
    return {"executions": listed, "total": recorder.database.value("SELECT count(kind) FROM calls")}


async def reached(services: Services, request: Request) -> Json:
    """For undo's preview."""
    services.recorder.calls.note_reached(request.args["checkpoint"], request.args["names"])
    return {}


def _shown(code: str) -> str:
    return code if len(code) <= _SHOWN_CODE else f"{code[:_SHOWN_CODE]}\n# [The rest of this code is not shown.]"
