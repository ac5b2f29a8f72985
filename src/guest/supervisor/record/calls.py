"""The calls of a session, in one sequence. One that really runs code or changes anything has a checkpoint number."""

from __future__ import annotations

import os
import time

from ...shared.typing_lite import Json
from .database import Database, text_of

# Kinds of execution after which a variable may differ.
CHANGING = ("inline", "rewind", "reset")
_CODE_CHARACTERS = 200_000
# Ends the code of a call that had more.
CUT = "\n# [The rest of this code was not kept.]"
_REMEMBERED = 200
# Stands for what a row and its indexes take beside their text.
_ROW_BYTES = 200
_COLUMNS = ("number", "ended", "time", "kind", "status", "label", "code")


class Call:
    def __init__(self, ref: str, number: int, label: str) -> None:
        self.ref, self.number, self.label = ref, number, label
        self.time = time.time()
        # For an execution. `ended` is the highest number that had been given out by its end.
        self.kind: str | None = None
        self.code: str | None = None
        self.status = "ok"
        self.ended = number


def with_ref(label: str) -> str:
    """What follows a NUL is the host's name for the call. Work of one name shares a row."""
    return label if "\0" in label else f"{label}\0own-{os.urandom(6).hex()}"


class Calls:
    def __init__(self, database: Database, masks: list[str], *, keeps_code: bool) -> None:
        self._database, self._masks, self._keeps_code = database, masks, keeps_code
        self._recent: dict[str, Call] = {}
        # Grows by all that is written, so that the budget need be measured only when it may be passed.
        self.bytes_written = 0

    @property
    def last_number(self) -> int:
        return int(self._database.facts.get("number", 0))

    def row(self, label: str) -> Call:
        """That of the call, which gets the next number if it has none."""
        label, _, ref = with_ref(label).rpartition("\0")
        if ref not in self._recent:
            self._database.note("number", self.last_number + 1)
            self._recent[ref] = Call(ref, self.last_number, self._stored(label))
            self._write(self._recent[ref])
            if len(self._recent) > _REMEMBERED:
                del self._recent[next(key for key, call in self._recent.items() if call.status != "running")]
        return self._recent[ref]

    def continued(self, label: str, ref: str) -> str:
        """The label under which work shares that earlier call's row, if it has the same words."""
        words = label.rpartition("\0")[0]
        return f"{words}\0{ref}" if ref in self._recent and self._recent[ref].label == words else label

    def begin(self, label: str, kind: str, code: str) -> Call:
        if kind == "inline" and not self._keeps_code and self._database.facts.get("has_code"):
            self._forget_code()
        call = self.row(label)
        rest = CUT if len(code) > _CODE_CHARACTERS else ""
        call.label, call.kind, call.status = self._stored(label.rpartition("\0")[0] or label), kind, "running"
        call.code = self._stored(code[: 2 * _CODE_CHARACTERS])[:_CODE_CHARACTERS] + rest
        self._write(call)
        return call

    def end(self, call: Call, status: str) -> None:
        call.status, call.ended = status, self.last_number
        self._write(call)

    def note_reached(self, number: int, names: list[str]) -> None:
        self._database.write(
            "UPDATE calls SET reached = ?1 WHERE since = ?2 AND number = ?2", [(text_of(names), number)]
        )

    def describe(self, ref: str, story: Json, output: Json) -> None:
        """What the host has answered, masked by it. `output` is all that code wrote or printed."""
        texts = text_of(story), text_of(output) if self._keeps_code else None
        size = _ROW_BYTES + sum(len(text or "") for text in texts)
        self._count(size)
        self._database.write(
            "INSERT INTO calls(ref, since, time, status, story, output, bytes) VALUES (?, ?, ?, ?, ?, ?, ?) "
            "ON CONFLICT(ref) DO UPDATE SET story = ?5, output = ?6, bytes = ?7 + ifnull(length(code), 0), "
            "status = CASE WHEN ?4 = 'running' AND kind NOT NULL THEN status ELSE ?4 END",
            [(ref, self.last_number, story["time"] / 1000, story["status"], *texts, size)],
        )

    def find(self, condition: str, *values: object) -> list[Json]:
        """The numbered ones that meet an SQL condition, which may end in an order and a limit."""
        rows = self._database.read(
            f"SELECT ref, {', '.join(_COLUMNS)} FROM calls WHERE number NOT NULL AND {condition}", *values
        )
        return [self.completed(row[0], dict(zip(_COLUMNS, row[1:], strict=True))) for row in rows]

    def completed(self, ref: str, row: Json) -> Json:
        """With what is only in memory. One that an earlier sandbox left running has ended with that."""
        if call := self._recent.get(ref):
            return {**row, "label": call.label, "code": call.code or ""}
        return {**row, "code": row["code"] or "", "status": "failed" if row["status"] == "running" else row["status"]}

    def add_earlier(self, rows: list[Json]) -> None:
        """Of another session or an earlier release, as `find` gives them, and maybe with `story` and `output`."""
        for row in rows:
            call = Call(row.get("ref") or f"own-{os.urandom(6).hex()}", row["number"], "")
            vars(call).update({key: row[key] for key in _COLUMNS})
            call.label, call.code = self._stored(call.label), call.code and self._stored(call.code)
            self._write(call)
            self._database.note("number", max(self.last_number, call.number))
            if "story" in row:
                self.describe(
                    call.ref, {"time": call.time * 1000, **row["story"], "status": call.status}, row["output"]
                )
            if call.code and not self._keeps_code:
                self._recent[call.ref] = call

    def masked(self, text: str) -> str:
        for secret in self._masks:
            text = text.replace(secret, "[masked]")
        return text

    def _count(self, size: int) -> None:
        self.bytes_written += size
        if self._keeps_code and not self._database.facts.get("has_code"):
            self._database.note("has_code", True)

    def _forget_code(self) -> None:
        self._database.note("has_code", False)
        tool = "substr(label, 1, instr(label || ':', ':') - 1)"
        self._database.write(f"UPDATE calls SET code = NULL, label = {tool} WHERE kind NOT NULL")
        self._database.write("UPDATE calls SET output = NULL")
        self._database.unwanted.update(f"{self._database.path}.damaged{end}" for end in ("", "-wal"))

    def _write(self, call: Call) -> None:
        is_private = not self._keeps_code and (call.kind or call.label.startswith("execute_"))
        label, code = (call.label.partition(":")[0], None) if is_private else (call.label, call.code)
        size = _ROW_BYTES + len(code or "")
        self._count(size)
        self._database.write(
            "INSERT INTO calls(ref, since, number, ended, time, kind, status, label, code, bytes) "
            "VALUES (?1, ?2, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9) ON CONFLICT(ref) DO UPDATE SET "
            "since = ?2, number = ?2, ended = ?3, kind = ?5, status = ?6, label = ?7, code = ?8, "
            "bytes = max(bytes, ?9)",
            [(call.ref, call.number, call.ended, call.time, call.kind, call.status, label, code, size)],
        )

    def _stored(self, text: str) -> str:
        return self.masked(text).replace("\0", "\ufffd").encode(errors="replace").decode()
