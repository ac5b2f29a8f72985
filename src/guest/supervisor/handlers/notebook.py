"""Writing the session as a notebook, into its workspace."""

from __future__ import annotations

from ...shared.typing_lite import Iterator, Json
from ..core import pipes
from ..core.channel import Request
from ..core.errors import Refusal
from ..files import tree
from ..files.guard import shown
from ..history.activities import Change
from ..history.transcript import Transcript
from ..notebook import formats
from ..notebook.cells import cells_of
from ..notebook.introduction import caveats_of, introduction
from ..notebook.outputs import Outputs
from ..notebook.selection import Item, Selection
from ..services import Services


async def export(services: Services, request: Request) -> Json:
    args, recorder = request.args, services.recorder
    if not services.config.keep_variables:
        raise Refusal("nothing_to_show", "This server keeps no code or output, as `sessions.keep_variables` is off.")
    async with Change(recorder, args["label"]) as change:
        transcript = Transcript(recorder.journal)
        selection = Selection(transcript)
        await selection.make(services.loop)
        cells, caveats = cells_of(selection.items), caveats_of(selection, args["secrets"])
        if not any(cell.item for cell in cells):
            raise Refusal("nothing_to_show", "No code has run in this session, or all of it has failed or been undone.")
        outputs, is_script = Outputs(services.guard, recorder.calls.masked), args["path"].endswith(".py")

        def outputs_of(item: Item, count: int) -> list[Json]:
            return list(outputs.of(transcript.rows("since = ?1 AND number = ?1", item.number)[0], count))

        if is_script and any(map(formats.needs_a_kernel, cells)):
            caveats.append("A cell has `await`, a `__future__` import or the like. So run the script cell by cell.")
        first = introduction(args["session"], selection.items, caveats)
        pieces = formats.as_script(first, cells) if is_script else formats.as_ipynb(first, cells, outputs_of)
        change.target = await _write(services, _free_path(services, args["path"], args["renames"]), pieces)
    notices = [f"Outside pymcp, it may not give the same results. {caveat}"[:2000] for caveat in caveats]
    if outputs.lost:
        notices.append(
            f"It lacks {outputs.lost} output(s) that were not kept, or are too large. A run makes them again."
        )
    return {"path": shown(change.target), "notices": notices + recorder.take_notices()}


def _free_path(services: Services, path: str, renames: bool) -> str:
    stem, _, extension = path.rpartition(".")
    count = 1
    while True:
        with services.guard.resolve(path, follow=False, make_parents=True) as resolved:
            if not resolved.stat():
                return path
        if not renames:
            raise Refusal("already_exists", f"{shown(path)} already exists, and an export replaces nothing.")
        count += 1
        path = f"{stem}-{count}.{extension}"


async def _write(services: Services, path: str, pieces: Iterator[str]) -> str:
    with services.guard.resolve(path, follow=False) as resolved:
        services.tool_writes.note(resolved.path)
        with tree.Replacement(resolved.folder, resolved.name, 0o644, only_new=True) as file:
            for piece in pieces:
                content = services.recorder.calls.masked(piece).encode(errors="replace")
                await services.disk.admit(len(content))
                pipes.write_file(file.fd, content)
                await services.loop.yield_if_due()
        return resolved.path
