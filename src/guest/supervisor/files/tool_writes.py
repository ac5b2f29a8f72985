"""The files that tools have changed since a person last approved a run, each with what it held then.

Such a file can decide what the next run does, so the question shows it. The record lasts on the volume, apart from the
history, whose oldest part a caller could push out.
"""

from __future__ import annotations

import os
import stat

from ...shared import codec
from ...shared.layout import MB, VOLUME
from ..core import pipes
from ..core.descriptor import Descriptor
from ..core.errors import Refusal
from ..core.hashing import digest
from .guard import PathGuard

FOLDER = f"{VOLUME}/unreviewed"
FORMAT = 1
# As much as edit_file takes. A larger file is shown as if it were new.
KEPT_BYTES = 8 * MB


class ToolWrites:
    def __init__(self, guard: PathGuard, *, enabled: bool) -> None:
        self._guard, self._enabled = guard, enabled
        # Of changes, since the sandbox started. A run names the count at which its question was made.
        self.count = 0
        self.uploads = 0

    def note(self, path: str) -> None:
        """Call before changing the path, which has no links in it."""
        if not self._enabled:
            return
        self.count += 1
        record = f"{FOLDER}/{digest(os.fsencode(path))}"
        if os.path.exists(record):
            return
        existed, content = _present(self._guard, path)
        header = {"format": FORMAT, "path": path, "existed": existed, "kept": content is not None}
        os.makedirs(FOLDER, 0o700, exist_ok=True)
        with Descriptor(os.open(f"{FOLDER}.new", os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)) as fd:
            pipes.write_file(fd, codec.encode(header) + b"\n" + (content or b""))
        os.rename(f"{FOLDER}.new", record)

    def records(self) -> list[str]:
        return [f"{FOLDER}/{name}" for name in os.listdir(FOLDER)] if os.path.isdir(FOLDER) else []

    def accept(self, count: int, *, forget: bool) -> None:
        """A run is about to begin, with the approval that was given at `count`."""
        if count != self.count or self.uploads:
            raise Refusal("file_changed", "A tool changed a file after the person was asked. Nothing ran.")
        for record in self.records() if forget else ():
            os.unlink(record)


def _present(guard: PathGuard, path: str) -> tuple[bool, bytes | None]:
    try:
        with guard.resolve(path, follow=False) as resolved:
            found = resolved.stat()
            if not found or not stat.S_ISREG(found.st_mode) or found.st_size > KEPT_BYTES:
                return found is not None, None
            with open(resolved.open(os.O_RDONLY), "rb") as file:
                return True, file.read(KEPT_BYTES)
    except (OSError, Refusal) as error:
        return not isinstance(error, (FileNotFoundError, NotADirectoryError)), None
