"""What the host must know of some code before it runs: what it would destroy, and what it needs installed."""

from __future__ import annotations

from ...shared.typing_lite import Json
from ..core.config import Config

_ONLY_WORDS = bytes(byte if chr(byte).isalnum() or chr(byte) == "_" else 32 for byte in range(256))
# Code that holds none of these words has nothing to find, and is not parsed.
_TELLING_WORDS = frozenset(
    ("import", "__import__", "os", "shutil", "subprocess", "unlink", "rmdir", "rmtree", "exec", "eval", "script")
)


def review(code: str, aliases: dict[str, str], search_path: list[str], config: Config) -> tuple[Json, dict[str, str]]:
    """The findings, empty if there are none, and the aliases that hold once the code has run."""
    # Python folds some other letters into ASCII ones in names.
    if code.isascii():
        words = set(code.encode().translate(_ONLY_WORDS).decode().split())
        if words.isdisjoint(_TELLING_WORDS) and words.isdisjoint(aliases) and words.isdisjoint(config.helper_words):
            return {}, aliases

    import ast

    from . import imports, static_check

    found: Json = {}
    try:
        tree = ast.parse(code)
        seen = static_check.StaticCheck(aliases)
        seen.visit(tree)
        found["findings"], aliases = sorted(seen.findings, key=lambda each: "routine" in each)[:20], seen.aliases
        found["imports"] = imports.missing(tree, search_path, config.known_imports)
        found["helpers"] = imports.missing_helpers(tree, found["imports"], search_path, config.helpers)
    except (SyntaxError, ValueError):
        return {}, aliases
    except (RecursionError, MemoryError):
        found["findings"] = [{"line": 1, "effect": "unknown", "call": "code nested too deeply to check"}]
    if "# /// script" in code:
        found["script_block"] = _script_block(code)[:20_000]
    return {key: value for key, value in found.items() if value}, aliases


def _script_block(code: str) -> str:
    """PEP 723's block, in one pass: from an opening line to the last closing one in the same run of comments."""
    lines = code.replace("\r\n", "\n").split("\n")
    opened = closed = -1
    for number, line in enumerate(lines):
        if line != "#" and not line.startswith("# "):
            if closed >= 0:
                break
            opened = -1
        elif opened < 0 and line.rstrip(" \t") == "# /// script":
            opened = number
        elif opened >= 0 and line.rstrip(" \t") == "# ///":
            closed = number
    return "\n".join(line[2:] for line in lines[opened + 1 : closed]) if closed >= 0 else ""
