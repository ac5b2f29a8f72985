"""Takes in files of the host, as the baseline and, where the host says so, as the workspace's too.

The stream is records, each followed by its file's bytes: src/sandbox/baseline.ts. Parents come first, and what
is to go comes before all else.
"""

from __future__ import annotations

import errno
import os

from ...shared.layout import WORKSPACE
from ...shared.typing_lite import Json
from ..core import pipes
from ..core.channel import Request
from ..core.descriptor import Descriptor
from ..core.errors import refusal_for
from ..core.hashing import digest
from ..core.stream import Reader
from ..core.users import AsUser
from ..files import tree
from ..files.entry import FILE, FOLDER, LINK, Entry
from ..files.guard import is_within
from ..history import changes
from ..history.activities import Change
from ..history.backlog import FEW_FILES
from ..history.changes import Changes
from ..record.store import CHUNK
from ..services import Services


async def take_in(services: Services, request: Request) -> Json:
    args, recorder = request.args, services.recorder
    with services.channel.stream(args["stream"]) as stream:
        if args["dry"]:
            made = await _predict(services, Reader(stream))
            stream.end()
            return {"changes": changes.summary(made), "kept": [], "notices": []}
        await services.disk.admit(args["bytes"])
        async with Change(recorder, args["label"]) as change:
            intake = _Intake(services, Reader(stream))
            only_adds = False
            try:
                await intake.run()
                only_adds = len(intake.added) == len(intake.entries) > FEW_FILES and not recorder.activities
            finally:
                await intake.close()
                # What is only added is known without a scan, so its checkpoint can follow the answer.
                made = intake.added if only_adds else await change.record()
                whole = {args["top"]: args["origin"]} if "origin" in args and intake.entries else {}
                if intake.entries:
                    change.take_number()
                recorder.baselines.update(intake.entries, whole)
        stream.end()
    return {"changes": changes.summary(made), "kept": intake.kept[:100], "notices": recorder.take_notices()}


async def _predict(services: Services, reader: Reader) -> Changes:
    made: Changes = {}
    while record := await reader.record():
        if record["place"]:
            after = record["kind"] and Entry(record["kind"], record["mode"], record["size"], "", 0)
            made[record["path"]] = (services.recorder.journal.state.get(record["path"]), after)
    return made


