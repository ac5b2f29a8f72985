"""Writing, making and deleting, each with a checkpoint."""

from __future__ import annotations

import os
import stat

from ...shared.layout import WORKSPACE
from ...shared.typing_lite import Json
from ..core import pipes
from ..core.channel import Request
from ..core.descriptor import Descriptor
from ..core.errors import Refusal
from ..core.users import AsUser
from ..files import tree
from ..files.guard import ResolvedPath, is_within, shown
from ..history import changes
from ..history.activities import Change
from ..services import Services
from .reading import version


async def write(services: Services, request: Request) -> Json:
    args, content = request.args, request.body
    await services.disk.admit(len(content))
    async with Change(services.recorder, args["label"]) as change:
        with services.guard.resolve(args["path"], make_parents=True) as resolved:
            found = resolved.stat()
            if found:
                resolved.require_regular(found)
                if args["mode"] == "create":
                    return {"exists": True, "size": found.st_size, "notices": []}
            if "version" in args and (not found or version(found) != args["version"]):
                raise Refusal("file_changed", f"{shown(resolved.path)} changed while it was being edited.")
            change.target = resolved.path
            services.tool_writes.note(resolved.path)
            if found and args["mode"] == "append":
                size = _append(resolved, content)
            else:
                with _replacement(resolved, found) as file:
                    pipes.write_file(file.fd, content)
                size = len(content)
        if services.config.too_large_to_keep(size):
            await change.record()
    return {"exists": False, "size": size, "notices": services.recorder.take_notices()}


def _replacement(resolved: ResolvedPath, found: os.stat_result | None) -> tree.Replacement:
    """A rename would get past the mode of a read-only file, so that is checked here."""
    if found and not found.st_mode & stat.S_IWUSR:
        raise Refusal("permission_denied", f"{shown(resolved.path)} is read-only by its mode.")
    return tree.Replacement(resolved.folder, resolved.name, stat.S_IMODE(found.st_mode) if found else 0o644)


def _append(resolved: ResolvedPath, content: bytes) -> int:
    with Descriptor(resolved.open(os.O_WRONLY | os.O_APPEND)) as fd:
        before = os.fstat(fd).st_size
        try:
            pipes.write_file(fd, content)
        except OSError:
            os.ftruncate(fd, before)
            raise
        return before + len(content)


def ensure_folder(services: Services, path: str) -> str:
    with services.guard.resolve(path, make_parents=True) as resolved:
        found = resolved.stat()
        if not found:
            with AsUser():
                os.mkdir(resolved.name, dir_fd=resolved.folder)
        elif not stat.S_ISDIR(found.st_mode):
            raise Refusal("already_exists", f"{shown(path)} already exists and is not a folder.")
        return resolved.path


async def make_folder(services: Services, request: Request) -> Json:
    await services.disk.admit(0)
    async with Change(services.recorder, request.args["label"]) as change:
        change.target = ensure_folder(services, request.args["path"])
    return {"notices": services.recorder.take_notices()}


async def delete(services: Services, request: Request) -> Json:
    async with Change(services.recorder, request.args["label"]) as change:
        with services.guard.resolve(request.args["path"], follow=False) as resolved:
            found = resolved.stat()
            if not found:
                raise FileNotFoundError(2, "not found")
            if resolved.path == WORKSPACE or not is_within(resolved.path, WORKSPACE):
                _require_removable(resolved)
            change.target = resolved.path
            services.tool_writes.note(resolved.path)
            if stat.S_ISDIR(found.st_mode) and not request.args["recursive"]:
                os.rmdir(resolved.name, dir_fd=resolved.folder)
            else:
                await tree.remove(services.loop, resolved.folder, resolved.name)
        made = await change.record()
    await services.disk.measure_if_tight()
    summary = changes.summary(made) if made else changes.listing([], [], [shown(resolved.path)])
    return {"changes": summary, "notices": services.recorder.take_notices()}


def _require_removable(resolved: ResolvedPath) -> None:
    """Removal uses the supervisor's rights, so outside the workspace the user's own are checked first."""
    if os.fstatvfs(resolved.folder).f_flag & os.ST_RDONLY and resolved.path != WORKSPACE:
        raise Refusal("read_only", f"{resolved.path} is read-only.")
    found, folder = resolved.stat(), os.fstat(resolved.folder)
    if (
        not found
        or found.st_uid == 0
        or found.st_dev != folder.st_dev
        or (folder.st_uid == 0 and not folder.st_mode & 2)
    ):
        raise Refusal("permission_denied", f"{resolved.path} itself cannot be deleted, only what is in it.")
