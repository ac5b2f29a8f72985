"""Small text files, read and written whole. A named pipe in the place of one holds nothing up."""

from __future__ import annotations

import os

from ...shared.layout import MB
from . import pipes
from .descriptor import Descriptor


def read_text(path: str) -> str:
    with Descriptor(os.open(path, os.O_RDONLY | os.O_NONBLOCK)) as fd:
        return os.read(fd, min(os.fstat(fd).st_size, 16 * MB)).decode(errors="replace")


def write_text(path: str, text: str) -> None:
    with Descriptor(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NONBLOCK, 0o644)) as fd:
        pipes.write_file(fd, text.encode())
