"""Work ahead, in a sandbox that waits in the pool. None of it shows to the session that takes it."""

from __future__ import annotations

# The unused imports spare the first write and the first install their loading.
import hashlib  # noqa: F401

from ...shared.typing_lite import Json
from ..core.channel import Request
from ..services import Services
from . import install, record  # noqa: F401
from .execute import execute


async def work_ahead(services: Services, _: Request) -> Json:
    """Rehearses a run, readies what an install needs, and imports the libraries. An owner ends it."""
    is_taken = services.ownership.is_taken
    # An owner's first requests may have come in the same read.
    await services.loop.sleep(0)
    if not services.config.preload or is_taken():
        return {}
    rehearsal = services.loop.spawn(_rehearse(services))
    services.channel.pause_reading(rehearsal)
    await rehearsal
    # In the other order, gVisor's own heap ends up 3 MB larger.
    await services.loop.first(services.installs.prepare_ahead())
    if not is_taken():
        await services.interpreter.preloading.load()
    return {}


async def give_way(services: Services, request: Request) -> Json:
    services.interpreter.preloading.pause(paused=request.args["paused"])
    return {}


async def _rehearse(services: Services) -> None:
    """A first run is slower than later ones. No request may be begun during this."""
    await execute(services, Request(0, {"kind": "inline", "code": "0", "label": "", "hold": [], "last": True}, b""))
    services.interpreter.forget_rehearsal()
