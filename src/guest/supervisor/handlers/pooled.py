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
    """Imports the libraries, readies what an install needs, and rehearses a run. An owner ends it."""
    is_taken = services.ownership.is_taken
    if services.config.preload and not is_taken() and await services.interpreter.preload() and not is_taken():
        await services.loop.first(services.installs.prepare_ahead())
        if not is_taken():
            services.channel.pause_reading(services.loop.spawn(_rehearse(services)))
    return {}


async def give_way(services: Services, request: Request) -> Json:
    services.interpreter.pause_preloading(paused=request.args["paused"])
    return {}


async def _rehearse(services: Services) -> None:
    """A first run is slower than later ones. No request may be begun during this."""
    await execute(services, Request(0, {"kind": "inline", "code": "0", "label": "", "hold": [], "last": True}, b""))
    services.interpreter.forget_rehearsal()
