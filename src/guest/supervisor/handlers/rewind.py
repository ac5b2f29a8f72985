"""Takes files, packages and variables back together. The variables are loaded by the next cell, in a new worker."""

from __future__ import annotations

from ...shared.typing_lite import Json
from ..core.channel import Request
from ..core.errors import Refusal
from ..execution.interpreter import LIVE
from ..history import changes
from ..services import Services
from ..variables import wording
from .undo import describe
from .undo_plan import UndoPlan


async def rewind(services: Services, request: Request) -> Json:
    persistence, recorder = services.variables, services.recorder
    await recorder.loaded
    if not persistence.enabled:
        why = "Variables are not saved in this session, so they cannot be rewound. health_check says why."
        raise Refusal("variables_unavailable", why)
    # So that a second undo can reverse this one.
    await persistence.save_now()
    async with persistence.lock, recorder.lock:
        recorder.require_idle("Undo")
        await recorder.catch_up(thorough=True)
        target = _Target(services, request.args.get("checkpoint"))
        manifest = persistence.snapshots.manifest(target.state["snapshot"])
        if target.state["snapshot"] and not manifest:
            raise Refusal("history_damaged", "The variables of that time are damaged.")
        notices = target.notices + _losses(services, manifest)
        if not request.args["preview"]:
            await _end_worker(services)
        plan = UndoPlan(services, target.number, request.args["label"])
        notices += plan.warnings()
        # Later executions are taken back too, even if they changed no file.
        made, digest = plan.changes, f"{plan.digest()[:40]}-{persistence.last_change()}"
        if not request.args["preview"]:
            await recorder.database.files_synced()
            # In one commit with the intent, so that the files follow after any crash.
            call = persistence.begin(
                plan.label, "rewind", f"# undo, with variables, to before checkpoint {target.name}"
            )
            persistence.end(call, "ok")
            persistence.states.add(call.number, target.state["snapshot"], target.state["from"])
            persistence.is_reported = True
            recorder.journal.intend({"undo": target.number})
            made = await plan.carry_out(notices, plan.held_files())
            notices.append(f"To reverse this after other calls, undo with variables to checkpoint {call.number}.")
    return {
        "checkpoint": target.name,
        "label": target.label,
        "changes": changes.summary(made, request.args.get("offset", 0)),
        "digest": digest,
        "packages": plan.packages,
        "variables": wording.names(manifest),
        "notices": notices + ([] if request.args["preview"] else recorder.take_notices()),
    }


class _Target:
    """The last moment, at or before the one asked for, at which the variables were saved."""

    def __init__(self, services: Services, wanted: int | None) -> None:
        find, floor = services.recorder.calls.find, services.recorder.journal.floor
        last = find("kind NOT NULL AND since >= ? ORDER BY since DESC LIMIT 1", floor)
        if not (name := wanted or (last[0]["number"] if last else 0)):
            raise Refusal("nothing_to_undo", "No code has run in this session.")
        self.name, self.label = name, describe(services, name)
        # A cell that was running at that moment goes back whole.
        earlier = find("since < ? AND kind = 'inline' ORDER BY since DESC LIMIT 1", name)
        self.number = earlier[0]["number"] if earlier and earlier[0]["ended"] >= name else name
        state = services.variables.states.before(self.number)
        if not state or min(self.number, state["until"] or self.number) < floor:
            why = f"The variables from before checkpoint {name} are gone: a reset or newer ones took their place."
            raise Refusal("unknown_checkpoint", why)
        self.state = state
        self.notices: list[str] = []
        if state["until"] and state["until"] < self.number:
            together = find("since >= ? AND since < ? AND kind NOT NULL ORDER BY since", state["until"], self.number)
            self.notices = [
                f"These calls were saved together with it, so they are undone too: {wording.calls(together)}."
            ]
            self.number = state["until"]


def _losses(services: Services, manifest: Json | None) -> list[str]:
    """What cannot be saved goes with the worker, whether or not it was there at that time."""
    then = manifest["lost"] if manifest else []
    names = {entry["name"] for entry in then}
    now = [entry for entry in (services.variables.manifest() or {}).get("lost", ()) if entry["name"] not in names]
    unsaved = ["The present variables could not be saved, so a second undo would not bring them back."]
    return (
        unsaved * bool(services.variables.states.latest["until"] and services.interpreter.state == LIVE)
        + wording.losses("Gone afterwards", then)
        + wording.differences("Not as it was then", manifest)
        + wording.losses("A second undo would not bring back", now)
    )


async def _end_worker(services: Services) -> None:
    async with services.interpreter.busy:
        worker = services.interpreter.worker
        services.interpreter.restart()
        await worker.process.exit
