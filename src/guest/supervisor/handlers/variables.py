"""Loading and saving the session's variables, and listing the executions that made them."""

from __future__ import annotations

from ...shared.typing_lite import Json
from ..core.channel import Request
from ..execution.run import Run
from ..history import changes
from ..history.activities import Activity
from ..history.changes import Changes
from ..history.put_back import put_back
from ..services import Services
from ..variables import wording
from ..variables.load import Load

_LISTED = 100
_LISTED_CHARACTERS = 100_000


async def save(services: Services, _: Request) -> Json:
    """Before the sandbox is stopped."""
    await services.recorder.loaded
    await services.recorder.stored()
    if services.variables.enabled:
        services.variables.end_load()
    await services.variables.save_now()
    return {}


async def load(services: Services, request: Request) -> Json:
    keeper = services.variables
    run = services.runs.active[request.id] = Run(
        services.loop, services.runs, services.capture(request.id, spill=False)
    )
    try:
        services.runs.require_no_dry_run()
        await keeper.settled()
        alone = not services.workers.has_background_work() and not services.recorder.activities
        activity = Activity(services.recorder, "loading the saved variables", dry=True)
        async with activity, services.workers.in_use():
            if "reviewed" in request.args:
                services.tool_writes.accept(request.args["reviewed"], forget=False)
            notices = await _load(services, run) if keeper.awaits_loading else []
        if activity.changes:
            notices += await _undo_imports(services, activity.changes, alone=alone and len(services.runs.active) == 1)
    finally:
        del services.runs.active[request.id]
        run.ended.set(None)
        services.runs.forget_pids()
        request.before_reply = await run.output.finish()
    return {"notices": notices, "stopped": run.stop_reason} if run.stop_reason else {"notices": notices}


async def _undo_imports(services: Services, made: Changes, *, alone: bool) -> list[str]:
    """The user's modules run again as they are imported, and may write over later work."""
    restored: list[str] = []
    if alone:
        async with services.recorder.lock:
            overwritten = {path: sides for path, sides in made.items() if sides[0]}
            restored, _ = await put_back(services.recorder, services.guard, overwritten, "loading variables")
    cause = "Loading the variables imported your modules again."
    others = sorted(made.keys() - set(restored))
    return [
        *([f"{cause} What that overwrote was put back: {changes.names(restored)}."] if restored else []),
        *([f"{cause} These changed meanwhile, which undo covers: {changes.names(others)}."] if others else []),
    ]


async def _load(services: Services, run: Run) -> list[str]:
    keeper, timeline = services.variables, services.variables.timeline
    state, manifest = timeline.latest, keeper.manifest()
    lost: list[Json] = []
    if manifest:
        attempts = keeper.new_load(manifest)
        while not await _attempt(services, run, attempts) and not run.stop_reason and attempts.blame():
            run.begin_again()
        keeper.end_load()
        if run.stop_reason and not attempts.done.done:
            return []
        lost = ([] if keeper.told else manifest["lost"]) + attempts.lost()
    worker = services.workers.running()
    worker.used, worker.aliases = True, manifest["aliases"] if manifest else {}
    keeper.saver.forget_interpreter()
    notices = [] if keeper.told else _describe(services, state, manifest)
    keeper.told = False
    if state["until"]:
        timeline.add_state(timeline.last_number, state["snapshot"], state["from"])
        timeline.last_change = timeline.last_number
    return notices + wording.losses("Did not come back", lost) + ([wording.REBUILD] if lost or state["until"] else [])


async def _attempt(services: Services, run: Run, load: Load) -> bool:
    worker = services.workers.running()
    run.mark_start()
    run.leader = worker.process.pid
    mark = worker.connection.expect(lambda message: load.on_message(worker.connection, message))
    worker.connection.send({"do": "load", "mark": mark, **load.begin(run)})
    await services.loop.first(load.done, worker.process.exit)
    run.ended.set(None)
    if run.stopped:
        await run.stopped
    worker.goes_on = load.done.done and bool(load.done.value.get("goes_on"))
    return load.done.done


def _describe(services: Services, state: Json, manifest: Json | None) -> list[str]:
    if state["snapshot"] and not manifest:
        return [f"The saved variables are damaged, so there are none. {wording.REBUILD}"]
    steps = services.variables.timeline.steps
    later = [step for step in steps if step["number"] > state["after"] and step["kind"] == "inline"]
    notices = [f"What these calls did to variables had not been saved: {wording.calls(later)}."] if later else []
    if not manifest or not state["from"]:
        return notices
    return [f"Variables are back as they were after the call `{state['from']['code']}`.", *notices]


async def executions(services: Services, _: Request) -> Json:
    """Newest first."""
    await services.recorder.stored()
    timeline = services.variables.timeline
    listed, room = [], _LISTED_CHARACTERS
    for step in reversed(timeline.steps[-_LISTED:]):
        if (room := room - len(step["code"])) < 0:
            break
        fields = {key: step[key] for key in ("time", "kind", "code", "cut", "status")}
        listed.append({**fields, "checkpoint": timeline.checkpoint_of(step)})
    return {"executions": listed, "total": timeline.last_number}
