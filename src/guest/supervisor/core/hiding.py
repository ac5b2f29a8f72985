"""Covers the credentials of shares with a note, before any code runs.

The engine cannot make these mounts: runsc does not start with more than about 240 of its own.
"""

from __future__ import annotations

import ctypes
import os
import stat

from ...shared import linux

# A comment in most formats of settings, so that git and dotenv still work.
_NOTE = b"# Hidden by pymcp, as it looks like a credential. Do without it, or ask the user.\n"
_SOURCE = b"/tmp/hidden"
_BIND = 0x1000
_SYS_ADMIN = 21


def hide(paths: list[str]) -> None:
    """Each path has one character for each of its bytes."""
    _write_note(_SOURCE)
    for path in (each.encode("latin-1") for each in paths):
        try:
            mode = os.lstat(path).st_mode
        except (FileNotFoundError, NotADirectoryError):
            continue
        if stat.S_ISDIR(mode):
            linux.checked(linux.libc.mount(b"tmpfs", path, b"tmpfs", 0, b"mode=0555"), os.fsdecode(path))
            _write_note(path + b"/HIDDEN.txt")
        elif stat.S_ISREG(mode):
            linux.checked(linux.libc.mount(_SOURCE, path, None, _BIND, None), os.fsdecode(path))
    os.unlink(_SOURCE)
    _give_up(_SYS_ADMIN)


def _write_note(path: bytes) -> None:
    with open(path, "wb") as file:
        file.write(_NOTE)


def _give_up(capability: int) -> None:
    header, sets = (ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()
    linux.checked(linux.libc.capget(header, sets), "capget")
    for effective_permitted_or_inheritable in range(3):
        sets[effective_permitted_or_inheritable] &= ~(1 << capability)
    linux.checked(linux.libc.capset(header, sets), "capset")
