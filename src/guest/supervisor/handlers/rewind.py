"""Takes files, packages and variables back together. The variables are loaded by the next cell, in a new worker."""

from __future__ import annotations

from ...shared.typing_lite import Json
from ..core.channel import Request
from ..core.errors import Refusal
from ..history import changes
from ..services import Services
from ..variables import wording
from .undo import locate
from .undo_plan import UndoPlan


async def rewind(services: Services, request: Request) -> Json:
    keeper, recorder = services.variables, services.recorder
    await recorder.loaded
    if not keeper.enabled:
        why = "Variables are not saved in this session, so they cannot be rewound. health_check says why."
        raise Refusal("variables_unavailable", why)
    # So that a second undo can reverse this one.
    await keeper.save_now()
    async with keeper.saver.lock, recorder.lock:
        recorder.require_idle("Undo")
        await recorder.catch_up(closely=True)
        target = _Target(services, request.args.get("checkpoint"))
        manifest = keeper.snapshots.manifest(target.state["snapshot"])
        if target.state["snapshot"] and not manifest:
            raise Refusal("history_damaged", "The variables of that time are damaged.")
        notices = target.notices + _losses(services, manifest)
        if not request.args["preview"]:
            await _end_worker(services)
        plan = UndoPlan(services, target.files, target.name)
        notices += plan.warnings()
        made, digest = plan.changes, plan.digest()
        if not request.args["preview"]:
            intent = {"undo": target.files, "variables": target.state, "name": target.name}
            recorder.journal.intend({**intent, "checkpoint": recorder.journal.next_id})
            first = recorder.journal.next_id
            made = await plan.carry_out(notices, plan.held_files())
            _go_back(services, target.state, target.name, first)
            notices.append(f"To reverse this after other calls, undo with variables to checkpoint {first}.")
    return {
        "checkpoint": target.name,
        "label": target.label,
        "changes": changes.summary(made, request.args.get("offset", 0)),
        # Later executions are taken back too, even if they changed no file.
        "digest": f"{digest[:40]}-{keeper.timeline.last_number}",
        "packages": plan.packages,
        "variables": wording.names(manifest),
        "notices": notices + ([] if request.args["preview"] else recorder.take_notices()),
    }


def recover_variables(services: Services, intents: list[Json]) -> None:
    """After a crash, when the files of a rewind have been seen to."""
    for intent in intents:
        if "variables" in intent and services.variables.enabled:
            _go_back(services, intent["variables"], intent["name"], intent["checkpoint"])


class _Target:
    """The last moment, at or before the one asked for, at which the variables were saved."""

    def __init__(self, services: Services, wanted: int | None) -> None:
        timeline = services.variables.timeline
        name = wanted or next(filter(None, map(timeline.checkpoint_of, reversed(timeline.steps))), None)
        if not name:
            raise Refusal("nothing_to_undo", "No code has run in this session.")
        self.name, (self.files, self.label) = name, locate(services, name)
        step = timeline.step_at(name)
        number = step["number"] if step else timeline.last_number + 1
        state = timeline.state_before(number)
        forgotten = step is not None and step is timeline.steps[0] and step["files"][0] > self.files and number > 1
        if not state or forgotten:
            why = f"The variables from before checkpoint {name} are gone: a reset or newer ones took their place."
            raise Refusal("unknown_checkpoint", why)
        self.state = state
        files = min(self.files, step["files"][0]) if step else self.files
        self.notices: list[str] = []
        if state["until"] and state["until"][0] < number:
            first, files = state["until"]
            together = [each for each in timeline.steps if first <= each["number"] < number]
            self.notices = [f"These calls were not saved apart, and go back too: {wording.calls(together)}."]
        if files != self.files:
            self.files = locate(services, files)[0]


def _losses(services: Services, manifest: Json | None) -> list[str]:
    """What cannot be saved goes with the worker, whether or not it was there at that time."""
    then = manifest["lost"] if manifest else []
    names = {entry["name"] for entry in then}
    now = [entry for entry in (services.variables.manifest() or {}).get("lost", ()) if entry["name"] not in names]
    unsaved = ["The present variables could not be saved, so a second undo would not bring them back."]
    return (
        unsaved * bool(services.variables.timeline.latest["until"] and services.workers.persistent.used)
        + wording.losses("Gone afterwards", then)
        + wording.losses("A second undo would not bring back", now)
    )


async def _end_worker(services: Services) -> None:
    async with services.workers.busy:
        worker = services.workers.persistent
        worker.used = False
        services.workers.restart()
        await worker.process.exit


def _go_back(services: Services, state: Json, name: int, first_checkpoint: int) -> None:
    keeper = services.variables
    step = keeper.timeline.begin("rewind", f"# undo, with variables, to before checkpoint {name}", first_checkpoint)
    keeper.timeline.end(step, "ok", services.recorder.journal.next_id)
    keeper.timeline.add_state(step["number"], state["snapshot"], state["from"])
    keeper.told = True
