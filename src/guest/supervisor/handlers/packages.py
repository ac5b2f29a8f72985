"""Listing and removing packages."""

from __future__ import annotations

from ...shared.typing_lite import Json
from ..core.channel import Request
from ..core.errors import Refusal
from ..core.users import AsUser
from ..history import trash
from ..history.activities import Change
from ..packages import distributions, moves
from ..services import Services


async def uninstall(services: Services, request: Request) -> Json:
    async with Change(services.recorder, request.args["label"]) as change:
        own, image = distributions.of_session(), distributions.of_image()
        names = dict.fromkeys(request.args["names"])
        for name in names:
            if name not in own and name in image:
                raise Refusal(
                    "package_in_image", f"{name} is part of the image, which is read-only. Nothing was removed."
                )
            if name not in own:
                raise Refusal("not_installed", f"{name} is not installed. Nothing was removed.")
        going = [own.pop(name) for name in names]
        removed = [{"name": each.name, "version": each.version} for each in going]
        notices = [f"The image's own {name} {image[name].version} shows again." for name in names if name in image]
        if request.args["preview"]:
            return {"removed": removed, "notices": notices}
        with AsUser():
            size = moves.size_of(going)
        planned = moves.removal(going, own.values(), trash.new_folder())
        moves.carry_out(planned, services.recorder.journal, strict=True)
        versions = [[d.name, d.version, image[d.name].version if d.name in image else None] for d in going]
        await change.record(moves=planned, packages=versions, attic_bytes=size)
    notices += await services.workers.packages_changed(moves.top_level_names(planned))
    return {"removed": removed, "notices": notices + services.recorder.take_notices()}


async def list_packages(services: Services, _: Request) -> Json:
    image = distributions.of_image()
    listed = sorted(distributions.visible().items())[:5000]
    return {"packages": [{"name": n, "version": d.version, "in_image": image.get(n) is d} for n, d in listed]}
