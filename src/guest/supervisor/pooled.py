"""Work ahead, in a sandbox that waits in the pool. None of it shows to the session that takes it."""

from __future__ import annotations

# The unused imports spare the first write and the first install their loading.
import hashlib  # noqa: F401

from .core.channel import Request
from .handlers import install  # noqa: F401
from .handlers.execute import execute
from .services import Services

_PRELOAD_SECS = 60


async def work_ahead(services: Services) -> None:
    """Readies what an install needs, and rehearses a run once the worker has its libraries. An owner ends it."""
    await services.loop.first(services.installs.prepare_ahead())
    if services.ownership.is_taken():
        return
    if await services.workers.persistent.ask({"do": "variables"}, _PRELOAD_SECS) and not services.ownership.is_taken():
        services.channel.pause_reading(services.loop.spawn(_rehearse(services)))


async def _rehearse(services: Services) -> None:
    """A first run is slower than later ones. No request may be begun during this."""
    await execute(services, Request(0, {"kind": "inline", "code": "0", "label": "", "hold": [], "last": True}, b""))
    services.workers.persistent.connection.send({"do": "forget_cells"})
    services.workers.persistent.used = False
