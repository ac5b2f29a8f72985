"""Reading files and listing folders."""

from __future__ import annotations

import os
import stat

from ...shared.layout import OWN_FOLDER, WORKSPACE
from ...shared.typing_lite import Json
from ..core import hashing
from ..core.channel import Request
from ..core.descriptor import Descriptor
from ..files import folding, tree
from ..files.guard import ResolvedPath, is_within, shown
from ..history import changes
from ..services import Services

_SCANNED_NAMES = 100


def version(found: os.stat_result) -> str:
    """Changes whenever the file does, so that an edit can tell that it is about to overwrite newer work."""
    return f"{found.st_ino}:{found.st_size}:{found.st_mtime_ns}:{found.st_ctime_ns}"


async def read(services: Services, request: Request) -> Json:
    await services.recorder.loaded
    with services.guard.resolve(request.args["path"]) as resolved:
        fd = resolved.open(os.O_RDONLY)
    with Descriptor(fd):
        found = os.fstat(fd)
        request.reply_body = os.pread(fd, min(request.args["length"], found.st_size), request.args["offset"])
    return {"size": found.st_size, "version": version(found)}


def kind(found: os.stat_result) -> str:
    kinds = {stat.S_IFREG: "file", stat.S_IFDIR: "directory", stat.S_IFLNK: "link"}
    return kinds.get(stat.S_IFMT(found.st_mode), "other")


def is_own(resolved: ResolvedPath, item: tree.Item) -> bool:
    return tree.is_temporary(item.name) or (resolved.path == WORKSPACE and is_within(item.path, OWN_FOLDER))


async def list_folder(services: Services, request: Request) -> Json:
    await services.recorder.loaded
    entries: list[Json] = []
    depth = tree.MAX_DEPTH if request.args["recursive"] else 1
    # The cursor is a name's own bytes, which need not be text.
    last = os.fsdecode(bytes.fromhex(request.args["after"]))
    with services.guard.resolve(request.args["path"]) as resolved:

        def enters(path: str) -> bool:
            return not folding.is_folded(f"{resolved.path}/{path}")

        for item in tree.walk(resolved.folder, resolved.name, depth=depth, after=last, enters=enters):
            if is_own(resolved, item):
                continue
            if len(entries) == request.args["limit"]:
                return {"entries": entries, "next": os.fsencode(last).hex()}
            last = item.path
            size = item.stat.st_size if stat.S_ISREG(item.stat.st_mode) else 0
            path = shown(f"{resolved.path.rstrip('/')}/{item.path}")
            entries.append({"path": path, "type": kind(item.stat), "size": size, "modified": item.stat.st_mtime})
            if depth > 1 and stat.S_ISDIR(item.stat.st_mode) and not enters(item.path):
                entries[-1]["count"] = await _count_below(services, item)
            await services.loop.yield_if_due()
    return {"entries": entries}


async def _count_below(services: Services, folder: tree.Item) -> int:
    count = 0
    try:
        for _ in tree.walk(folder.folder, folder.name):
            count += 1
            await services.loop.yield_if_due()
    except OSError:
        pass
    return count


async def scan_path(services: Services, request: Request) -> Json:
    """What is at a path, for the preview of a call that would destroy it."""
    await services.recorder.loaded
    with services.guard.resolve(request.args["path"], follow=request.args["follow"]) as resolved:
        found = resolved.stat()
        if not found:
            raise FileNotFoundError(2, "not found")
        result: Json = {"type": kind(found), "count": 0, "bytes": 0, "entries": [], "unkept": []}
        # As `changes` lists them: a folder only if nothing is in it.
        leaves: list[str] = []
        versions: list[tuple[str, int, int]] = []
        state = services.recorder.journal.state

        def add(path: str, item: os.stat_result) -> None:
            if leaves and leaves[-1].endswith("/") and shown(path).startswith(leaves[-1]):
                leaves.pop()
            leaves.append(shown(path) + "/" * stat.S_ISDIR(item.st_mode))
            size = item.st_size if stat.S_ISREG(item.st_mode) else 0
            result["count"] += 1
            result["bytes"] += size
            if len(result["entries"]) < _SCANNED_NAMES:
                result["entries"].append({"path": shown(path), "type": kind(item), "size": size})
            versions.append((path, size, item.st_mtime_ns if stat.S_ISREG(item.st_mode) else 0))
            had_no_room = (known := state.get(shown(path))) and known.content is None
            if (services.config.too_large_to_keep(size) or had_no_room) and len(result["unkept"]) < _SCANNED_NAMES:
                result["unkept"].append(shown(path))

        add(resolved.path, found)
        if stat.S_ISDIR(found.st_mode):
            for item in tree.walk(resolved.folder, resolved.name):
                add(f"{resolved.path}/{item.path}", item.stat)
                await services.loop.yield_if_due()
    result["digest"] = hashing.digest(ascii(sorted(versions)).encode())
    return {**result, "as_deleted": changes.listing([], [], leaves, whole=request.args.get("whole", False))}
