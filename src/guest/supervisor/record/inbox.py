"""What the agent is still to be told, by whichever server gives its next result: src/sessions/inbox.ts."""

from __future__ import annotations

from ...shared.typing_lite import Json
from .database import SOON, Database

_KEPT = 20


class Inbox:
    def __init__(self, database: Database) -> None:
        self._database = database

    @property
    def waiting(self) -> Json:
        """Sentences, the first uploaded paths, and how many were uploaded."""
        return dict(self._database.facts.get("inbox", {"notes": [], "uploads": [], "uploaded": 0}))

    def change(self, added: Json, taken: Json) -> None:
        earlier = self.waiting
        left = {key: [each for each in earlier[key] if each not in taken.get(key, ())] for key in ("notes", "uploads")}
        joined = {key: list(dict.fromkeys([*left[key], *added.get(key, ())])) for key in left}
        uploaded = max(0, earlier["uploaded"] - taken.get("uploaded", 0)) + added.get("uploaded", 0)
        now = {"notes": joined["notes"][-_KEPT:], "uploads": joined["uploads"][:_KEPT], "uploaded": uploaded}
        if now != earlier:
            self._database.note("inbox", now, SOON)
