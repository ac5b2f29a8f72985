"""Files and folders in and out, as tar streams. In both, the thing that is copied is the entry named `.`."""

from __future__ import annotations

import os
import stat
import tarfile

from ...shared.layout import OWN_FOLDER
from ...shared.typing_lite import Json
from ..core.channel import Request
from ..core.descriptor import Descriptor
from ..core.errors import Refusal, refusal_for
from ..core.stream import Reader, Stream
from ..files import tree
from ..files.guard import ResolvedPath, is_within, shown, spelt
from ..history.activities import Activity
from ..services import Services
from .baseline import note_upload
from .reading import is_own
from .writing import ensure_folder

_BLOCK = tarfile.BLOCKSIZE


async def pack(services: Services, request: Request) -> Json:
    skipped: list[str] = []
    with services.channel.stream(request.args["stream"]) as stream:
        await services.recorder.loaded
        with services.guard.resolve(request.args["path"]) as resolved:
            found = resolved.stat()
            if not found:
                raise FileNotFoundError(2, "not found")
            if not await _send(stream, resolved, ".", found):
                resolved.require_regular(found)
            if stat.S_ISDIR(found.st_mode):
                for item in tree.walk(resolved.folder, resolved.name):
                    inner = ResolvedPath(item.folder, item.name, f"{resolved.path}/{item.path}")
                    if not is_own(resolved, item) and not await _send(stream, inner, item.path, item.stat):
                        skipped.append(item.path)
        await stream.write(bytes(2 * _BLOCK))
        stream.end()
    return {"skipped": skipped[:100]}


async def _send(stream: Stream, resolved: ResolvedPath, name: str, found: os.stat_result) -> bool:
    header = tarfile.TarInfo(spelt(name))
    header.mode, header.mtime = stat.S_IMODE(found.st_mode), max(0, int(found.st_mtime))
    if stat.S_ISDIR(found.st_mode):
        header.type = tarfile.DIRTYPE
    elif stat.S_ISLNK(found.st_mode):
        header.type, header.linkname = tarfile.SYMTYPE, os.readlink(resolved.name, dir_fd=resolved.folder)
    elif not stat.S_ISREG(found.st_mode):
        return False
    if header.type != tarfile.REGTYPE:
        await stream.write(header.tobuf())
        return True
    try:
        fd = resolved.open(os.O_RDONLY)
    except OSError as error:
        raise refusal_for(error, shown(resolved.path)) from None
    with Descriptor(fd):
        header.size = os.fstat(fd).st_size
        await stream.write(header.tobuf())
        if await stream.write_from(fd, header.size):
            raise Refusal("file_changed", f"{shown(resolved.path)} shrank while it was being copied.")
        await stream.write(bytes(-header.size % _BLOCK))
    return True


class _Reader(Reader):
    async def header(self) -> tarfile.TarInfo | None:
        """The host has written the archive again, so it holds only plain headers and pax records."""
        extended: dict[str, str] = {}
        while (block := await self.exactly(_BLOCK)) != bytes(_BLOCK):
            header = tarfile.TarInfo.frombuf(block, "utf-8", "surrogateescape")
            if header.type != tarfile.XHDTYPE:
                header.name = extended.get("path", header.name)
                header.linkname = extended.get("linkpath", header.linkname)
                return header
            records = (await self.exactly(header.size + -header.size % _BLOCK))[: header.size]
            while records:
                length = int(records.partition(b" ")[0])
                key, _, value = os.fsdecode(records[:length].partition(b" ")[2][:-1]).partition("=")
                extended[key], records = value, records[length:]
        return None


async def unpack(services: Services, request: Request) -> Json:
    stream = services.channel.stream(request.args["stream"])
    reader = _Reader(stream)
    files = size = 0
    services.tool_writes.uploads += 1
    try:
        # An upload can take long, so it does not hold the lock that other calls need.
        async with Activity(services.recorder, request.args["label"]) as activity:
            if not is_within(top := shown(request.args["path"]), OWN_FOLDER):
                activity.after = lambda: note_upload(services, "" if top == "." else top, activity.written)
            while header := await reader.header():
                path = os.path.normpath(f"{request.args['path']}/{header.name}")
                await services.disk.admit(header.size)
                stream.require_unbroken()
                try:
                    await _extract(services, reader, header, path, activity)
                except OSError as error:
                    raise refusal_for(error, shown(path)) from None
                files, size = files + header.isreg(), size + header.size
                activity.record_in_background = size > 1 << 20 and not services.config.too_large_to_keep(size)
                await services.loop.yield_if_due()
        stream.end()
    finally:
        services.tool_writes.uploads -= 1
        stream.close()
    return {"files": files, "bytes": size, "notices": services.recorder.take_notices()}


async def _extract(services: Services, reader: _Reader, header: tarfile.TarInfo, path: str, activity: Activity) -> None:
    if header.isdir():
        activity.mark_written(shown(ensure_folder(services, path)))
        return
    with services.guard.resolve(path, follow=not header.issym(), make_parents=True) as resolved:
        activity.mark_written(shown(resolved.path))
        services.tool_writes.note(resolved.path)
        if header.issym():
            tree.replace_with_link(resolved.folder, resolved.name, header.linkname)
            return
        found = resolved.stat()
        if found:
            resolved.require_regular(found)
        with tree.Replacement(resolved.folder, resolved.name, header.mode & 0o777) as file:
            file.modified_ns = int(header.mtime) * 10**9
            await reader.copy_to(file.fd, header.size)
            await reader.exactly(-header.size % _BLOCK)
