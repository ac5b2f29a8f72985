"""How much memory saving and loading may take, so that they never cause an out-of-memory."""

from __future__ import annotations

from ...shared.layout import MB
from ..core import processes

LOOK_SECS = 0.02


def spare(limit_mb: int) -> int:
    """What is free beyond a margin: for gVisor's own use, which is not seen here, and growth between two looks."""
    used, limit = processes.memory(limit_mb)
    return limit - used - max(64 * MB, limit // 12)
