"""Turns what the caller sent into the text that will run."""

from __future__ import annotations

import re

from ..core.channel import Json
from ..core.errors import Refusal, refusal_for
from ..layout import MB

MAX_SOURCE_BYTES = 4 * MB
_NOTEBOOK_LINE = re.compile(r"^[ \t]*(?:[%!]|```)", re.MULTILINE)


def load(args: Json) -> str:
    if "script_path" not in args:
        return _without_notebook_syntax(args["code"].removeprefix("\ufeff"))
    from ..files.reading import read_whole

    try:
        return decode(read_whole(args["script_path"], MAX_SOURCE_BYTES))
    except OSError as error:
        raise refusal_for(error, args["script_path"]) from None


def decode(content: bytes) -> str:
    """As Python reads a script, and also as Windows saves one: UTF-16, or Windows-1252 with no coding line."""
    from importlib.util import decode_source

    try:
        if content.startswith((b"\xff\xfe", b"\xfe\xff")):
            return content.decode("utf-16").replace("\r\n", "\n")
        if b"\0" in content[:2]:
            return content.decode("utf-16-le" if content[0] else "utf-16-be").replace("\r\n", "\n")
        try:
            return decode_source(content)
        except (SyntaxError, UnicodeDecodeError):
            if re.search(rb"(?m)^[ \t]*#.*coding[:=]", b"\n".join(content.split(b"\n", 2)[:2])):
                raise
            return content.decode("cp1252").replace("\r\n", "\n")
    except (SyntaxError, UnicodeDecodeError) as error:
        raise Refusal("unreadable_text", f"The script is not text in a known encoding: {error}.") from None


def _without_notebook_syntax(code: str) -> str:
    if not _NOTEBOOK_LINE.search(code) or _error_line(code) is None:
        return code
    if fenced := re.fullmatch(r"\s*```[\w+-]*[ \t]*\r?\n(.*?)\s*```\s*", code, re.DOTALL):
        code = fenced[1]
    lines = code.split("\n")
    # Only a line that Python itself stumbles on is notebook syntax: one inside a string is not.
    for _ in range(50):
        number = _error_line("\n".join(lines))
        line = lines[number - 1].strip() if number and number <= len(lines) else ""
        if not number or not line.startswith(("%", "!", "```")):
            break
        if not re.match(r"%(matplotlib|config|load_ext autoreload|autoreload)\b|%%time$", line):
            raise _refusal(line, number)
        lines[number - 1] = lines[number - 1].replace(line, "pass")
    return "\n".join(lines)


def _refusal(line: str, number: int) -> Refusal:
    if re.match(r"[%!]\s*(python3? -m |uv )?(pip3?|conda)\b", line):
        mend = "Call install_packages, or pass `dependencies`."
    elif line.startswith(("!", "%%bash", "%%sh")):
        mend = "Use execute_shell if it is offered, or the subprocess module in execute_python."
    elif line.startswith("```"):
        mend = "Send execute_python the code alone, without Markdown around it."
    else:
        mend = "Write it as plain Python for execute_python."
    return Refusal("notebook_syntax", f"Line {number}, `{line[:80]}`, is not Python. {mend}")


def _error_line(code: str) -> int | None:
    import _ast

    try:
        compile(code, "<cell>", "exec", _ast.PyCF_ONLY_AST, dont_inherit=True)
    except SyntaxError as error:
        return error.lineno
    except (ValueError, RecursionError, MemoryError):
        pass
    return None
