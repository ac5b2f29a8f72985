"""Code as models write it for a notebook: in a Markdown fence, or with `%` and `!` lines."""

from __future__ import annotations

import re

from ...shared.cpython import ast
from ..core.errors import Refusal

_NOTEBOOK_LINE = re.compile(r"^[ \t]*(?:[%!]|```)", re.MULTILINE)


def as_python(code: str) -> str:
    if not _NOTEBOOK_LINE.search(code) or _error_line(code) is None:
        return code
    if fenced := re.fullmatch(r"```[\w+-]*[ \t]*\r?\n(.*)```", code.strip(), re.DOTALL):
        code = fenced[1].rstrip()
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


def dedented(code: str) -> str:
    """For a block that was copied with its indentation."""
    import textwrap

    flush = textwrap.dedent(code.replace("\r\n", "\n"))
    return flush if _error_line(code) is not None else code


def _refusal(line: str, number: int) -> Refusal:
    if re.match(r"[%!]\s*(python3? -m |uv )?(pip3?|conda)\b", line):
        hint = "Call install_packages, or pass `dependencies`."
    elif line.startswith(("!", "%%bash", "%%sh")):
        hint = "Use execute_shell if it is offered, or the subprocess module in execute_python."
    elif line.startswith("```"):
        hint = "Send execute_python the code alone, without Markdown around it."
    else:
        hint = "Write it as plain Python for execute_python."
    return Refusal("notebook_syntax", f"Line {number}, `{line[:80]}`, is not Python. {hint}")


def _error_line(code: str) -> int | None:
    try:
        compile(code, "<cell>", "exec", ast.PyCF_ONLY_AST, dont_inherit=True)
    except SyntaxError as error:
        return error.lineno
    except (ValueError, RecursionError, MemoryError):
        pass
    return None
