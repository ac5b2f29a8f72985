"""Takes the three logs of a volume of format 1 into the record. They are removed only once that is committed."""

from __future__ import annotations

import os

from ...shared import codec
from ...shared.typing_lite import Callable, Json
from ..core.durable import sync
from ..core.errors import Refusal
from ..files.entry import entry_of
from ..record.database import Database
from .journal import Journal
from .transcript import UNDO

# Each log, from the volume's `history`, with the newest format that a release wrote.
_LOGS = {"journal": 3, "baselines": 1, "../variables/timeline": 1}
# In those logs, an execution that changed no file had its own number plus this for a checkpoint.
_STEP_CHECKPOINTS = 1_000_000_000
_LABELS = {"shell": "execute_shell", "inline": "execute_python", "subprocess": "execute_python"}


def migrate(journal: Journal, notify: Callable[[str], None]) -> bool:
    """Says whether the journal was whole."""
    database = journal.database
    (lines, is_whole), (baselines, has_all_imports), (timeline, _) = (_read(database, *log) for log in _LOGS.items())
    state, points, intents, next_id = _replay(lines)
    steps = {step["number"]: step for line in timeline if (step := line.get("step"))}
    rows, of_point, of_step = _number(
        points if is_whole else [], [steps[number] for number in sorted(steps)][-200:], next_id
    )
    _relabel_undos(rows, {old: call for old, (call, _) in of_point.items()}, of_step)
    journal.calls.add_earlier(rows)
    after_all = journal.calls.last_number + 1

    def from_point(old: int) -> int:
        return next((since for number, (_, since) in of_point.items() if number >= old), after_all)

    def from_step(old: int) -> int:
        return max((new for number, new in of_step.items() if number <= old), default=0)

    for point in points if is_whole else []:
        journal.add_step(
            *of_point[point["id"]], {key: point[key] for key in point.keys() - {"id", "time", "label", "ref", "call"}}
        )
        if point["call"] is not None:
            database.note("undo", [of_point[point["id"]][0], ""])
    for row in rows:
        if row.get("reached"):
            journal.calls.note_reached(row["number"], row["reached"])
    database.note("floor", min((row["number"] for row in rows if row["reachable"]), default=after_all))
    database.note("intents", [{"undo": from_point(each["undo"])} if "undo" in each else each for each in intents])
    if layers := [{**line, "since": from_point(line["since"]) - 1} for line in baselines if "since" in line]:
        database.note("baselines", layers)
    states = {line["state"]["after"]: line["state"] for line in timeline if "state" in line}
    oldest = next((line["oldest"]["after"] for line in reversed(timeline) if "oldest" in line), 0)
    kept = [states[after] for after in sorted(states) if after >= min(oldest, max(states))]
    kept += [{**each["variables"], "after": 1 << 62, "until": None} for each in intents if "variables" in each]
    if kept:
        renumbered = (
            {**s, "after": from_step(s["after"]), "until": s["until"] and (from_step(s["until"][0]) or 1)} for s in kept
        )
        database.note("states", list({each["after"]: each for each in renumbered}.values()))
    journal.load((path, entry_of(fields)) for path, fields in state.items())
    journal.derive_tables()
    # That release synced none of them.
    for folder in (f"{database.folder}/{name}" for name in ("chunks", "packs", "../variables/chunks")):
        names = os.listdir(folder) if os.path.isdir(folder) else []
        database.unsynced.update(dict.fromkeys([*(f"{folder}/{name}" for name in names), folder]))
    if rows and min(of_point, default=1) == min(of_step, default=1) == 1:
        database.note("first_call", rows[0]["number"])
    if rows and rows[0]["number"] >= next_id:
        notify("After an upgrade, the checkpoints have new numbers. inspect_session lists them.")
    if not has_all_imports and os.path.exists(f"{database.folder}/baselines"):
        notify("The record of imports was damaged. Import again before you apply changes.")
    return is_whole


def remove_earlier_files(database: Database) -> None:
    sync(f"{database.folder}/..")
    database.unwanted.update(f"{database.folder}/{log}" for log in _LOGS)
    database.commit_within(0)


