"""What the functions of the user's own modules set in libraries. A new import runs a module's top, but not these."""

from __future__ import annotations

import ast
import re
from types import ModuleType

from ..cell import Cells
from ..usage import MUTATORS, Usage
from .differences import SETTERS
from .reducing import is_users
from .states import source_of

# Parsing a large project at each save would take too long, so only a module with such a line is parsed.
_MAY_SET = re.compile(
    rb"\b(?:(?:set|del)attr\(|del )(\w+)|(?<![\w.])(\w+)[\w.]*(?:\[.*\] *\S{0,2}=[^=]|\.\w+ *\S{0,2}(?<![=!<>])=[^=])"
    rb"|(?<![\w.])(\w+)[\w.]*\.(\w+)\("
)


def note_functions(cells: Cells) -> None:
    """As if a cell had defined them."""
    for module in cells.own_modules.unchanged():
        source = source_of(module)
        if is_users(module.__name__) and _may_set(module, source):
            usage = Usage()
            kinds = ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Import, ast.ImportFrom
            usage.note([node for node in ast.parse(source).body if isinstance(node, kinds)], 0, vars(module))
            for name in ("patches", "filled", "calls"):
                vars(cells.usage)[name] |= {each for each in vars(usage)[name] if not is_users(each.partition(":")[0])}


def _may_set(module: ModuleType, source: bytes) -> bool:
    found = ((b"".join(roots).decode(), call.decode()) for *roots, call in _MAY_SET.findall(source))
    roots = {root for root, call in found if not call or call in MUTATORS or SETTERS.fullmatch(call)}
    imported = {word.decode() for line in re.findall(rb"\bimport .*", source) for word in re.findall(rb"\w+", line)}
    return any(root in imported or isinstance(vars(module).get(root), (type, ModuleType)) for root in roots)
