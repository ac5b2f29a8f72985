"""How much memory saving and loading may take, so that they never cause an out-of-memory."""

from __future__ import annotations

from ...shared.layout import MB
from ..core import processes
from ..core.loop import Loop

LOOK_SECS = 0.02


def spare(limit_mb: int) -> int:
    """What is free beyond a margin: for gVisor's own use, which is not seen here, and growth between two looks."""
    used, limit = processes.memory(limit_mb)
    return limit - used - max(64 * MB, limit // 12)


async def freed(loop: Loop, limit_mb: int, earlier: int) -> None:
    """gVisor takes a moment to give back the memory of a process that has ended. `earlier` was spare before it."""
    for _ in range(int(3 / LOOK_SECS)):
        if spare(limit_mb) >= earlier - 32 * MB:
            return
        await loop.sleep(LOOK_SECS)