def _read(database: Database, log: str, newest: int) -> tuple[list[Json], bool]:
    """The lines that can be read, and whether that is all except for a torn last one."""
    lines: list[Json] = []
    texts: list[bytes] = []
    if os.path.exists(path := f"{database.folder}/{log}"):
        with open(path, "rb") as file:
            texts = file.read().split(b"\n")[:-1]
    for text in texts:
        try:
            lines.append(dict(codec.decode(text)))
        except (ValueError, TypeError):
            continue
        if (found := lines[-1].get("format", 1)) > newest:
            raise Refusal(
                "unknown_format",
                f"The volume's {os.path.basename(log)} has format {found}; this release reads {newest}.",
            )
    return lines, 0 < len(lines) == len(texts)


def _replay(lines: list[Json]) -> tuple[Json, list[Json], list[Json], int]:
    state: Json = {}
    points: dict[int, Json] = {}
    intents: list[Json] = []
    next_id = 1
    for line in lines:
        next_id = max(next_id, line.get("next_id", 0), line.get("id", 0) + 1)
        state.update(line.get("state", {}))
        points.pop(line.get("drop", 0), None)
        if "intent" in line:
            intents = [*intents, line["intent"]] if line["intent"] else []
        elif "changes" in line:
            points[line["id"]], intents = line, []
            state.update({path: after for path, (_, after) in line["changes"].items()})
    return state, list(points.values()), intents, next_id


def _relabel_undos(rows: list[Json], of_point: dict[int, int], of_step: dict[int, int]) -> None:
    """The label of an undo or a rewind says which calls it took back, so it needs the new number."""
    for row in rows:
        if row["kind"] == "rewind" or (not row["kind"] and row["label"].startswith(UNDO)):
            words, _, digits = (row["code"] or row["label"]).rpartition(" ")
            is_step, old = divmod(int(digits), _STEP_CHECKPOINTS)
            later = (new for number, new in (of_step if is_step else of_point).items() if number >= old)
            target = min([*later, row["number"]])
            row |= {"label": f"{UNDO}{target}", "code": row["code"] and f"{words} {target}"}


def _number(
    points: list[Json], steps: list[Json], next_id: int
) -> tuple[list[Json], dict[int, tuple[int, int]], dict[int, int]]:
    """One sequence for checkpoints of files and executions: the rows, each point's call and `since`, each step's call.

    Where that would give an earlier number another meaning, the numbers go on above the earlier ones.
    """
    oldest = points[0]["id"] if points else next_id
    events = [(step["files"][0], 0, step["number"], step) for step in steps]
    events += [(point["id"], 1, 0, point) for point in points]
    rows: list[Json] = []
    places: dict[int, tuple[int, int]] = {}
    of_step: dict[int, int] = {}
    of_call: dict[object, int] = {}
    for at, is_point, _, each in sorted(events, key=lambda event: event[:3]):
        common = {"time": each["time"], "reachable": at >= oldest, "kind": None, "code": None, "status": "ok"}
        if not is_point:
            label = _LABELS.get(each["kind"], each["kind"])
            code = each["code"] + "\n# [The rest of this code was not kept.]" * each["cut"]
            rows.append({**common, **each, "label": f"{label}: {' '.join(code[:200].split())[:60]}", "code": code})
            of_step[each["number"]] = len(rows) - 1
            continue
        last = rows[-1] if rows else {}
        is_its_own = (
            "files" in last and "point" not in last and last["files"][0] == at < last["files"][1] and each["call"]
        )
        if not is_its_own and of_call.get(each["call"] or -at) is None:
            rows.append(common)
        own = of_call.setdefault(each["call"] or -at, len(rows) - 1)
        rows[own] |= {"label": each["label"], "point": at}
        places[at] = own, len(rows) - 1
    first = oldest - next((call for call, _ in places.values()), len(rows))
    if first < 1 or any(first + call != old for old, (call, _) in places.items()):
        first = next_id
    for index, row in enumerate(rows):
        during = [
            since for old, (_, since) in places.items() if "files" in row and row["files"][0] <= old < row["files"][1]
        ]
        row |= {"number": first + index, "ended": first + max([index, *during])}
    of_point = {old: (first + call, first + since) for old, (call, since) in places.items()}
    return rows, of_point, {old: first + index for old, index in of_step.items()}
