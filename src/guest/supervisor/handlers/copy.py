"""Forking a session: its files, packages and variables, as one stream from one supervisor to another."""

from __future__ import annotations

import os

from ...shared.layout import ENVIRONMENT, LASTING_HOME, MB, SITE, WORKSPACE
from ...shared.typing_lite import Json
from ..core.channel import Request
from ..core.errors import Refusal
from ..core.hashing import digest
from ..core.stream import Reader, Stream
from ..core.text_files import write_text
from ..core.volume import UNFINISHED_FORK
from ..files import tool_writes, transfer, tree
from ..files.entry import chunks
from ..files.transfer import framed
from ..history.changes import same
from ..history.transcript import Transcript
from ..services import Services
from ..variables import wording

# Under `strict`, what nobody has reviewed yet must be so in the fork too.
_ROOTS = {"workspace": WORKSPACE, "packages": ENVIRONMENT, "home": LASTING_HOME, "unreviewed": tool_writes.FOLDER}


async def send(services: Services, request: Request) -> Json:
    persistence, recorder = services.variables, services.recorder
    with services.channel.stream(request.args["stream"]) as stream:
        await recorder.loaded
        await persistence.save_now()
        async with persistence.lock, recorder.lock:
            recorder.require_idle("A fork")
            await transfer.send(services.loop, stream, _ROOTS)
            state = persistence.states.latest
            for name in persistence.snapshots.chunks(state["snapshot"]) or ():
                chunk = persistence.snapshots.store.read(name)
                await stream.write(framed({"chunk": "variables", "size": len(chunk)}) + chunk)
            await _send_baseline_chunks(services, stream)
            transcript = Transcript(recorder.journal)
            for page in transcript.pages():
                for row in page:
                    await stream.write(framed({"call": _inherited(row)}))
                await services.loop.yield_if_due()
            imports = {"entries": recorder.baselines.entries, "origins": recorder.baselines.origins}
            await stream.write(framed({"state": state, "first_call": transcript.first_call, **imports}))
        stream.end()
    return {}


def _inherited(row: Json) -> Json:
    """The fork gets no steps, so the call's output has to say what it did to the files."""
    did = {key: row[key] for key in ("changes", "files") if row[key]}
    kept = {key: row[key] for key in ("ref", "number", "time", "kind", "status", "label", "code", "story")}
    return {**kept, "ended": row["number"], "output": {**row["output"], **did}}


async def _send_baseline_chunks(services: Services, stream: Stream) -> None:
    """Those of files that are unchanged come with the files."""
    journal = services.recorder.journal
    for path, entry in services.recorder.baselines.entries.items():
        for name, _ in () if same(entry, journal.state.get(path)) else chunks(entry):
            try:
                chunk = journal.store.read(name)
            except Refusal:
                continue
            await stream.write(framed({"chunk": "history", "size": len(chunk)}) + chunk)


async def receive(services: Services, request: Request) -> Json:
    recorder, persistence = services.recorder, services.variables
    with services.channel.stream(request.args["stream"]) as stream:
        await recorder.loaded
        async with recorder.lock, persistence.lock, services.interpreter:
            write_text(UNFINISHED_FORK, "")
            for root in (ENVIRONMENT, LASTING_HOME):
                for name in os.listdir(root):
                    await tree.remove_path(services.loop, f"{root}/{name}")
            last = await _receive_all(services, Reader(stream))
            state = last["state"]
            await recorder.settle("forked", passive=True, everything=True, trim=False)
            recorder.baselines.update(last["entries"], last["origins"])
            recorder.database.note("first_call", int(last["first_call"]))
            recorder.journal.forget_steps(recorder.calls.last_number + 1)
            persistence.begin_with(state)
            os.unlink(UNFINISHED_FORK)
        stream.end()
    site = f"{ENVIRONMENT}/{SITE}"
    await services.workers.packages_changed(
        {n.partition(".")[0] for n in os.listdir(site)} if os.path.isdir(site) else set()
    )
    manifest = persistence.manifest() if persistence.enabled else None
    notices = wording.losses("Not in the fork", manifest["lost"] if manifest else [])
    notices += wording.differences("Different in the fork", manifest)
    if not persistence.enabled:
        notices.append("Variables are not saved in this session, so the fork has none. health_check says why.")
    elif state["until"]:
        notices.append("The latest variables could not be saved, so the fork has earlier ones, if any.")
    return {"variables": wording.names(manifest), "notices": notices + recorder.take_notices()}


async def _receive_all(services: Services, reader: Reader) -> Json:
    """Returns the last record."""
    receiver = transfer.Receiver(reader, _ROOTS)
    while "state" not in (record := await reader.record()):
        await services.disk.admit(record["entry"][2] if "entry" in record else 0)
        if "call" in record:
            services.recorder.calls.add_earlier([record["call"]])
        elif "chunk" in record:
            chunk = await reader.exactly(min(record["size"], 32 * MB))
            owner = services.recorder.journal if record["chunk"] == "history" else services.variables.snapshots
            owner.store.put(digest(chunk), chunk)
        else:
            await receiver.take(record)
        await services.loop.yield_if_due()
    await receiver.finish(services.loop, durably=False)
    return record
