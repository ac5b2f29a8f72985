"""The `uninstall` request."""

from __future__ import annotations

from ...shared.typing_lite import Json
from ..core.channel import Call
from ..core.errors import Refusal
from ..core.users import AsUser
from ..execution import workers as interpreters
from ..history import recorder as workspace
from ..packages import distributions, moves


async def uninstall(call: Call) -> Json:
    async with workspace.Change(call.args["label"]) as change:
        own, image = distributions.of_session(), distributions.of_image()
        names = dict.fromkeys(call.args["names"])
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
        if call.args["preview"]:
            return {"removed": removed, "notices": notices}
        with AsUser():
            size = moves.size_of(going)
        planned = moves.removal(going, own.values(), moves.new_room())
        moves.carry_out(planned, workspace.journal, strict=True)
        versions = [[d.name, d.version, image[d.name].version if d.name in image else None] for d in going]
        await change.record(moves=planned, packages=versions, attic_bytes=size)
    notices += await interpreters.packages_changed(moves.top_level_names(planned))
    return {"removed": removed, "notices": notices + workspace.take_notices()}
