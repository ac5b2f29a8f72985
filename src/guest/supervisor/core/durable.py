"""Bringing a file, or a folder's names, to the disk."""

from __future__ import annotations

import os

from . import pipes
from .descriptor import Descriptor


def sync(path: str, *, anew: bool = False) -> None:
    """After a sync has failed, the kernel takes the file for written. Only writing it `again` brings it to the disk."""
    anew = anew and os.path.isfile(path)
    try:
        fd = os.open(path, os.O_RDWR if anew else os.O_RDONLY)
    except FileNotFoundError:
        return
    with Descriptor(fd):
        if anew:
            pipes.write_file(fd, os.pread(fd, os.fstat(fd).st_size, 0))
        os.fsync(fd)
