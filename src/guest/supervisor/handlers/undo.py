"""Listing checkpoints, going back to one, and finishing that after a crash."""

from __future__ import annotations

from ...shared.layout import WORKSPACE
from ...shared.typing_lite import Json
from ..core.channel import Request
from ..core.errors import Refusal
from ..history import changes, trash
from ..packages import moves
from ..services import Services
from ..variables import wording
from ..variables.timeline import STEP_CHECKPOINTS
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
        # This also finds what left no event, so that the undo can itself be undone.
        await services.recorder.catch_up(closely=True)
        name, target, label = _target(services, request.args.get("checkpoint"))
        plan = UndoPlan(services, target, name)
        held = plan.held_files()
        if held and not request.args["preview"]:
            await services.workers.close_databases([f"{WORKSPACE}/{path}" for path in held])
            # No checkpoint is dropped for this, as the target's might be.
            await services.recorder.settle("databases closed for an undo", None, trim=False)
            plan = UndoPlan(services, target, name)
        notices, digest = plan.warnings(), plan.digest()
        if request.args["preview"]:
            notices += _only_variables(services) if "checkpoint" not in request.args else []
            made = plan.changes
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
        "checkpoint": name,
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
    await trash.empty(services.loop, journal.checkpoints)


def locate(services: Services, wanted: int) -> tuple[int, str]:
    """The first checkpoint of files that going back to `wanted` takes back, and the words for it."""
    journal = services.recorder.journal
    oldest = journal.checkpoints[0].id if journal.checkpoints else journal.next_id
    step = services.variables.timeline.step_at(wanted) if wanted > STEP_CHECKPOINTS else None
    if step and step["files"][0] >= oldest:
        return step["files"][0], wording.excerpt(step)
    if point := next((point for point in journal.checkpoints if point.id == wanted), None):
        return point.id, point.fields["label"]
    if not journal.checkpoints:
        raise _nothing_to_undo(services)
    kept = f"{oldest} to {journal.checkpoints[-1].id}"
    raise Refusal("unknown_checkpoint", f"There is no checkpoint {wanted}. Those kept are {kept}.")


def _target(services: Services, wanted: int | None) -> tuple[int, int, str]:
    last = services.recorder.journal.last_call()
    if not (name := wanted or (last and last.id)):
        raise _nothing_to_undo(services)
    return name, *locate(services, name)


def _nothing_to_undo(services: Services) -> Refusal:
    why = ["No call has changed this session's files or packages.", *_only_variables(services)]
    return Refusal("nothing_to_undo", " ".join(why))


def _only_variables(services: Services) -> list[str]:
    steps = services.variables.timeline.steps
    if not steps or steps[-1]["kind"] != "inline" or steps[-1]["files"][0] != services.recorder.journal.next_id:
        return []
    hint = " To take that back, pass `variables: true`." if services.variables.enabled else ""
    return [f"The last execution, `{wording.excerpt(steps[-1])}`, changed only variables.{hint}"]
