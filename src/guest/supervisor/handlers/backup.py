"""A whole volume as one stream, for backups. docs/storage.md has the format.

The receiver is root, and takes no path on trust: it follows no link, and makes only what is new.
"""

from __future__ import annotations

import os
import signal
import stat
from functools import partial
from operator import ne

from ...shared import codec
from ...shared.layout import PACKAGES, USER, VOLUME, WORKSPACE
from ...shared.typing_lite import Json
from ..core import processes
from ..core.channel import Channel, Request
from ..core.errors import Refusal
from ..core.frames import LENGTH
from ..core.loop import Lock, Loop
from ..core.stream import Reader, Stream
from ..core.volume import Ownership
from ..files import tree

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..services import Services

_ROOTS = {"workspace": WORKSPACE, "packages": PACKAGES}
_ROOTS |= {name: f"{VOLUME}/{name}" for name in ("history", "variables", "unreviewed")}
_CWD = -100
# A workspace that is deeper is over its disk limit too.
_MAX_DEPTH = tree.MAX_DEPTH + 8


async def send_running(services: Services, request: Request) -> Json:
    """Code stands still meanwhile, so the files are as a power cut would leave them, and the history is in step."""
    stream, keeper, recorder = services.channel.stream(request.args["stream"]), services.variables, services.recorder
    try:
        await recorder.loaded
        await keeper.save_now()
        async with keeper.saver.lock if keeper.enabled else Lock(services.loop), recorder.lock:
            paused: list[int] = []
            try:
                for _ in range(100):
                    running = [pid for pid in processes.pids() if processes.state_of(pid) not in b"TZ"]
                    if not running:
                        break
                    processes.send_signal(running, signal.SIGSTOP)
                    paused += running
                    await services.loop.sleep(0.005)
                await recorder.catch_up()
                keeper.flush_timeline()
                await _send(services.loop, stream)
            finally:
                processes.send_signal(paused, signal.SIGCONT)
    finally:
        stream.close()
    return {}


async def send_stopped(loop: Loop, channel: Channel, request: Request) -> Json:
    stream = channel.stream(request.args["stream"])
    try:
        await _send(loop, stream)
    finally:
        stream.close()
    return {}


async def _send(loop: Loop, stream: Stream) -> None:
    for root, path in _ROOTS.items():
        staging = ".staging" if root == "packages" else None
        items = tree.walk(_CWD, path, depth=_MAX_DEPTH, as_user=False, enters=partial(ne, staging))
        for item in items if os.path.isdir(path) else ():
            found = item.stat
            if stat.S_ISSOCK(found.st_mode) or tree.is_temporary(item.name) or item.path == staging:
                continue
            if stat.S_ISDIR(found.st_mode) and item.path.count("/") >= _MAX_DEPTH - 1:
                raise Refusal("too_large", f"Folders in {item.path[:100]} lie over {_MAX_DEPTH} deep. Delete them.")
            fields = {"root": root, "path": item.path, "mode": found.st_mode, "modified": found.st_mtime_ns}
            fields["owner"] = [found.st_uid, found.st_gid]
            if stat.S_ISLNK(found.st_mode):
                fields["target"] = os.readlink(item.name, dir_fd=item.folder)
            if stat.S_ISREG(found.st_mode):
                await _send_file(stream, item, fields)
            else:
                await stream.write(_record(fields))
            await loop.yield_if_due()
    await stream.write(_record({"end": True}))
    stream.end()


async def _send_file(stream: Stream, item: tree.Item, fields: Json) -> None:
    fd = os.open(item.name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=item.folder)
    try:
        await stream.write(_record({**fields, "size": item.stat.st_size}))
        if await stream.write_from(fd, item.stat.st_size):
            raise Refusal("file_changed", f"{item.path} shrank while it was being copied.")
    finally:
        os.close(fd)


def _record(fields: Json) -> bytes:
    text = codec.encode(fields)
    return LENGTH.pack(len(text)) + text


async def receive(loop: Loop, channel: Channel, ownership: Ownership, request: Request) -> Json:
    """Until the host sends the real claim, the volume has one by which a sweep removes it."""
    stream = channel.stream(request.args["stream"])
    reader, folders = Reader(stream), []
    try:
        if ownership.is_taken():
            raise Refusal("already_exists", "The volume is not a new one.")
        ownership.take(request.args["claim"])
        while "end" not in (record := await reader.record()):
            with _parent(record) as (parent, name):
                await _make(reader, record, parent, name)
                if stat.S_ISDIR(record["mode"]):
                    folders.append(record)
                else:
                    _describe(record, parent, name)
            await loop.yield_if_due()
        for record in reversed(folders):
            with _parent(record) as (parent, name):
                _describe(record, parent, name)
        stream.end()
    finally:
        stream.close()
    return {}


async def _make(reader: Reader, record: Json, parent: int, name: str) -> None:
    mode = record["mode"]
    if stat.S_ISREG(mode):
        fd = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=parent)
        try:
            await reader.copy_to(fd, record["size"])
        finally:
            os.close(fd)
    elif stat.S_ISLNK(mode):
        os.symlink(record["target"], name, dir_fd=parent)
    elif stat.S_ISFIFO(mode):
        os.mkfifo(name, 0o600, dir_fd=parent)
    else:
        os.mkdir(name, 0o700, dir_fd=parent)


def _describe(record: Json, parent: int, name: str) -> None:
    """The owner comes last: the supervisor may not change the mode of another's file."""
    if not stat.S_ISLNK(record["mode"]):
        os.chmod(name, record["mode"] & 0o1777, dir_fd=parent)
        os.utime(name, ns=(record["modified"],) * 2, dir_fd=parent)
    if record["owner"][0] != 0:
        os.chown(name, USER, record["owner"][1], dir_fd=parent, follow_symlinks=False)


def _parent(record: Json) -> tree.Parent:
    if record["root"] not in _ROOTS:
        raise Refusal("invalid_path", "The backup has a path that leads outside the volume.")
    return tree.Parent(_ROOTS[record["root"]], record["path"])
