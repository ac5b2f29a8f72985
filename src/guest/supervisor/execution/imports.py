"""The imports of some code that the session lacks and the host knows a package for."""

from __future__ import annotations

import ast
import os
import sys
from importlib.machinery import all_suffixes

from ...shared.layout import ENVIRONMENT, SITE
from ...shared.typing_lite import Iterator, Json
from ..core.text_files import read_text
from ..core.users import AsUser
from ..packages import environment


def missing(tree: ast.Module, search_path: list[str], installable: frozenset[str]) -> list[str]:
    wanted = {known for name in _needed(tree.body) if (known := _known(name, installable))}
    if not wanted:
        return []
    with AsUser():
        folders = [*search_path, f"{ENVIRONMENT}/{SITE}", *environment.image_sites()]
        return sorted(name for name in wanted if not _exists(name, folders) and not _is_editable(name))


def missing_helpers(tree: ast.Module, arriving: list[str], search_path: list[str], helpers: list[Json]) -> list[str]:
    words = {word for node in ast.walk(tree) for word in _words(node)}
    with AsUser():
        folders = [*search_path, f"{ENVIRONMENT}/{SITE}", *environment.image_sites()]
        used = [each for each in helpers if not words.isdisjoint(each["words"])]
        wanted = {each["needs"] for each in used if each["with"] in arriving or _exists(each["with"], folders)}
        return sorted(name for name in wanted - sys.stdlib_module_names if not _exists(name, folders))


def _words(node: ast.AST) -> list[str]:
    if isinstance(node, ast.Constant) and isinstance(node.value, str) and len(node.value) < 4096:
        return [node.value, os.path.splitext(node.value)[1].lower()]
    names = (getattr(node, field, None) for field in ("attr", "arg", "name", "module"))
    return [part for name in names if isinstance(name, str) for part in name.split(".")]


def _known(name: str, installable: frozenset[str]) -> str | None:
    """The longest listed prefix, since several packages can share a namespace."""
    parts = name.split(".")
    prefixes = (".".join(parts[:length]) for length in range(len(parts), 0, -1))
    return next(
        (prefix for prefix in prefixes if prefix in installable and prefix not in sys.stdlib_module_names), None
    )


def _needed(nodes: list[ast.stmt]) -> Iterator[str]:
    """Leaves out imports that the code is ready to do without, and those for type checkers."""
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (name.name for name in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield from (f"{node.module}.{name.name}" for name in node.names)
        elif isinstance(node, ast.Try) and any(_is_import_fallback(handler) for handler in node.handlers):
            yield from _needed(node.finalbody)
        elif isinstance(node, ast.If) and "TYPE_CHECKING" in ast.dump(node.test):
            yield from _needed(node.orelse)
        else:
            for child in ast.iter_child_nodes(node):
                if isinstance(child, ast.stmt):
                    yield from _needed([child])
                elif isinstance(child, (ast.ExceptHandler, ast.match_case)):
                    yield from _needed(child.body)


def _is_import_fallback(handler: ast.ExceptHandler) -> bool:
    caught = ast.dump(handler.type) if handler.type else ""
    return "ImportError" in caught or "ModuleNotFoundError" in caught


def _exists(name: str, folders: list[str]) -> bool:
    stem = name.replace(".", "/")
    return any(os.path.exists(f"{folder}/{stem}{suffix}") for folder in folders for suffix in ("", *all_suffixes()))


def _is_editable(name: str) -> bool:
    """A project that is installed in place can provide a well-known name too."""
    site = f"{ENVIRONMENT}/{SITE}"
    for entry in os.listdir(site) if os.path.isdir(site) else []:
        if (entry.endswith(".pth") or entry.startswith("__editable__")) and os.path.isfile(f"{site}/{entry}"):
            text = read_text(f"{site}/{entry}")
            if f"'{name}':" in text or _exists(name, [line for line in text.splitlines() if line.startswith("/")]):
                return True
    return False
