"""An install in steps, so that the host can judge the exact changes before any is made.

`plan` resolves. `stage` installs into the staging environment. `commit` moves the result in, or `discard` drops it.
"""

from __future__ import annotations

import os

from ...shared.layout import PACKAGES, USER, WORKSPACE
from ...shared.typing_lite import Json
from ..core.channel import Request
from ..core.errors import Refusal, refusal_for
from ..execution.run import Run
from ..files.guard import is_within, shown
from ..history import trash
from ..history.activities import Activity, Change
from ..install import installer, staging
from ..packages import distributions, environment, moves
from ..packages.distributions import Distribution
from ..services import Services


async def plan(services: Services, request: Request) -> Json:
    try:
        present, result = await _run_installer(services, request, resolve_only=True)
        return result if result["exit"] else {**result, **_difference(installer.read_plan(), present)}
    finally:
        services.installs.clear_soon()


async def stage(services: Services, request: Request) -> Json:
    try:
        present, result = await _run_installer(services, request, resolve_only=False)
    except Exception:
        services.installs.clear_soon()
        raise
    if result["exit"]:
        services.installs.clear_soon()
        return result
    listed = [{"name": each.name, "version": each.version} for each in staging.distributions_staged().values()]
    return {**result, **_difference(listed, present)}


async def discard(services: Services, _: Request) -> Json:
    services.installs.clear_soon()
    return {}


def _difference(arriving: list[Json], present: dict[str, Distribution]) -> Json:
    replaced = [present[each["name"]] for each in arriving if each["name"] in present]
    return {
        "installed": arriving,
        "removed": [{"name": each.name, "version": each.version} for each in replaced],
        "covered": [each.name for each in replaced if distributions.of_image().get(each.name) is each],
    }


async def _run_installer(
    services: Services, request: Request, *, resolve_only: bool
) -> tuple[dict[str, Distribution], Json]:
    services.runs.require_no_dry_run()
    installs, output = services.installs, services.capture(request.id, spill=False)
    run = services.runs.active[request.id] = Run(services.loop, services.runs, output)
    try:
        if installs.upkeep:
            await services.loop.first(installs.upkeep)
        async with Activity(services.recorder, request.args["label"]) as activity:
            await services.disk.admit(0)
            environment.ensure(services.config)
            present = distributions.visible()
            await installs.staging.create(present)
            requirements = await _requirement_lines(services, run, request.args)
            services.watchdog.speed_up()
            code = (
                1
                if run.stop_reason
                else await installs.installer.run(run, request.args, requirements, resolve_only=resolve_only)
            )
            run.ended.set(None)
            if run.stopped:
                await run.stopped
            await services.watchdog.check_disk(walk=False)
        _give_to_user(services, list(activity.changes))
        stopped = {"stopped": run.stop_reason, "disk": run.disk_when_stopped} if run.stop_reason else {}
        return present, {"exit": code or len(stopped), **stopped}
    finally:
        del services.runs.active[request.id]
        run.ended.set(None)
        request.before_reply = await run.output.finish()


async def _requirement_lines(services: Services, run: Run, args: Json) -> list[str]:
    from urllib.parse import quote

    services.installs.copies.clear()
    lines = list(args["requirements"])
    for index, local in enumerate(args["paths"]):
        try:
            with services.guard.resolve(local["path"]) as resolved:
                if not resolved.stat():
                    raise FileNotFoundError(2, "not found")
        except OSError as error:
            raise refusal_for(error, shown(local["path"])) from None
        path = resolved.path
        if os.path.isdir(path) and any(is_within(path, share) for share in services.config.shares):
            copy = await staging.copy_project(services.loop, path, index, lambda: bool(run.stop_reason))
            services.installs.copies[copy], path = path, copy
        lines.append(f"{'-e ' if local['editable'] else ''}file://{quote(path)}{local['extras']}")
    return lines


def _give_to_user(services: Services, paths: list[str]) -> None:
    """What a build left in the workspace has the installer's group."""
    for path in paths:
        try:
            with services.guard.resolve(f"{WORKSPACE}/{path}", follow=False) as resolved:
                os.chown(resolved.name, USER, USER, dir_fd=resolved.folder, follow_symlinks=False)
        except (OSError, Refusal):
            continue


async def commit(services: Services, request: Request) -> Json:
    try:
        await services.disk.admit(0)
        staged = staging.distributions_staged()
        paths = staging.paths_to_move(staged, services.installs.copies)
        async with Change(services.recorder, request.args["label"]) as change:
            own, seen = distributions.of_session(), distributions.visible()
            going = [each for name, each in own.items() if name in staged]
            with staging.as_installer():
                sizes = {"attic_bytes": moves.size_of(going), "installed_bytes": moves.size_of(staged.values())}
            folder = trash.new_folder()
            os.rename(staging.ENV, f"{PACKAGES}/{folder}/new")
            planned = moves.removal(going, (each for each in own.values() if each not in going), folder)
            for path in paths:
                moves.plan_install(f"{folder}/new", path, folder, planned)
            moves.carry_out(planned, services.recorder.journal, strict=True)
            versions = [
                [name, seen[name].version if name in seen else None, new.version] for name, new in staged.items()
            ]
            await change.record(moves=planned, packages=versions, **sizes)
    finally:
        services.installs.clear_soon()
    notices = await services.workers.packages_changed(moves.top_level_names(planned))
    return {"notices": notices + services.recorder.take_notices()}
