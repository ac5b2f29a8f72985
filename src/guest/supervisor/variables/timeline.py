"""The session's executions, and the saved state of its variables between them. docs/storage.md has the format.

A step is an execution, a rewind or a reset. `files` in it has the numbers of the next checkpoint at its start and end.
A state holds from the step `after`, up to `until`: the number of the next step that may have changed a variable, and
the next checkpoint at that step's start.
"""

from __future__ import annotations

import os
import time

from ...shared import codec
from ...shared.layout import MB
from ...shared.typing_lite import Json
from ..core import pipes
from ..core.errors import Refusal

FORMAT = 1
# Checkpoints of files count up from 1 with no gaps. A step that left none is known by its number plus this.
STEP_CHECKPOINTS = 1_000_000_000
_STEPS = 200
_CODE_CHARACTERS = 10_000
_REWRITE_BYTES = 4 * MB


class Timeline:
    def __init__(self, path: str | None) -> None:
        """With no path, it lasts only as long as the sandbox."""
        self._path = path
        self.steps: list[Json] = []
        self.states: list[Json] = [{"after": 0, "until": None, "snapshot": None, "from": None}]
        # The latest step that may have changed a variable.
        self.last_change = 0
        self._unwritten: dict[tuple[str, int], Json] = {}
        self._size = 0
        if path and os.path.exists(path):
            self._load(path)

    @property
    def latest(self) -> Json:
        return self.states[-1]

    @property
    def last_number(self) -> int:
        return max(self.steps[-1]["number"] if self.steps else 0, int(self.latest["after"]))

    def begin(self, kind: str, code: str, next_checkpoint: int) -> Json:
        step = {"number": self.last_number + 1, "kind": kind, "time": time.time(), "status": "running"}
        step |= {"code": code[:_CODE_CHARACTERS], "cut": len(code) > _CODE_CHARACTERS, "files": [next_checkpoint] * 2}
        self.steps.append(step)
        del self.steps[:-_STEPS]
        if kind not in ("subprocess", "shell"):
            self.last_change = self.last_number
            if not self.latest["until"]:
                self.latest["until"] = [self.last_change, next_checkpoint]
                self._note("state", self.latest)
        self._note("step", step)
        return step

    def end(self, step: Json, status: str, next_checkpoint: int) -> None:
        step["status"], step["files"][1] = status, next_checkpoint
        self._note("step", step)

    def note_reached(self, number: int, names: list[str]) -> None:
        for step in (step for step in self.steps if step["number"] == number):
            step["reached"] = names
            self._note("step", step)

    def reached_since(self, checkpoint: int, number: int | None = None) -> list[str]:
        """By the steps that going back to a checkpoint of files takes back, or if it is known, to that step."""
        steps = (s for s in self.steps if (s["number"] >= number if number else s["files"][1] > checkpoint))
        return list(dict.fromkeys(name for step in steps for name in step.get("reached", ())))

    def add_state(self, after: int, snapshot: str | None, origin: Json | None, until: list[int] | None = None) -> None:
        """`origin` describes the execution after which the snapshot was taken. It is on the disk when this returns."""
        self.states = [state for state in self.states if state["after"] < after]
        self.states.append({"after": after, "until": until, "snapshot": snapshot, "from": origin})
        self._note("state", self.latest)
        self.flush()

    def drop_states(self, count: int) -> None:
        """The oldest. Call this before their chunks are removed."""
        del self.states[:count]
        self._note("oldest", {"after": self.states[0]["after"]})
        self.flush()

    def first_change_after(self, number: int) -> list[int] | None:
        step = next((s for s in self.steps if s["number"] > number and s["kind"] not in ("subprocess", "shell")), None)
        return [step["number"], step["files"][0]] if step else None

    def checkpoint_of(self, step: Json) -> int | None:
        """None for a step of the session that this one was forked from."""
        first, last = step["files"]
        return None if not first else int(first if last > first else STEP_CHECKPOINTS + step["number"])

    def step_at(self, checkpoint: int) -> Json | None:
        """The step that has this checkpoint, or else the first after it."""
        if checkpoint > STEP_CHECKPOINTS:
            return next((step for step in self.steps if self.checkpoint_of(step) == checkpoint), None)
        return next((step for step in self.steps if step["files"][1] > checkpoint), None)

    def state_before(self, number: int) -> Json | None:
        return next((state for state in reversed(self.states) if state["after"] < number), None)

    def flush(self) -> None:
        unwritten, self._unwritten = self._unwritten, {}
        if not self._path or not unwritten:
            return
        # A failed write may have left half a line, so the next one begins the file anew.
        size, self._size = self._size, 0
        if 0 < size < _REWRITE_BYTES:
            self._size = size + _write(self._path, os.O_APPEND, [{key[0]: value} for key, value in unwritten.items()])
            return
        lines: list[Json] = [{"format": FORMAT}, *({"step": step} for step in self.steps)]
        lines += ({"state": state} for state in self.states)
        os.makedirs(os.path.dirname(self._path), 0o700, exist_ok=True)
        _write(f"{self._path}.new", os.O_CREAT | os.O_TRUNC, [*lines, {"oldest": {"after": self.states[0]["after"]}}])
        os.rename(f"{self._path}.new", self._path)
        self._size = 1

    def _note(self, kind: str, fields: Json) -> None:
        self._unwritten[kind, fields.get("number") or fields["after"]] = fields

    def _load(self, path: str) -> None:
        """A later line about a step or a state replaces an earlier one. A line that cannot be read is passed over."""
        with open(path, "rb") as file:
            text = file.read()
        steps, states, oldest = {}, {0: self.latest}, 0
        for line in map(_decoded, text.splitlines()):
            if line.get("format", FORMAT) != FORMAT:
                why = f"The saved variables have format {line['format']}; this release reads {FORMAT}."
                raise Refusal("unknown_format", why)
            if step := line.get("step"):
                steps[step["number"]] = {**step, "status": "failed" if step["status"] == "running" else step["status"]}
            elif state := line.get("state"):
                states[state["after"]] = state
            elif "oldest" in line:
                oldest = line["oldest"]["after"]
        self.steps = [steps[number] for number in sorted(steps)[-_STEPS:]]
        self.states = [states[after] for after in sorted(states) if after >= min(oldest, max(states))]
        self.last_change = max([self.latest["after"], *(self.latest["until"] or [])[:1]])
        self._size = len(text) if text.endswith(b"\n") else 0


def _decoded(line: bytes) -> Json:
    try:
        found = codec.decode(line)
    except ValueError:
        return {}
    return found if isinstance(found, dict) else {}


def _write(path: str, flags: int, lines: list[Json]) -> int:
    data = b"".join(codec.encode(line) + b"\n" for line in lines)
    fd = os.open(path, os.O_WRONLY | flags, 0o600)
    try:
        pipes.write_file(fd, data)
    finally:
        os.close(fd)
    return len(data)
