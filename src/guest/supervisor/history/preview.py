"""What a dry run changed, read by the supervisor from the view that the run left behind."""

from __future__ import annotations

import codecs
import os
import stat

from ...shared.layout import MB
from ...shared.typing_lite import Json
from ..core.decoding import decode
from ..core.descriptor import Descriptor
from ..core.diff import hunks
from ..core.errors import Refusal
from ..files import tree
from ..files.entry import FILE, FOLDER, Entry, chunks
from ..record.store import Store
from .changes import Changes, same
from .recorder import Recorder
from .watcher import is_ignored

_MAX_DIFF_INPUT = 256 << 10
# For a model, and for a person who asks for the whole: how many diffs, and the lines and characters of each.
_SHORT, _WHOLE = (10, 40, 1500), (1000, 100_000, 90_000)
_ALL_DIFFS_LENGTH = MB


async def changes_in_view(recorder: Recorder, merged: int, upper: int) -> Changes:
    """Only folders in the upper layer can differ. Deletions are read off the listings, as markers vary by runsc."""
    found: Changes = {}
    await _compare(recorder, merged, upper, "", found)
    return found


async def _compare(recorder: Recorder, merged: int, upper: int, path: str, found: Changes) -> None:
    state, scanner = recorder.journal.state, recorder.scanner
    present, copied = set(os.listdir(merged)), set(os.listdir(upper))
    for name in (present & copied) | (scanner.children(path) - present):
        inner = tree.join(path, name)
        if is_ignored(inner):
            continue
        before, attributes = state.get(inner), tree.lstat(merged, name)
        after = await scanner.describe(merged, name, attributes, keep=False) if attributes else None
        if not same(before, after) and not await _is_mere_copy(recorder, merged, inner, before, after):
            found[inner] = (before, after)
        if not after or after.kind != FOLDER:
            found.update({gone: (state[gone], None) for gone in scanner.below(inner)})
        elif inner.count("/") < tree.MAX_DEPTH:
            layers = [os.open(name, tree.FOLDER, dir_fd=layer) for layer in (merged, upper)]
            try:
                await _compare(recorder, layers[0], layers[1], inner, found)
            finally:
                for layer in layers:
                    os.close(layer)
        await recorder.loop.yield_if_due()


async def _is_mere_copy(recorder: Recorder, merged: int, path: str, before: Entry | None, after: Entry | None) -> bool:
    """A file that is too large to keep is known by its time, and copying it into the view moves that."""
    if not before or not after or before.content is not None or before[:4] != after[:4]:
        return False
    parent, _, name = path.rpartition("/")
    folder = tree.open_folder(recorder.scanner.root, parent)
    flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
    with (
        Descriptor(folder),
        open(os.open(name, flags, dir_fd=folder), "rb") as real,
        open(os.open(name, flags, dir_fd=merged), "rb") as copy,
    ):
        while (chunk := real.read(MB)) == copy.read(MB):
            if not chunk:
                return True
            await recorder.loop.yield_if_due()
    return False


def diffs(store: Store, merged: int | None, changes: Changes, *, whole: bool = False) -> list[Json]:
    """Short diffs of text files: modified ones first, then new ones. With no view, both sides are kept ones."""
    result: list[Json] = []
    (most, *bounds), room = _WHOLE if whole else _SHORT, _ALL_DIFFS_LENGTH
    written = [(path, before) for path, (before, after) in changes.items() if after and after.kind == FILE]
    for path, before in sorted(written, key=lambda pair: (pair[1] is None, pair[0]))[: 10 * most]:
        try:
            old = _kept_text(store, before)
            new = _kept_text(store, changes[path][1]) if merged is None else _viewed_text(merged, path)
        except (OSError, ValueError, Refusal):
            continue
        if old != new:
            result.append({"path": path, "diff": _short_diff(path, old, new, *bounds)})
            room -= len(result[-1]["diff"])
        if len(result) == most or room < 0:
            break
    return result


def _kept_text(store: Store, entry: Entry | None) -> list[str]:
    if entry and (entry.size > _MAX_DIFF_INPUT or entry.content is None):
        raise ValueError("too large")
    return _lines(b"".join(store.read(digest) for digest, _ in chunks(entry)))


def _viewed_text(merged: int, path: str) -> list[str]:
    parent, _, name = path.rpartition("/")
    with Descriptor(tree.open_folder(merged, parent)) as folder:
        fd = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
    with open(fd, "rb") as file:
        found = os.fstat(fd)
        if found.st_size > _MAX_DIFF_INPUT or not stat.S_ISREG(found.st_mode):
            raise ValueError("too large")
        return _lines(file.read())


def _lines(content: bytes) -> list[str]:
    if b"\0" in content and not content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise ValueError("binary")
    return decode(content).splitlines()


def _short_diff(path: str, old: list[str], new: list[str], most_lines: int, length: int) -> str:
    lines = [f"--- {path}", f"+++ {path}", *hunks(old, new)]
    text = "\n".join(lines[:most_lines])[:length]
    whole = len(text) == len("\n".join(lines))
    return text if whole else f"{text}\n[the rest of the diff is left out; to see it, have the code print the file]"
