"""Saying whose the volume is, and that it is still in use."""

from __future__ import annotations

from ...shared.typing_lite import Json
from ..core.channel import Request
from ..services import Services


async def take(services: Services, request: Request) -> Json:
    services.ownership.take(request.args["claim"])
    services.interpreter.preloading.begin_session()
    return {}


async def touch(services: Services, _: Request) -> Json:
    services.ownership.touch()
    return {}
