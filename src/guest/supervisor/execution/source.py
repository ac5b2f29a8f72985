"""Turns what the caller sent into the text that will run."""

from __future__ import annotations

from ...shared.layout import MB
from ...shared.typing_lite import Json
from ..core.errors import Refusal, refusal_for
from ..files.guard import PathGuard

MAX_SOURCE_BYTES = 4 * MB


def load(guard: PathGuard, args: Json) -> str:
    if "script_path" not in args:
        code: str = args["code"].removeprefix("\ufeff")
        if "%" not in code and "!" not in code and "```" not in code:
            return code
        from . import notebook

        return notebook.as_python(code)
    try:
        return decode(guard.read_whole(args["script_path"], MAX_SOURCE_BYTES))
    except OSError as error:
        raise refusal_for(error, args["script_path"]) from None


def decode(content: bytes) -> str:
    """As Python reads a script, and also as Windows saves one: UTF-16, or Windows-1252 with no coding line."""
    import re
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
