"""The `unreviewed` request: what tools have written since the last approval, as text for the person."""

from __future__ import annotations

import hashlib
import os
import stat

from ...shared import codec
from ...shared.layout import MB
from ...shared.typing_lite import Json
from ..core.channel import Request
from ..core.diff import hunks
from ..core.errors import Refusal
from ..execution import source
from ..files.guard import shown
from ..files.tool_writes import FORMAT, KEPT_BYTES
from ..services import Services

# Both fit in one frame.
_DIFF_BYTES, _HEADING_BYTES = 8 * MB, 3 * MB


async def unreviewed(services: Services, request: Request) -> Json:
    await services.recorder.loaded
    async with services.recorder.lock:
        if services.tool_writes.uploads:
            raise Refusal("session_busy", "An upload is in progress, so the person cannot yet be shown what would run.")
        count, room, headings, parts = services.tool_writes.count, _DIFF_BYTES, 0, []
        records = [
            (_size(header["path"]), header["path"], record)
            for record, header in _headers(
                services,
            )
        ]
        # The small ones first, so that large ones cannot take their room.
        for _, path, record in sorted(records):
            heading, diff = await _describe(services, path, record, room)
            room, headings = room - len(diff), headings + len(heading)
            if headings > _HEADING_BYTES:
                raise Refusal("too_large", "Tools have written too many files to show to a person. Delete some.")
            parts += [heading + diff] if heading else []
    request.reply_body = b"".join(parts)
    return {"files": len(parts), "count": count}


def _headers(
    services: Services,
) -> list[tuple[str, Json]]:
    found = []
    for record in services.tool_writes.records():
        with open(record, "rb") as file:
            header = codec.decode(file.readline())
        if header["format"] != FORMAT:
            raise Refusal("unknown_format", f"A record has format {header['format']}; this release reads {FORMAT}.")
        found.append((record, header))
    return found


def _size(path: str) -> int:
    try:
        return os.lstat(path).st_size
    except OSError:
        return 0


async def _describe(services: Services, path: str, record: str, room: int) -> tuple[bytes, bytes]:
    """A heading and a diff. Both are empty if the path is as it was."""
    with open(record, "rb") as file:
        header, old = codec.decode(file.readline()), file.read()
    what, new = await _look(services, path)
    if (what is None and not header["existed"]) or (header["kept"] and new == old):
        return b"", b""
    change = "deleted" if what is None else "changed" if header["existed"] else "new"
    diff = b""
    if what and what.endswith(")"):
        before, after = _lines(path, old) or [], None if new is None else _lines(path, new)
        diff = "".join(f"{line}\n" for line in hunks(before, after or [])).encode(errors="backslashreplace")
        if after is None or len(diff) > room:
            why = "too large" if after is not None or new is None else "not text"
            what, diff = f"{what}. NOT SHOWN, being {why}: fetch it with `pymcp cp`", b""
    heading = f"=== {shown(path)!r}: {change}{f', {what}' if what else ''}\n"
    return heading.encode(errors="backslashreplace"), diff


async def _look(services: Services, path: str) -> tuple[str | None, bytes | None]:
    """What is at the path, if anything, and its content if that is small enough."""
    try:
        with services.guard.resolve(path, follow=False) as resolved:
            found = resolved.stat()
            if not found:
                return None, None
            if stat.S_ISLNK(found.st_mode):
                return f"a link to {os.readlink(resolved.name, dir_fd=resolved.folder)!r}", None
            if not stat.S_ISREG(found.st_mode):
                return "a folder" if stat.S_ISDIR(found.st_mode) else "a special file", None
            # With the supervisor's rights: code can make a file readable before it runs it.
            fd = os.open(resolved.name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=resolved.folder)
    except (FileNotFoundError, NotADirectoryError):
        return None, None
    except (OSError, Refusal):
        return "NOT SHOWN, as the way to it is closed", None
    with open(fd, "rb") as file:
        head = file.read(KEPT_BYTES + 1)
        total = hashlib.sha256(head)
        while chunk := file.read(MB):
            total.update(chunk)
            await services.loop.yield_if_due()
        await services.loop.yield_if_due()
        return f"{file.tell()} bytes (SHA-256 {total.hexdigest()})", head if len(head) <= KEPT_BYTES else None


def _lines(path: str, content: bytes) -> list[str] | None:
    """A coding line can turn what looks like a comment into code, and Python runs a file of any name."""
    text = content.decode(errors="backslashreplace")
    try:
        if path.endswith(".py"):
            text = source.decode(content)
        elif b"coding" in b"".join(content.split(b"\n", 2)[:2]):
            as_python = source.decode(content)
            if as_python != text.replace("\r\n", "\n"):
                text += f"\n[By its coding line, Python reads it as follows.]\n{as_python}"
    except (Refusal, LookupError, ValueError):
        if path.endswith(".py"):
            return None
    return None if "\0" in text else text.removesuffix("\n").split("\n") if text else []
