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
        if code.lstrip("\r\n")[:1] in (" ", "\t"):
            from .notebook import dedented

            code = dedented(code)
        if "%" not in code and "!" not in code and "```" not in code:
            return code
        from . import notebook

        return notebook.as_python(code)
    try:
        return decode(guard.read_whole(args["script_path"], MAX_SOURCE_BYTES))
    except OSError as error:
        raise refusal_for(error, args["script_path"]) from None


def decode(content: bytes) -> str:
    """As Python reads a script, but also in UTF-16, and with any bytes in its comments. No guess decides what runs."""
    import re
    from importlib.util import decode_source

    from ..core import decoding

    if not re.search(rb"(?m)^(\xef\xbb\xbf)?[ \t\f]*#.*coding[:=]", b"\n".join(content.split(b"\n", 2)[:2])):
        code = decoding.decode(content).replace("\r\n", "\n").replace("\r", "\n")
        if "\ufffd" in code and "\ufffd".encode() not in content and (line := _first_garbled_line(code)):
            raise Refusal("unreadable_text", f"Line {line} of the script is not UTF-8, and it names no other encoding.")
        return code
    try:
        return decode_source(content)
    except (SyntaxError, UnicodeDecodeError) as error:
        raise Refusal("unreadable_text", f"The script is not text in a known encoding: {error}.") from None


def _first_garbled_line(code: str) -> int:
    import io
    import tokenize

    try:
        for token in tokenize.generate_tokens(io.StringIO(code).readline):
            if token.type != tokenize.COMMENT and "\ufffd" in token.string:
                return token.start[0]
    except (SyntaxError, tokenize.TokenError):
        return code.count("\n", 0, code.index("\ufffd")) + 1
    return 0
