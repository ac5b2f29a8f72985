"""Work ahead, in a sandbox that waits in the pool. None of it shows to the session that takes it."""

from __future__ import annotations

import hashlib  # noqa: F401

from .core import channel, loop, volume
from .execution import workers as interpreters
from .handlers import execute, install

_PRELOAD_SECS = 60


async def work_ahead() -> None:
    """Readies what an install needs, and rehearses a run once the interpreter has its libraries. A claim ends it."""
    await loop.first(install.prepare_ahead())
    if volume.is_claimed():
        return
    if await interpreters.live.ask({"do": "variables"}, _PRELOAD_SECS) and not volume.is_claimed():
        channel.hold_back(loop.spawn(_rehearse()))


async def _rehearse() -> None:
    """A first run is slower than later ones. No request may be begun during this."""
    await execute.run(channel.Call(0, {"kind": "inline", "code": "0", "label": "", "hold": []}, b""))
    interpreters.live.link.send({"do": "forget_cells"})
    interpreters.live.used = False
