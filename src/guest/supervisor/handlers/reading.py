"""Reading files and listing folders."""

from __future__ import annotations

import os
import stat

from ...shared.layout import OWN_FOLDER, WORKSPACE
from ...shared.typing_lite import Json
from ..core import loop
from ..core.channel import Call
from ..core.errors import Refusal
from ..files import guard, tree
from ..history import changes
from ..history import recorder as workspace

_SURVEY_NAMES = 100


def version(found: os.stat_result) -> str:
    """Changes whenever the file does, so that an edit can tell that it is about to overwrite newer work."""
    return f"{found.st_ino}:{found.st_size}:{found.st_mtime_ns}:{found.st_ctime_ns}"


def read_whole(path: str, limit: int) -> bytes:
    with guard.resolve(path) as place, open(place.open(os.O_RDONLY), "rb") as file:
        content = file.read(limit + 1)
    if len(content) > limit:
        raise Refusal("too_large", f"{guard.shown(path)} is larger than {limit} bytes.")
    return content


async def read(call: Call) -> Json:
    await workspace.loaded
    with guard.resolve(call.args["path"]) as place:
        fd = place.open(os.O_RDONLY)
    try:
        found = os.fstat(fd)
        call.reply_body = os.pread(fd, min(call.args["length"], found.st_size), call.args["offset"])
    finally:
        os.close(fd)
    return {"size": found.st_size, "version": version(found)}


def kind(found: os.stat_result) -> str:
    kinds = {stat.S_IFREG: "file", stat.S_IFDIR: "directory", stat.S_IFLNK: "link"}
    return kinds.get(stat.S_IFMT(found.st_mode), "other")


def is_own(place: guard.Place, item: tree.Item) -> bool:
    return tree.is_temporary(item.name) or (place.path == WORKSPACE and guard.is_within(item.path, OWN_FOLDER))


async def list_folder(call: Call) -> Json:
    await workspace.loaded
    entries: list[Json] = []
    depth = tree.MAX_DEPTH if call.args["recursive"] else 1
    # The cursor is a name's own bytes, which need not be text.
    last = os.fsdecode(bytes.fromhex(call.args["after"]))
    with guard.resolve(call.args["path"]) as place:
        for item in tree.walk(place.folder, place.name, depth=depth, after=last):
            if is_own(place, item):
                continue
            if len(entries) == call.args["limit"]:
                return {"entries": entries, "next": os.fsencode(last).hex()}
            last = item.path
            size = item.stat.st_size if stat.S_ISREG(item.stat.st_mode) else 0
            path = guard.shown(f"{place.path.rstrip('/')}/{item.path}")
            entries.append({"path": path, "type": kind(item.stat), "size": size, "modified": item.stat.st_mtime})
            await loop.breathe()
    return {"entries": entries}


async def survey(call: Call) -> Json:
    """What stands at a path, for the preview of a call that would destroy it."""
    await workspace.loaded
    with guard.resolve(call.args["path"], follow=call.args["follow"]) as place:
        found = place.stat()
        if not found:
            raise FileNotFoundError(2, "not found")
        result: Json = {"type": kind(found), "count": 0, "bytes": 0, "entries": [], "unkept": []}
        # As `changes` lists them: a folder only if nothing is in it.
        leaves: list[str] = []

        def add(path: str, item: os.stat_result) -> None:
            if leaves and leaves[-1].endswith("/") and guard.shown(path).startswith(leaves[-1]):
                leaves.pop()
            leaves.append(guard.shown(path) + "/" * stat.S_ISDIR(item.st_mode))
            size = item.st_size if stat.S_ISREG(item.st_mode) else 0
            result["count"] += 1
            result["bytes"] += size
            if len(result["entries"]) < _SURVEY_NAMES:
                result["entries"].append({"path": guard.shown(path), "type": kind(item), "size": size})
            if workspace.too_large(size) and len(result["unkept"]) < _SURVEY_NAMES:
                result["unkept"].append(guard.shown(path))

        add(place.path, found)
        if stat.S_ISDIR(found.st_mode):
            for item in tree.walk(place.folder, place.name):
                add(f"{place.path}/{item.path}", item.stat)
                await loop.breathe()
    return {**result, "as_deleted": changes.listing([], [], leaves)}
