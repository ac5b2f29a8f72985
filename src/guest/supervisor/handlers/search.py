"""Searching with ripgrep, as the user.

A first run only names files, on every core. The page's lines then come from a second run over descriptors that the
guard has opened, so a link that is swapped in meanwhile shows nothing from outside.
"""

from __future__ import annotations

import contextlib
import os
import re
import signal

from ...shared.layout import MB, OWN_FOLDER
from ...shared.linux import memory_file
from ...shared.typing_lite import Callable, Json
from ..core import pipes, processes
from ..core.channel import Request
from ..core.children import user_pipe
from ..core.errors import Refusal
from ..files import folding, tree
from ..files.guard import shown
from ..services import Services

_SECONDS = 40
_MAX_LISTING_BYTES = 32 * MB
_FILES_AT_ONCE = 100
_PAGE_BYTES = 40_000
_WALK = ["--null", "--hidden", "--no-require-git", "--no-ignore-dot", "--no-ignore-global"]
_LEFT_OUT = [f"--glob=!{name}/" for name in (*sorted(folding.NAMES), f"*{folding.ENDING}", OWN_FOLDER)]
_ALL_BYTES = ["--files-with-matches", "--text", "--no-crlf", "--no-fixed-strings"]
# Finds a line that is not valid text, as only that matches a class of characters.
_NOT_ALL_TEXT = ["--invert-match", r"--regexp=^[^\x00\x{FFFD}]*$"]
_CONTROLS = bytes(set(range(32)) - set(b"\t\n\f\r\x1b"))
# With none of these, a pattern in ASCII finds the same in any encoding that has ASCII's bytes.
_BEYOND_ASCII = re.compile(r"[^\0-\x7f]|(?<!\\)\.(?![*+])|\\[wWsSDbBpPxuU]|\[[\^\[]")
_MOST_NAMED, _MOST_EXAMINED = 20, 2000
_LINE = re.compile(rb"/dev/fd/(\d+)\0(\d+)([:-])(.*)", re.DOTALL)


async def search(services: Services, request: Request) -> Json:
    await services.recorder.loaded
    args, job = request.args, _Search(services, request.args)
    after, line = os.fsdecode(bytes.fromhex(args["after"])), args["after_line"]
    # On the other core.
    passing = services.loop.spawn(job.passed_over()) if "pattern" in args and not after else None
    matching = await job.files()
    documents, others = await passing if passing else ([], [])
    paths = [path for path in matching if path > after or (path == after and line)]
    result = {"matches": job.matches, "unread": job.unread, "documents": _named(documents)}
    for start in range(0, len(paths), _FILES_AT_ONCE):
        batch = paths[start : start + _FILES_AT_ONCE]
        if not (await job.add_lines(batch, after, line) if "pattern" in args else job.add_names(batch)):
            result["next"] = [os.fsencode(job.last[0]).hex(), job.last[1]]
            break
    return {**result, "others": _named(sorted({*others, *job.garbled} - {*documents}))}


def _looks_like_text(head: bytes) -> bool:
    """It has few control characters, and zeros only now and then, or as UTF-16 and UTF-32 have them."""
    zeros, rest = head.count(0), len(head.translate(None, _CONTROLS))
    is_wide = sorted({half.count(0) * 10 > len(half) * 4 for half in (head[::2], head[1::2])}) == [False, True]
    has_mark = head.startswith((b"\xff\xfe\0\0", b"\0\0\xfe\xff"))
    return has_mark or ((len(head) - zeros - rest) * 30 <= rest and (zeros * 4 <= rest or is_wide))


def _named(paths: list[str]) -> Json:
    return {"count": len(paths), "paths": [shown(path) for path in paths[:_MOST_NAMED]]}


