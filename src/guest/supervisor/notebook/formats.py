"""The two forms of a notebook. Each gives its text in pieces, since pictures can make it large."""

from __future__ import annotations

import json
import re
import sys
import textwrap

from ...shared.typing_lite import Callable, Iterator, Json
from .cells import Cell, literal
from .selection import Item

_EXITS = re.compile(r"\b(sys\.exit\(|SystemExit\b)")
_UNDONE = "# This call's changes to files were undone further down. It is here since later cells use its variables.\n"


def as_ipynb(introduction: str, cells: list[Cell], outputs_of: Callable[[Item, int], list[Json]]) -> Iterator[str]:
    metadata = {
        "kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"},
        "language_info": {"name": "python", "version": sys.version.split()[0]},
    }
    yield f'{{"nbformat": 4, "nbformat_minor": 5, "metadata": {json.dumps(metadata)}, "cells": [\n'
    yield json.dumps({"id": "introduction", "cell_type": "markdown", "metadata": {}, "source": introduction}, indent=1)
    for count, cell in enumerate(cells, 1):
        fields = {
            "id": f"cell-{count}",
            "cell_type": "code",
            "metadata": {"tags": ["raises-exception"]} if _may_raise(cell) else {},
            "source": _source(cell),
            "execution_count": count,
            "outputs": outputs_of(cell.item, count) if cell.item else [],
        }
        yield f",\n{json.dumps(fields, indent=1)}"
    yield "\n]}\n"


def as_script(introduction: str, cells: list[Cell]) -> Iterator[str]:
    """In the percent format, which Jupytext, VS Code and Spyder read as cells."""
    yield "# %% [markdown]\n" + "".join(f"# {line}".rstrip() + "\n" for line in introduction.split("\n"))
    yield '\n# %%\n# As in the session, imports look in the current folder.\n__import__("sys").path.insert(0, "")\n'
    if any(cell.item and re.search(r"\bdisplay\(", cell.source) for cell in cells):
        yield '\n# %%\nimport builtins\n\ndisplay = getattr(builtins, "display", print)\n'
    for cell in cells:
        source = _source(cell).rstrip()
        if _may_raise(cell):
            # Indenting would change a string that spans lines.
            body = (
                f"    exec({literal(source)})"
                if re.search(r"'''|\"\"\"|\\\n", source)
                else textwrap.indent(source, "    ")
            )
            report = "print(f'Raised, as in the session: {_error!r}')"
            source = f"try:\n{body}\nexcept (Exception, SystemExit) as _error:\n    {report}"
        yield f"\n# %%\n{source}\n"


def needs_a_kernel(cell: Cell) -> bool:
    """Whether plain Python refuses what a notebook allows, such as `await` outside a function."""
    try:
        compile(cell.source, "<cell>", "exec", dont_inherit=True)
    except (SyntaxError, ValueError, RecursionError):
        return True
    return cell.source.lstrip().startswith("from __future__")


def _may_raise(cell: Cell) -> bool:
    item = cell.item
    return item is not None and item.kind == "inline" and (item.status == "raised" or bool(_EXITS.search(item.code)))


def _source(cell: Cell) -> str:
    return _UNDONE + cell.source if cell.item and cell.item.is_undone else cell.source
