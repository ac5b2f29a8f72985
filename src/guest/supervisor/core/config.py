"""What the host tells the supervisor in its first request."""

from __future__ import annotations

from ...shared.layout import MB
from ...shared.typing_lite import Json


class Config:
    env: dict[str, str]
    # The ways in which the passed variables' values can be spelt. The record has none of them.
    masks: list[str]
    shares: list[str]
    system_access: bool
    # A person approves each run, and is shown what tools have written.
    approvals: bool
    memory_mb: int
    disk_mb: int
    host_floor_mb: int
    history_mb: int
    history_file_mb: int
    variables_mb: int
    keep_variables: bool
    # The sizes in bytes above which the host cuts stdout, stderr and a value.
    shown_bytes: list[int]
    # The imports that the host knows a package for.
    known_imports: frozenset[str]
    # What libraries import only when code uses certain words: src/policy/package-rules.ts.
    helpers: list[Json]
    ca_certificates: str
    preload: list[str]

    def __init__(self, settings: Json) -> None:
        vars(self).update(settings, known_imports=frozenset(settings["known_imports"]))
        self.helper_words = frozenset(word.lstrip(".") for helper in self.helpers for word in helper["words"])

    def too_large_to_keep(self, size: int) -> bool:
        """Of a file, for the history."""
        return size > self.history_file_mb * MB