class _Intake:
    """A new folder is filled under a temporary name, so that it appears whole and its small files need none."""

    def __init__(self, services: Services, reader: Reader) -> None:
        self._services, self._reader = services, reader
        self._scanner, self._journal = services.recorder.scanner, services.recorder.journal
        self.entries: dict[str, Entry | None] = {}
        self.added: Changes = {}
        # What the session has changed since the host made its plan, or has something in the way of.
        self.kept: list[str] = []
        self._parent: tuple[str, int] | None = None
        # The new folder that is being filled, its temporary path, and what is in it.
        self._new: tuple[str, str, dict[str, Entry | None]] | None = None

    async def run(self) -> None:
        while record := await self._reader.record():
            path = record["path"]
            if self._new and not is_within(path, self._new[0]):
                self._reveal()
            try:
                await self._take(path, record)
            except OSError as error:
                raise refusal_for(error, path) from None
            await self._services.loop.yield_if_due()
        if self._new:
            self._reveal()

    async def close(self) -> None:
        if self._new:
            await tree.remove(self._services.loop, *self._locate(self._new[1], within_new=False))
        if self._parent:
            os.close(self._parent[1])

    async def _take(self, path: str, record: Json) -> None:
        place = record["place"] and self._may_place(path, record["expect"])
        if place:
            self._services.tool_writes.note(f"{WORKSPACE}/{path}")
        entry = None
        if record["kind"] == FILE:
            entry = await self._file(path, record, place)
        elif record["kind"] == FOLDER:
            entry = Entry(FOLDER, record["mode"], 0, "", 0)
            if place:
                self._make_folder(path, record["mode"])
        elif record["kind"] == LINK:
            entry = Entry(LINK, 0, 0, record["target"], 0)
            if place:
                tree.replace_with_link(*self._locate(path), record["target"])
        elif place:
            self._remove(path)
        is_kept = not self._services.config.too_large_to_keep(record.get("size", 0))
        if place and entry and is_kept and path not in self._journal.state:
            self.added[path] = (None, entry)
        if place or not record["place"]:
            (self._new[2] if self._new else self.entries)[path] = entry
        else:
            self.kept.append(path)

    def _may_place(self, path: str, expected: str | None) -> bool:
        if self._new:
            return True
        now = self._journal.state.get(path)
        if (now and now.content) != expected and not (now and now.content is None and expected):
            return False
        try:
            self._locate(path)
        except OSError:
            return False
        return True

    async def _file(self, path: str, record: Json, place: bool) -> Entry:
        mode, size, modified = record["mode"], record["size"], record["modified"] * 10**6
        keep = not self._services.config.too_large_to_keep(size)
        if not place:
            return Entry(FILE, mode, size, await self._receive(None, size, keep), modified)
        folder, name = self._locate(path)
        if self._new and size <= CHUNK:
            data = await self._reader.exactly(size)
            content = digest(data) if data else ""
            if keep and data:
                self._journal.store.put(content, data)
            with AsUser(), Descriptor(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode, dir_fd=folder)) as fd:
                pipes.write_file(fd, data)
                os.utime(fd, ns=(modified, modified))
        else:
            with tree.Replacement(folder, name, mode) as file:
                file.modified_ns = modified
                content = await self._receive(file.fd, size, keep)
        entry = Entry(FILE, mode, size, content, modified)
        if keep and not self._services.recorder.activities:
            self._scanner.written[path] = entry
        return entry

    async def _receive(self, fd: int | None, size: int, keep: bool) -> str:
        names = []
        for offset in range(0, size, CHUNK):
            chunk = await self._reader.exactly(min(CHUNK, size - offset))
            names.append(digest(chunk))
            if keep:
                self._journal.store.put(names[-1], chunk)
            if fd is not None:
                pipes.write_file(fd, chunk)
        return "".join(names)

    def _make_folder(self, path: str, mode: int) -> None:
        folder, name = self._locate(path)
        made = name if self._new else tree.temporary_name()
        with AsUser():
            os.mkdir(made, mode, dir_fd=folder)
        self._new = self._new or (path, tree.join(path.rpartition("/")[0], made), {})

    def _reveal(self) -> None:
        assert self._new
        path, temporary, entries = self._new
        folder, name = self._locate(temporary, within_new=False)
        os.rename(name, path.rpartition("/")[2], src_dir_fd=folder, dst_dir_fd=folder)
        self.entries.update(entries)
        self._new = None

    def _remove(self, path: str) -> None:
        """A folder stays if the session has something in it."""
        folder, name = self._locate(path)
        try:
            (os.rmdir if self._journal.state[path].kind == FOLDER else os.unlink)(name, dir_fd=folder)
        except OSError as error:
            if error.errno not in (errno.ENOTEMPTY, errno.EEXIST, errno.ENOENT):
                raise

    def _locate(self, path: str, *, within_new: bool = True) -> tuple[int, str]:
        """The open folder of a path, made if it is missing, and the name in it."""
        if self._new and within_new:
            path = self._new[1] + path[len(self._new[0]) :]
        parent, _, name = path.rpartition("/")
        if not self._parent or self._parent[0] != parent:
            opened = self._open(parent)
            if self._parent:
                os.close(self._parent[1])
            self._parent = (parent, opened)
        return self._parent[1], name

    def _open(self, path: str) -> int:
        try:
            return tree.open_folder(self._scanner.root, path)
        except FileNotFoundError:
            parent, _, name = path.rpartition("/")
            with Descriptor(self._open(parent)) as above:
                with AsUser():
                    os.mkdir(name, dir_fd=above)
                return tree.open_folder(above, name)
