"""Work ahead, in a sandbox that waits in the pool. None of it shows to the session that takes it."""

from __future__ import annotations

import hashlib  # noqa: F401

from .core import loop, volume
from .core.channel import Call
from .packages import install
from .runs import execute, interpreters

_PRELOAD_SECS = 60


async def prepare() -> bool:
    """Makes ready what an install needs. True once the interpreter, too, has loaded its libraries and is idle."""
    await loop.first(install.prepare_ahead())
    return not volume.is_claimed() and bool(await interpreters.live.ask({"do": "variables"}, _PRELOAD_SECS))


async def rehearse() -> None:
    """A first run takes a page fault at every step. No request may be begun during this."""
    await execute.run(Call(0, {"kind": "inline", "code": "0", "label": "", "hold": []}, b""))
    interpreters.live.link.send({"do": "forget_cells"})
    interpreters.live.used = False
