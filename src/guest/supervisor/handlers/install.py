"""An install in steps, so that the host can judge the exact changes before any is made.

`plan` resolves. `stage` installs into the staging environment. `commit` moves the result in, or `discard` drops it.
The host runs one install at a time in a session.
"""

from __future__ import annotations

import os

from ...shared.layout import PACKAGES, USER, WORKSPACE
from ...shared.typing_lite import Json
from ..core import loop
from ..core.channel import Call
from ..core.config import config
from ..core.errors import Refusal, refusal_for
from ..execution import watchdog
from ..execution import workers as interpreters
from ..execution.output import Capture
from ..execution.run import Run, active, require_no_dry_run
from ..files import guard
from ..files.disk import disk
from ..history import recorder as workspace
from ..install import installer, staging
from ..packages import distributions, environment, moves
from ..packages.distributions import Distribution

_copies: dict[str, str] = {}
_call = 0
# Work on the staging environment between installs, which the next one waits for.
_upkeep: loop.Future[None] | None = None


def prepare_ahead() -> loop.Future[None]:
    """For a sandbox that waits in the pool."""
    global _upkeep

    async def prepare() -> None:
        await staging.create_ahead()
        await installer.warm_up()

    _upkeep = loop.spawn(prepare())
    return _upkeep


async def plan(call: Call) -> Json:
    try:
        present, result = await _run_installer(call, resolve_only=True)
        return result if result["exit"] else {**result, **_difference(installer.resolved(), present)}
    finally:
        _clear_soon()


async def stage(call: Call) -> Json:
    try:
        present, result = await _run_installer(call, resolve_only=False)
    except Exception:
        _clear_soon()
        raise
    if result["exit"]:
        _clear_soon()
        return result
    listed = [{"name": each.name, "version": each.version} for each in staging.arrivals().values()]
    return {**result, **_difference(listed, present)}


async def discard(_: Call) -> Json:
    _clear_soon()
    return {}


def _clear_soon() -> None:
    global _upkeep

    async def clear(earlier: loop.Future[None] | None) -> None:
        await loop.sleep(0)
        # Of two at once, the second could end first, and the other would go on to delete the next install's files.
        if earlier:
            await loop.first(earlier)
        await staging.clear()

    _upkeep = loop.spawn(clear(_upkeep))


def _difference(arriving: list[Json], present: dict[str, Distribution]) -> Json:
    replaced = [present[each["name"]] for each in arriving if each["name"] in present]
    return {"installed": arriving, "removed": [{"name": each.name, "version": each.version} for each in replaced]}


async def _run_installer(call: Call, *, resolve_only: bool) -> tuple[dict[str, Distribution], Json]:
    global _call
    require_no_dry_run()
    this = active[call.id] = Run(Capture(call.id, spill=False))
    try:
        if _upkeep:
            await loop.first(_upkeep)
        async with workspace.Activity(call.args["label"]) as activity:
            _call = activity.call or 0
            await disk.admit(0)
            environment.ensure()
            present = distributions.visible()
            await staging.create(present)
            requirements = await _requirement_lines(this, call.args)
            watchdog.quicken()
            code = (
                1 if this.stop_reason else await installer.run(this, call.args, requirements, resolve_only=resolve_only)
            )
            this.ended.set(None)
            if this.stopped:
                await this.stopped
            await watchdog.check_disk(walk=False)
        _give_to_user(list(activity.changes))
        stopped = {"stopped": this.stop_reason, "disk": this.disk_when_stopped} if this.stop_reason else {}
        return present, {"exit": code or len(stopped), **stopped}
    finally:
        del active[call.id]
        this.ended.set(None)
        call.before_reply = await this.sink.finish()


async def _requirement_lines(this: Run, args: Json) -> list[str]:
    from urllib.parse import quote

    _copies.clear()
    lines = list(args["requirements"])
    for index, local in enumerate(args["paths"]):
        try:
            with guard.resolve(local["path"]) as place:
                if not place.stat():
                    raise FileNotFoundError(2, "not found")
        except OSError as error:
            raise refusal_for(error, guard.shown(local["path"])) from None
        path = place.path
        if os.path.isdir(path) and any(guard.is_within(path, share) for share in config.shares):
            copy = await staging.copy_project(path, index, lambda: bool(this.stop_reason))
            _copies[copy], path = path, copy
        lines.append(f"{'-e ' if local['editable'] else ''}file://{quote(path)}{local['extras']}")
    return lines


def _give_to_user(paths: list[str]) -> None:
    """What a build left in the workspace has the installer's group."""
    for path in paths:
        try:
            with guard.resolve(f"{WORKSPACE}/{path}", follow=False) as place:
                os.chown(place.name, USER, USER, dir_fd=place.folder, follow_symlinks=False)
        except (OSError, Refusal):
            continue


async def commit(call: Call) -> Json:
    try:
        await disk.admit(0)
        staged = staging.arrivals()
        paths = staging.paths_to_move(staged, _copies)
        async with workspace.Change(call.args["label"], _call) as change:
            own, seen = distributions.of_session(), distributions.visible()
            going = [each for name, each in own.items() if name in staged]
            with staging.as_installer():
                sizes = {"attic_bytes": moves.size_of(going), "installed_bytes": moves.size_of(staged.values())}
            room = moves.new_room()
            os.rename(staging.ENV, f"{PACKAGES}/{room}/new")
            planned = moves.removal(going, (each for each in own.values() if each not in going), room)
            for path in paths:
                moves.arrival(f"{room}/new", path, room, planned)
            moves.carry_out(planned, workspace.journal, strict=True)
            versions = [
                [name, seen[name].version if name in seen else None, new.version] for name, new in staged.items()
            ]
            await change.record(moves=planned, packages=versions, **sizes)
    finally:
        _clear_soon()
    return {"notices": await interpreters.packages_changed(moves.top_level_names(planned)) + workspace.take_notices()}
