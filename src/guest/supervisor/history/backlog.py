"""Files that are known to have changed, and whose content is stored only after the call has answered."""

from __future__ import annotations

import os

from ...shared.layout import MB
from ..core.descriptor import Descriptor
from ..files.entry import FILE, Entry

# So much is stored at once, since putting it off would save nothing.
FEW_FILES, _FEW_BYTES = 16, MB
# Above this size, a file whose time has moved counts as modified before its content is compared.
LARGE_BYTES = 16 * MB
# Stands for such a file in the list of changes. It never reaches the journal.
UNREAD = Entry(FILE, 0, 0, "unread", 0)


class Backlog:
    def __init__(self, *, is_open: bool) -> None:
        self.is_open = is_open
        self.paths: set[str] = set()
        self._files = self._bytes = 0

    def takes(self, path: str, size: int) -> bool:
        self._files, self._bytes = self._files + 1, self._bytes + size
        if self.is_open and (self._files > FEW_FILES or self._bytes > _FEW_BYTES):
            self.paths.add(path)
        return path in self.paths


def files_in(folder: int) -> list[tuple[str, int]]:
    """The names and inodes of its regular files. Under gVisor this is fifty times quicker than their attributes."""
    with Descriptor(os.open(".", os.O_RDONLY | os.O_DIRECTORY, dir_fd=folder)) as listed, os.scandir(listed) as entries:
        return [(entry.name, entry.inode()) for entry in entries if entry.is_file(follow_symlinks=False)]
