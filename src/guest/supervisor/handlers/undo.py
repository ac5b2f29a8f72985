"""Listing checkpoints, going back to one, and finishing that after a crash."""

from __future__ import annotations

from ...shared.layout import WORKSPACE
from ...shared.typing_lite import Json
from ..core.channel import Request
from ..core.errors import Refusal
from ..history import changes, trash
from ..history.journal import Checkpoint
from ..packages import moves
from ..services import Services
from .undo_plan import UndoPlan


async def checkpoints(services: Services, request: Request) -> Json:
    await services.recorder.loaded
    async with services.recorder.lock:
        await services.recorder.catch_up()
    kept = services.recorder.journal.checkpoints
    listed = [
        {
            "id": point.id,
            "time": point.fields["time"],
            "label": point.fields["label"],
            "counts": changes.summary(point.changes)["counts"],
        }
        for point in reversed(kept[-request.args["limit"] :])
    ]
    return {"checkpoints": listed, "total": len(kept)}


async def undo(services: Services, request: Request) -> Json:
    await services.recorder.loaded
    async with services.recorder.lock:
        services.recorder.require_idle("Undo")
        # The full scan also finds what left no event, so that the undo can itself be undone.
        await services.recorder.catch_up(everything=True)
        target = _target(services, request.args.get("checkpoint"))
        plan = UndoPlan(services, target)
        held = plan.held_files()
        if held and not request.args["preview"]:
            await services.workers.close_databases([f"{WORKSPACE}/{path}" for path in held])
            # No checkpoint is dropped for this, as the target's might be.
            await services.recorder.settle("databases closed for an undo", None, trim=False)
            plan = UndoPlan(services, target)
        notices = plan.warnings()
        if request.args["preview"]:
            made = plan.changes
        else:
            services.recorder.journal.intend({"undo": target.id})
            made = await plan.carry_out(notices, plan.held_files())
        if held:
            state = "Would be left" if request.args["preview"] else "Still"
            notices.append(
                f"{state} open on the old content, so writes are lost until you reopen: {changes.names(held)}."
            )
    if not request.args["preview"]:
        await services.disk.measure_if_tight()
    return {
        "checkpoint": target.id,
        "label": target.fields["label"],
        "changes": changes.summary(made),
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
        await UndoPlan(services, _target(services, begun)).carry_out(notices, [])
        for notice in notices:
            services.recorder.notify(notice)
    await trash.empty(services.loop, journal.checkpoints)


def _target(services: Services, wanted: int | None) -> Checkpoint:
    journal = services.recorder.journal
    found = journal.last_call() if wanted is None else next((p for p in journal.checkpoints if p.id == wanted), None)
    if found:
        return found
    if not journal.checkpoints:
        raise Refusal("nothing_to_undo", "No call has changed this session's files or packages.")
    kept = f"{journal.checkpoints[0].id} to {journal.checkpoints[-1].id}"
    raise Refusal("unknown_checkpoint", f"There is no checkpoint {wanted}. Those kept are {kept}.")
