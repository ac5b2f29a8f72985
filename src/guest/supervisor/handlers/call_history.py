"""What the history has of one call, for the console."""

from __future__ import annotations

from ...shared.typing_lite import Json
from ..core.channel import Request
from ..history import changes, preview
from ..services import Services


async def call_history(services: Services, request: Request) -> Json:
    args, recorder, timeline = request.args, services.recorder, services.variables.timeline
    await recorder.loaded
    async with recorder.lock:
        kept = recorder.journal.checkpoints
        own = [p for p in kept if p.fields.get("ref") == args["ref"] or p.id == args.get("checkpoint")]
        merged: changes.Changes = {}
        for point in own:
            changes.merge(merged, point.changes)
        step = next((step for step in timeline.steps if step["number"] == args.get("step")), None)
        checkpoint = own[0].id if own else timeline.checkpoint_of(step) if step else args.get("checkpoint")
        found = {"diffs": preview.diffs(recorder.journal.store, None, merged)}
    return {**found, "checkpoint": checkpoint} if checkpoint else found
