"""The table inside a set, which decides its order. No public call reads or sets it. test_cpython.py tries this."""

from __future__ import annotations

import ctypes
import sys
from array import array
from typing import Any

# Whether this Python's sets are known to be laid out as below.
KNOWN = sys.version_info < (3, 15) and "t" not in sys.abiflags
_SMALL_SLOTS, _WORD = 8, 8
# The hash in the slot of a member that was removed.
_REMOVED = -1


class _Set(ctypes.Structure):
    """A slot is two words: a member's address, and its hash."""

    _fields_ = (
        *((name, ctypes.c_ssize_t) for name in ("fill", "used", "mask", "table", "hash", "finger")),
        ("small", ctypes.c_ssize_t * (2 * _SMALL_SLOTS)),
    )


def _inside(members: Any) -> tuple[_Set, array[int]]:
    inside = _Set.from_address(id(members) + object.__basicsize__)
    return inside, array("q", ctypes.string_at(inside.table, 2 * _WORD * (inside.mask + 1)))


def layout_of(members: Any) -> tuple[int, int, bytes]:
    """The table's size, where `pop` continues, and the place and hash of each slot that is taken."""
    inside, table = _inside(members)
    taken = (word for at in range(0, len(table), 2) if table[at] for word in (at // 2, table[at + 1]))
    return inside.mask + 1, inside.finger, array("q", taken).tobytes()


def arrange(members: Any, size: int, finger: int, taken: bytes) -> None:
    """Does nothing unless the members have the hashes that they had."""
    if not KNOWN:
        return
    (inside, table), words = _inside(members), array("q", taken)
    present = sorted((table[at + 1], table[at]) for at in range(0, len(table), 2) if table[at])
    wanted = sorted(zip(words[1::2], words[::2], strict=True))
    live = [each for each in wanted if each[0] != _REMOVED]
    if [hashed for hashed, _ in present] != [hashed for hashed, _ in live]:
        return
    new = array("q", bytes(2 * _WORD * size))
    removed = ctypes.c_void_p.in_dll(ctypes.pythonapi, "_PySet_Dummy").value or 0 if len(live) < len(wanted) else 0
    for hashed, slot in wanted:
        new[2 * slot], new[2 * slot + 1] = removed, hashed
    for (_, member), (_, slot) in zip(present, live, strict=True):
        new[2 * slot] = member
    allocate = ctypes.PYFUNCTYPE(ctypes.c_ssize_t, ctypes.c_size_t)(("PyMem_Malloc", ctypes.pythonapi))
    free = ctypes.PYFUNCTYPE(None, ctypes.c_ssize_t)(("PyMem_Free", ctypes.pythonapi))
    small, old = ctypes.addressof(inside.small), inside.table
    if not (address := small if size == _SMALL_SLOTS else allocate(len(new) * _WORD)):
        raise MemoryError
    ctypes.memmove(address, new.tobytes(), len(new) * _WORD)
    # In one step, as the collector may walk the table between any two.
    head = array("q", [len(wanted), len(live), size - 1, address, inside.hash, finger])
    ctypes.memmove(ctypes.addressof(inside), head.tobytes(), len(head) * _WORD)
    if old != small:
        free(old)