class _Search:
    def __init__(self, services: Services, args: Json) -> None:
        self._services, self._args = services, args
        self.matches: list[Json] = []
        self.last = ("", 0)
        self.unread = 0
        self.garbled: set[str] = set()
        self._room = _PAGE_BYTES
        case = ["--ignore-case", "--glob-case-insensitive"] * args["ignore_case"]
        self._options = ["--no-config", "--crlf", "--engine=auto", *case, *["--fixed-strings"] * args["literal"]]
        self._options += [f"--encoding={args['encoding']}"] if "encoding" in args else []

    async def files(self) -> list[str]:
        args = self._args
        wanted = ["--files-with-matches", f"--regexp={args['pattern']}"] if "pattern" in args else ["--files"]
        return await self._files(wanted, counted=True)

    async def passed_over(self) -> tuple[list[str], list[str]]:
        """The documents, and the text files in another encoding, in which read_file may show what was not found."""
        args, endings = self._args, tuple(f".{each}" for each in self._args["endings"])
        globs = ("*" + "".join(f"[{char}{char.upper()}]" for char in each) for each in endings)
        by_name = await self._files(["--files", *(f"--type-add=own:{glob}" for glob in globs), "--type=own"])
        documents, others = {path for path in by_name if path.lower().endswith(endings)}, []
        pattern = re.escape(args["pattern"]) if args["literal"] else args["pattern"]
        needs_decoding = "encoding" in args or bool(_BEYOND_ASCII.search(pattern))
        candidates = await self._files([*_ALL_BYTES, *(_NOT_ALL_TEXT if needs_decoding else [r"--regexp=\x00"])])
        for count, path in enumerate(each for each in candidates if each not in documents):
            head = self._head(path) if count < _MOST_EXAMINED else b""
            if head.startswith((b"%PDF-", b"{\\rtf")):
                documents.add(path)
            elif _looks_like_text(head):
                others.append(path)
            await self._services.loop.yield_if_due()
        return sorted(documents), others

    def _head(self, path: str) -> bytes:
        with (
            contextlib.suppress(OSError, Refusal),
            self._services.guard.resolve(path) as resolved,
            open(resolved.open(os.O_RDONLY), "rb", buffering=0) as file,
        ):
            return file.read(4096)
        return b"\0"

    async def _files(self, wanted: list[str], *, counted: bool = False) -> list[str]:
        args, roots = self._args, []
        for path in args["roots"]:
            with self._services.guard.resolve(path) as resolved:
                if not resolved.stat():
                    raise Refusal("not_found", f"{shown(path)} does not exist.")
                roots.append(resolved.path)
        found: set[str] = set()
        for root in roots:
            if "glob" in args:
                # ripgrep lets a glob bring back what git ignores.
                chosen = await self._list([*wanted, f"--glob={args['glob']}"], root, counted=counted)
                found |= chosen and chosen & await self._list(["--files"], root, counted=False)
            else:
                found |= await self._list(wanted, root, counted=counted)
        return sorted(found)

    async def _list(self, options: list[str], root: str, *, counted: bool) -> set[str]:
        """It runs in the root, where a glob with a slash starts."""
        folder, name = (root, ".") if os.path.isdir(root) else os.path.split(root)
        listing = bytearray()

        def gather(data: bytes) -> bool:
            listing.extend(data)
            if len(listing) > _MAX_LISTING_BYTES:
                raise Refusal("too_large", "Too many files match. Narrow `path` or `glob`.")
            return True

        problems = await self._run([*_WALK, *options, *_LEFT_OUT, "--", name], folder, [], gather)
        self.unread += counted * problems.count("Permission denied")
        names = (os.fsdecode(bytes(each)).removeprefix("./") for each in listing.split(b"\0")[:-1])
        return {f"{folder}/{each}" for each in names if not any(map(tree.is_temporary, each.split("/")))}

    def add_names(self, paths: list[str]) -> bool:
        """False once the page is full and there is more."""
        for path in paths:
            with contextlib.suppress(OSError, Refusal), self._services.guard.resolve(path) as resolved:
                if resolved.stat() and not self._add(path, 0, {}):
                    return False
        return True

    async def add_lines(self, paths: list[str], after: str, after_line: int) -> bool:
        opened: dict[int, str] = {}
        for path in paths:
            with contextlib.suppress(OSError, Refusal), self._services.guard.resolve(path) as resolved:
                opened[resolved.open(os.O_RDONLY)] = path
        names, rest, has_room = list(opened.values()), b"", True

        def take(data: bytes) -> bool:
            nonlocal rest, has_room
            *lines, rest = (rest + data).split(b"\n")
            for found in filter(None, map(_LINE.fullmatch, lines)):
                path, number = names[int(found[1]) - 3], int(found[2])
                if path != after or number > after_line:
                    fields = {"line": number, "text": found[4].rstrip(b"\r").decode(errors="replace")[:600]}
                    if not (
                        has_room := self._add(path, number, fields | ({"context": True} if found[3] == b"-" else {}))
                    ):
                        break
            return has_room

        shape = [
            "-j1",
            "--text",
            "--null",
            "--with-filename",
            "--line-number",
            "--max-columns=500",
            "--max-columns-preview",
        ]
        wanted = [f"--context={self._args['context']}", f"--regexp={self._args['pattern']}"]
        try:
            if opened:
                await self._run(
                    [*shape, *wanted, *(f"/dev/fd/{3 + n}" for n in range(len(names)))], "/", [*opened], take
                )
        finally:
            pipes.close(self._services.loop, *opened)
        return has_room

    def _add(self, path: str, line: int, fields: Json) -> bool:
        if len(self.matches) >= self._args["limit"] or self._room < 0:
            return False
        self.matches.append({"path": shown(path), **fields})
        self._room -= len(path) + len(fields.get("text", ""))
        self.garbled.update([path] if "\ufffd" in fields.get("text", "") else ())
        self.last = (path, line)
        return True

    async def _run(self, options: list[str], cwd: str, files: list[int], take: Callable[[bytes], bool]) -> str:
        """Hands its output to `take` for as long as that wants more, and returns its complaints."""
        services, loop, program = self._services, self._services.loop, processes.which("rg")
        if not program:
            raise Refusal("not_in_image", "Searching takes ripgrep, which this environment's image lacks.")
        (output, child_end), errors = user_pipe(), memory_file(b"")
        os.set_blocking(output, False)
        process = services.children.start(
            [program, *self._options, *options], {}, cwd, [errors, child_end, errors, *files]
        )
        os.close(child_end)
        services.workers.helping.add(process.pid)
        process.exit.then(lambda: services.workers.helping.discard(process.pid))

        def stop() -> None:
            processes.send_signal([] if process.exit.done else [process.pid], signal.SIGKILL)

        loop.later(_SECONDS, stop)
        try:
            while (data := await pipes.read(loop, output)) and take(data):
                await loop.yield_if_due()
            if not data and await process.exit < 0:
                raise Refusal("too_large", f"The search took more than {_SECONDS} s. Narrow `path` or `glob`.")
            said = os.pread(errors, MB, 0).decode(errors="replace")
        finally:
            stop()
            pipes.close(loop, output, errors)
        if "unknown encoding" in said:
            raise Refusal("invalid_argument", "A search cannot decode that `encoding`. Search the files from code.")
        if said.startswith(("rg: regex", "rg: error parsing glob", "rg: the literal", "regex", "error parsing glob")):
            raise Refusal(
                "invalid_argument", f"{said[:1000].removeprefix('rg: ').strip(' ~')}\nFor plain text, pass `literal`."
            )
        return said
