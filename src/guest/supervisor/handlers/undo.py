"""Going back to a checkpoint, and finishing that after a crash."""

from __future__ import annotations

from ...shared.layout import WORKSPACE
from ...shared.typing_lite import Json
from ..core.channel import Request
from ..core.errors import Refusal
from ..history import changes, trash
from ..packages import moves
from ..services import Services
from ..variables import wording
from .undo_plan import UndoPlan


async def undo(services: Services, request: Request) -> Json:
    await services.recorder.loaded
    async with services.recorder.lock:
        services.recorder.require_idle("Undo")
        # This also finds what left no event, so that the undo can itself be undone.
        await services.recorder.catch_up(thorough=True)
        target = request.args.get("checkpoint") or services.recorder.journal.last_call()
        if not target:
            raise _nothing_to_undo(services)
        label, plan = describe(services, target), UndoPlan(services, target, request.args["label"])
        held = plan.held_files()
        if held and not request.args["preview"]:
            await services.interpreter.ask(
                {"do": "close_databases", "paths": [f"{WORKSPACE}/{path}" for path in held]}, 60
            )
            # No checkpoint is dropped for this, as the target's might be.
            await services.recorder.settle("databases closed for an undo", passive=True, trim=False)
            plan = UndoPlan(services, target, request.args["label"])
        notices, digest = plan.warnings(), plan.digest()
        if request.args["preview"]:
            notices += _only_variables(services) if "checkpoint" not in request.args else []
            made = plan.changes
        else:
            # What the undo replaces is on the disk first.
            await services.recorder.database.files_synced()
            if plan.is_one_step:
                services.recorder.database.commit()
            else:
                services.recorder.journal.intend({"undo": target})
            made = await plan.carry_out(notices, plan.held_files())
        if held:
            state = "Would be left" if request.args["preview"] else "Still"
            notices.append(
                f"{state} open on the old content, so writes are lost until you reopen: {changes.names(held)}."
            )
    if not request.args["preview"]:
        await services.disk.measure_if_tight()
    return {
        "checkpoint": target,
        "label": label,
        "changes": changes.summary(made, request.args.get("offset", 0)),
        "digest": digest,
        "packages": plan.packages,
        "notices": notices + services.recorder.take_notices(),
    }


async def recover(
    services: Services,
) -> None:
    """After a crash: package moves that had begun are taken back, and an undo that had begun is done again."""
    journal = services.recorder.journal
    intents = journal.intents
    for intent in reversed(intents):
        moves.take_back(intent.get("moves", []))
    begun = next((intent["undo"] for intent in intents if "undo" in intent), None)
    if begun is None:
        journal.intend(None)
    else:
        notices = ["An undo was interrupted, and has now been completed."]
        await UndoPlan(services, begun).carry_out(notices, [])
        for notice in notices:
            services.recorder.notify(notice)
    journal.database.commit()
    await trash.empty(services.loop, journal)


def describe(services: Services, checkpoint: int) -> str:
    """The words for a checkpoint that can be gone back to."""
    floor, last = services.recorder.journal.floor, services.recorder.calls.last_number
    if floor > last:
        raise _nothing_to_undo(services)
    if not floor <= checkpoint <= last:
        raise Refusal("unknown_checkpoint", f"There is no checkpoint {checkpoint}. Those kept are {floor} to {last}.")
    found = services.recorder.calls.find("since = ?", checkpoint)
    return str(found[0]["label"]) if found else "a call that is no longer listed"


def _nothing_to_undo(services: Services) -> Refusal:
    is_whole = services.recorder.journal.floor == 1
    since = "" if is_whole else " since its history starts"
    why = [f"No call has changed this session's files or packages{since}.", *_only_variables(services)]
    return Refusal("nothing_to_undo", " ".join(why))


def _only_variables(services: Services) -> list[str]:
    journal = services.recorder.journal
    steps = services.recorder.calls.find("kind NOT NULL AND since >= ? ORDER BY since DESC LIMIT 1", journal.floor)
    if (
        not steps
        or steps[0]["kind"] != "inline"
        or journal.database.read("SELECT 1 FROM steps WHERE since >= ? LIMIT 1", steps[0]["number"])
    ):
        return []
    hint = " To take that back, pass `variables: true`." if services.variables.enabled else ""
    return [f"The last execution, `{wording.excerpt(steps[-1])}`, changed only variables.{hint}"]
