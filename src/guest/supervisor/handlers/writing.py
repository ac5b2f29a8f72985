"""Writing, making and deleting, each with a checkpoint."""

from __future__ import annotations

import os
import stat

from ...shared.layout import WORKSPACE
from ...shared.typing_lite import Json
from ..core import pipes
from ..core.channel import Call
from ..core.errors import Refusal
from ..core.users import AsUser
from ..files import guard, tree
from ..files.disk import disk
from ..files.tool_writes import tool_writes
from ..history import changes
from ..history import recorder as workspace
from .reading import version


async def write(call: Call) -> Json:
    args, content = call.args, call.body
    await disk.admit(len(content))
    async with workspace.Change(args["label"]) as change:
        with guard.resolve(args["path"], make_parents=True) as place:
            found = place.stat()
            if found:
                place.require_regular(found)
                if args["mode"] == "create":
                    return {"exists": True, "size": found.st_size, "notices": []}
            if "version" in args and (not found or version(found) != args["version"]):
                raise Refusal("file_changed", f"{guard.shown(place.path)} changed while it was being edited.")
            change.target = place.path
            tool_writes.note(place.path)
            if found and args["mode"] == "append":
                size = _append(place, content)
            else:
                with _replacement(place, found) as file:
                    pipes.write_file(file.fd, content)
                size = len(content)
        if workspace.too_large(size):
            await change.record()
    return {"exists": False, "size": size, "notices": workspace.take_notices()}


def _replacement(place: guard.Place, found: os.stat_result | None) -> tree.Replacement:
    """A rename would get past the mode of a read-only file, so that is checked here."""
    if found and not found.st_mode & stat.S_IWUSR:
        raise Refusal("permission_denied", f"{guard.shown(place.path)} is read-only by its mode.")
    return tree.Replacement(place.folder, place.name, stat.S_IMODE(found.st_mode) if found else 0o644)


def _append(place: guard.Place, content: bytes) -> int:
    fd = place.open(os.O_WRONLY | os.O_APPEND)
    try:
        before = os.fstat(fd).st_size
        try:
            pipes.write_file(fd, content)
        except OSError:
            os.ftruncate(fd, before)
            raise
        return before + len(content)
    finally:
        os.close(fd)


def ensure_folder(path: str) -> str:
    with guard.resolve(path, make_parents=True) as place:
        found = place.stat()
        if not found:
            with AsUser():
                os.mkdir(place.name, dir_fd=place.folder)
        elif not stat.S_ISDIR(found.st_mode):
            raise Refusal("already_exists", f"{guard.shown(path)} already exists and is not a folder.")
        return place.path


async def make_folder(call: Call) -> Json:
    await disk.admit(0)
    async with workspace.Change(call.args["label"]) as change:
        change.target = ensure_folder(call.args["path"])
    return {"notices": workspace.take_notices()}


async def delete(call: Call) -> Json:
    async with workspace.Change(call.args["label"]) as change:
        with guard.resolve(call.args["path"], follow=False) as place:
            found = place.stat()
            if not found:
                raise FileNotFoundError(2, "not found")
            if place.path == WORKSPACE or not guard.is_within(place.path, WORKSPACE):
                _require_removable(place)
            change.target = place.path
            tool_writes.note(place.path)
            if stat.S_ISDIR(found.st_mode) and not call.args["recursive"]:
                os.rmdir(place.name, dir_fd=place.folder)
            else:
                await tree.remove(place.folder, place.name)
        made = await change.record()
    await disk.measure_if_tight()
    summary = changes.summary(made) if made else changes.listing([], [], [guard.shown(place.path)])
    return {"changes": summary, "notices": workspace.take_notices()}


def _require_removable(place: guard.Place) -> None:
    """Removal uses the supervisor's rights, so outside the workspace the user's own are checked first."""
    if os.fstatvfs(place.folder).f_flag & os.ST_RDONLY and place.path != WORKSPACE:
        raise Refusal("read_only", f"{place.path} is read-only.")
    found, folder = place.stat(), os.fstat(place.folder)
    if (
        not found
        or found.st_uid == 0
        or found.st_dev != folder.st_dev
        or (folder.st_uid == 0 and not folder.st_mode & 2)
    ):
        raise Refusal("permission_denied", f"{place.path} itself cannot be deleted, only what is in it.")
