"""The saved states of the variables, oldest first.

A state holds from the call `after`, up to `until`: the next that may have changed a variable. `snapshot` names its
manifest, and `from` describes the execution after which that was taken.
"""

from __future__ import annotations

from ...shared.typing_lite import Json
from ..record.database import SOON, Database

_NONE = {"after": 0, "until": None, "snapshot": None, "from": None}


class States:
    def __init__(self, database: Database | None) -> None:
        """With no database, they last only as long as the sandbox."""
        self._database = database
        self.all: list[Json] = (database and database.facts.get("states")) or [dict(_NONE)]
        # The latest call that is known to have come since a state, and may have changed a variable.
        self.last_change: int = max(self.latest["after"], self.latest["until"] or 0)
        self._changes: list[int] = []

    @property
    def latest(self) -> Json:
        return self.all[-1]

    @property
    def cells(self) -> int:
        """Cells that changed nothing left no manifest of their own, so this may be more than the manifest counts."""
        return int((self.latest["from"] or {}).get("cells", 0))

    def note_change(self, number: int) -> None:
        self.last_change = number
        self._changes = [*self._changes[-1000:], number]
        if not self.latest["until"]:
            self.latest["until"] = number
            self._store(1)

    def add(self, after: int, snapshot: str | None, origin: Json | None) -> None:
        until = next((number for number in self._changes if number > after), None)
        self.all = [state for state in self.all if state["after"] < after]
        self.all.append({"after": after, "until": until, "snapshot": snapshot, "from": origin})
        self.last_change = max(self.last_change, after)
        self._store(0)

    def drop_oldest(self, count: int) -> None:
        del self.all[:count]
        self._store(SOON)

    def before(self, number: int) -> Json | None:
        return next((state for state in reversed(self.all) if state["after"] < number), None)

    def _store(self, within: float) -> None:
        if self._database:
            self._database.note("states", self.all, within)
