"""How the files under a path differ from their baseline, and the content of either side."""

from __future__ import annotations

import os

from ...shared import codec
from ...shared.layout import OWN_FOLDER, WORKSPACE
from ...shared.typing_lite import Json
from ..core.channel import Request
from ..core.errors import Refusal
from ..files.entry import FOLDER, PIPE, Entry
from ..files.guard import is_within, shown
from ..history.changes import same
from ..services import Services

_ROWS_AT_ONCE = 500


def in_workspace(services: Services, path: str) -> str:
    """Relative, and with no link in it. The end of it need not exist."""
    missing: list[str] = []
    while True:
        try:
            with services.guard.resolve(path, follow=bool(missing)) as resolved:
                whole = "/".join([resolved.path, *missing])
            break
        except FileNotFoundError:
            path, name = os.path.split(path)
            missing.insert(0, name)
    if not is_within(whole, WORKSPACE) or is_within(whole, f"{WORKSPACE}/{OWN_FOLDER}"):
        raise Refusal("path_outside_workspace", f"{shown(whole)} is not a place for your files in the workspace.")
    return whole[len(WORKSPACE) + 1 :]


async def compare(services: Services, request: Request) -> Json:
    """The stream gets a line for each path, with its baseline and what it is now: src/sandbox/baseline.ts."""
    stream, recorder = services.channel.stream(request.args["stream"]), services.recorder
    with stream:
        await recorder.loaded
        async with recorder.lock:
            await recorder.catch_up()
            top, baselines, state = (
                in_workspace(services, request.args["path"]),
                recorder.baselines,
                recorder.journal.state,
            )
            root = baselines.root_of(top)
            inner = [each for each in baselines.origins if each != top and (not top or is_within(each, top))]
            inner = [each for each in inner if baselines.origins[each]]
            reply: Json = {"top": top, "root": root, "origin": baselines.origins.get(root or ""), "inner": inner[:100]}
            reply["exists"] = not top or top in state
            lines = []
            for path in {*baselines.entries, *state}:
                related = not top or is_within(path, top) or is_within(top, path)
                if related and not any(is_within(path, each) for each in inner):
                    lines.append(await _row(services, path, baselines.entries.get(path), state.get(path)))
                await services.loop.yield_if_due()
        for start in range(0, len(lines), _ROWS_AT_ONCE):
            await stream.write(b"".join(lines[start : start + _ROWS_AT_ONCE]))
        stream.end()
    return reply


async def _row(services: Services, path: str, base: Entry | None, now: Entry | None) -> bytes:
    if now and now.content is None:
        if base and same(Entry(*base[:3], None, base.modified_ns), now):
            now = base
        else:
            with services.guard.resolve(f"{WORKSPACE}/{path}", follow=False) as resolved:
                fd = resolved.open(os.O_RDONLY)
            with open(fd, "rb"):
                content, size = await services.recorder.journal.store.take(fd, now.size, keep=False)
            now = Entry(now.kind, now.mode, size, content, now.modified_ns)
    sides = [each and [each.kind, each.mode, each.size, each.content or ""] for each in (base, now)]
    return codec.encode([path, *sides]) + b"\n"


async def chunk(services: Services, request: Request) -> Json:
    request.reply_body = services.recorder.journal.store.read(request.args["digest"])
    return {}


def note_upload(services: Services, top: str, paths: set[str]) -> None:
    """An upload is a baseline too, with no origin. One into an import is a change to that."""
    baselines, journal = services.recorder.baselines, services.recorder.journal
    root = baselines.root_of(top)
    if root is not None and baselines.origins[root]:
        return
    imports = [each for each, origin in baselines.origins.items() if origin]
    own = (path for path in paths if not any(is_within(path, each) for each in imports))
    entries = {path: entry for path in own if (entry := journal.state.get(path)) and entry.kind != PIPE}
    if any(entry.kind != FOLDER for entry in entries.values()):
        baselines.update(entries, {top: {}} if root is None or root == "" != top else {})
