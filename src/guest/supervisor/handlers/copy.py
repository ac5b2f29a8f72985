"""Forking a session: its files, packages and variables, as one stream from one supervisor to another.

The stream is records, each a length, a JSON header and then `size` bytes. The receiver is root, and takes no path on
trust: it follows no link, and gives everything to the user.
"""

from __future__ import annotations

import os
import stat

from ...shared import codec
from ...shared.layout import ENVIRONMENT, LASTING_HOME, MB, SITE, WORKSPACE
from ...shared.typing_lite import Json
from ..core import pipes
from ..core.channel import Request
from ..core.errors import Refusal
from ..core.frames import LENGTH
from ..core.hashing import digest
from ..core.loop import Lock
from ..core.stream import Reader, Stream
from ..core.text_files import write_text
from ..core.users import AsUser
from ..core.volume import UNFINISHED_FORK
from ..files import tool_writes, tree
from ..history.changes import same
from ..history.store import chunks
from ..services import Services
from ..variables import wording

# Under `strict`, what nobody has reviewed yet must be so in the fork too.
_ROOTS = {"workspace": WORKSPACE, "packages": ENVIRONMENT, "home": LASTING_HOME, "unreviewed": tool_writes.FOLDER}
# As a `dir_fd`, for a whole path.
_CWD = -100


async def send(services: Services, request: Request) -> Json:
    stream = services.channel.stream(request.args["stream"])
    keeper = services.variables
    try:
        await services.recorder.loaded
        await keeper.save_now()
        async with keeper.saver.lock if keeper.enabled else Lock(services.loop), services.recorder.lock:
            services.recorder.require_idle("A fork")
            for root, path in _ROOTS.items():
                for item in tree.walk(_CWD, path, as_user=False) if os.path.isdir(path) else ():
                    await _send_item(stream, root, item)
                    await services.loop.yield_if_due()
            state = keeper.timeline.latest
            for name in keeper.snapshots.chunks(state["snapshot"]) if keeper.enabled else ():
                chunk = keeper.snapshots.store.read(name)
                await stream.write(_header({"chunk": True, "size": len(chunk)}) + chunk)
            await _send_baseline_chunks(services, stream)
            baselines = services.recorder.baselines
            imports = {"entries": baselines.entries, "origins": baselines.origins}
            await stream.write(_header({"state": state, "steps": keeper.timeline.steps, **imports}))
        stream.end()
    finally:
        stream.close()
    return {}


async def _send_baseline_chunks(services: Services, stream: Stream) -> None:
    """Those of files that are unchanged come with the files."""
    journal = services.recorder.journal
    for path, entry in services.recorder.baselines.entries.items():
        for name, _ in () if same(entry, journal.state.get(path)) else chunks(entry):
            try:
                chunk = journal.store.read(name)
            except Refusal:
                continue
            await stream.write(_header({"chunk": "history", "size": len(chunk)}) + chunk)


def _header(fields: Json) -> bytes:
    text = codec.encode(fields)
    return LENGTH.pack(len(text)) + text


async def _send_item(stream: Stream, root: str, item: tree.Item) -> None:
    mode = item.stat.st_mode
    fields = {"root": root, "path": item.path, "mode": mode, "modified": item.stat.st_mtime_ns}
    if stat.S_ISLNK(mode):
        await stream.write(_header({**fields, "target": os.readlink(item.name, dir_fd=item.folder)}))
    elif stat.S_ISDIR(mode) or stat.S_ISFIFO(mode):
        await stream.write(_header(fields))
    elif stat.S_ISREG(mode) and not tree.is_temporary(item.name):
        fd = os.open(item.name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=item.folder)
        try:
            size = os.fstat(fd).st_size
            await stream.write(_header({**fields, "size": size}))
            if await stream.write_from(fd, size):
                raise Refusal("file_changed", f"{item.path} shrank while it was being copied.")
        finally:
            os.close(fd)


async def receive(services: Services, request: Request) -> Json:
    stream = services.channel.stream(request.args["stream"])
    recorder, keeper = services.recorder, services.variables
    try:
        await recorder.loaded
        async with recorder.lock, services.workers.in_use():
            write_text(UNFINISHED_FORK, "")
            for root in (ENVIRONMENT, LASTING_HOME):
                for name in os.listdir(root):
                    await tree.remove_path(services.loop, f"{root}/{name}")
            last = await _receive_all(services, Reader(stream))
            await recorder.settle("forked", None, everything=True, trim=False)
            recorder.baselines.update(recorder.journal, last["entries"], last["origins"])
            recorder.journal.forget_checkpoints()
            state = last["state"]
            keeper.timeline.steps = [{**step, "files": [0, 0]} for step in last["steps"]]
            keeper.timeline.add_state(keeper.timeline.last_number, state["snapshot"], state["from"])
            keeper.timeline.drop_states(len(keeper.timeline.states) - 1)
            keeper.told = True
            os.unlink(UNFINISHED_FORK)
        stream.end()
    finally:
        stream.close()
    site = f"{ENVIRONMENT}/{SITE}"
    await services.workers.packages_changed(
        {n.partition(".")[0] for n in os.listdir(site)} if os.path.isdir(site) else set()
    )
    manifest = keeper.manifest() if keeper.enabled else None
    notices = wording.losses("Not in the fork", manifest["lost"] if manifest else [])
    if not keeper.enabled:
        notices.append("Variables are not saved in this session, so the fork has none. health_check says why.")
    elif state["until"]:
        notices.append("The latest variables could not be saved, so the fork has earlier ones, if any.")
    return {"variables": wording.names(manifest), "notices": notices + recorder.take_notices()}


async def _receive_all(services: Services, reader: Reader) -> Json:
    """Returns the last record."""
    folders: list[Json] = []
    while True:
        header = await reader.record()
        if "state" in header:
            break
        if "chunk" in header:
            await services.disk.admit(0)
            chunk = await reader.exactly(min(header["size"], 32 * MB))
            owner = services.recorder.journal if header["chunk"] == "history" else services.variables.snapshots
            owner.store.put(digest(chunk), chunk)
        else:
            await services.disk.admit(header.get("size", 0))
            await _place(reader, header)
            folders += [header] if stat.S_ISDIR(header["mode"]) else []
        await services.loop.yield_if_due()
    # Their modes might have kept their content out.
    for folder in reversed(folders):
        with _parent(folder) as (parent, name), AsUser():
            os.utime(name, ns=(folder["modified"],) * 2, dir_fd=parent)
            os.chmod(name, stat.S_IMODE(folder["mode"]), dir_fd=parent)
    return header


async def _place(reader: Reader, header: Json) -> None:
    mode = header["mode"]
    with _parent(header) as (parent, name):
        if header["root"] == "unreviewed":
            fd = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=parent)
            pipes.write_file(fd, await reader.exactly(min(header["size"], 2 * tool_writes.KEPT_BYTES)))
            os.close(fd)
        elif stat.S_ISREG(mode):
            with tree.Replacement(parent, name, stat.S_IMODE(mode) & 0o777) as file:
                file.modified_ns = header["modified"]
                await reader.copy_to(file.fd, header["size"])
        else:
            with AsUser():
                if stat.S_ISLNK(mode):
                    os.symlink(header["target"], name, dir_fd=parent)
                elif stat.S_ISFIFO(mode):
                    os.mkfifo(name, stat.S_IMODE(mode), dir_fd=parent)
                else:
                    os.mkdir(name, 0o700, dir_fd=parent)


def _parent(header: Json) -> tree.Parent:
    return tree.Parent(_ROOTS[header["root"]], header["path"])
