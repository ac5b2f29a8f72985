"""The notebook's first cell: what it needs to run, and what of the session it cannot repeat."""

from __future__ import annotations

import re
import sys

from ...shared.layout import SITE, WORKSPACE
from ...shared.typing_lite import Iterator
from ..core.users import AsUser
from ..history.changes import names
from ..packages import distributions
from ..record.calls import CUT
from .effects import ANYTHING
from .selection import Item, Selection

_LISTED = 50
_SHARED = re.compile(r"""["'](/mnt/[^"'\n]+)""")
_OWN_PATH = re.compile(rf"(?<![\w./]){WORKSPACE}\b")
# pandas imports these by itself, when code reads or writes such a file or draws.
_IMPLIED = {"openpyxl": "_excel(", "pyarrow": "_parquet(", "matplotlib": ".plot", "tabulate": "to_markdown("}


def introduction(session: str, items: list[Item], caveats: list[str]) -> str:
    """As Markdown."""
    files = {path: size for item in items if item.files for path, size in item.files["inputs"].items()}
    listed = [f"- {_code(path)} ({size:,} bytes)" for path, size in files.items() if "/.git/" not in f"/{path}"]
    listed += [f"- {_code(path)}, from a shared folder" for path in _shared_paths(items)]
    more = [f"- and {len(listed) - _LISTED:,} more"] if len(listed) > _LISTED else []
    packages = "\n".join(_packages(items))
    parts = [
        f"# {_code(session)}",
        f"This is the work of a pymcp session, on Python {sys.version.split()[0]}.",
        *(["It uses these packages:", f"```\n{packages}\n```"] if packages else ["It uses no package."]),
        *(
            ["Run it in a folder that has these files, as they first were:", "\n".join([*listed[:_LISTED], *more])]
            if listed
            else ["It needs no input file."]
        ),
        *(
            ["Outside pymcp, it may not give the same results:", "\n".join(f"- {c}" for c in caveats)]
            if caveats
            else []
        ),
    ]
    return "\n\n".join(parts)


def caveats_of(selection: Selection, secrets: list[str]) -> list[str]:
    """`secrets` has the names of the variables that pymcp fills in for code."""
    return list(_what_is_lost(selection)) + list(_what_needs_pymcp(selection.items, secrets))


def _what_is_lost(selection: Selection) -> Iterator[str]:
    items = selection.items
    if selection.missing:
        yield f"The session's record no longer has {selection.missing:,} of its calls, so they are missing."
    if stopped := [f"{_code(item.label)} ({item.status})" for item in selection.unrepeatable[::-1]]:
        yield f"These calls were stopped midway and are left out, but later cells may use their work: {names(stopped)}."
    if cut := [_code(item.label) for item in items if item.code.endswith(CUT) or item.inputs is None]:
        yield f"The code or the arguments of these calls were too large to keep whole: {names(cut)}."
    first = next((at for at, item in enumerate(items) if item.kind), len(items))
    if replaced := {path for item in items[first:] if item.files for path in item.files["replaced"]}:
        yield f"These files were replaced between cells, which the notebook does not do: {_names(replaced)}."
    last_reset = max((at for at, item in enumerate(items) if item.kind == "reset"), default=0)
    if any(ANYTHING in item.effects.changes for item in items[:last_reset]):
        yield "Cells before a reset may have changed libraries' settings. It cleared those, and the notebook cannot."


def _what_needs_pymcp(items: list[Item], secrets: list[str]) -> Iterator[str]:
    texts = [
        f"{item.code} {item.inputs} {item.files and (item.files['written'], item.files['appended'])}" for item in items
    ]
    if used := {name for name in secrets if any(name in text for text in texts)}:
        yield f"Code uses environment variables that pymcp provided. Set them to your own values: {_names(used)}."
    if any("[masked]" in text for text in texts):
        yield "A secret value in the code or in a file was replaced by `[masked]`."
    if any("mcp_tools" in item.effects.imports for item in items):
        yield "Code calls other MCP servers through `mcp_tools`, which exists only in pymcp."
    if hosts := {host for item in items for host in item.hosts}:
        yield f"Code reached these hosts. They may need a key that pymcp added, or answer differently: {_names(hosts)}."
    if any(_OWN_PATH.search(text) for text in texts):
        yield f"Code uses the path `{WORKSPACE}`. Run the notebook in a folder of that name, or change the path."
    if _shared_paths(items):
        yield "Code reads shared folders, which pymcp mounted below `/mnt`. Change those paths."


def _shared_paths(items: list[Item]) -> list[str]:
    return sorted({path for item in items for path in _SHARED.findall(item.code)})


def _packages(items: list[Item]) -> list[str]:
    """All that the session installed, and those of the image that code uses."""
    imported = {name for item in items for name in item.effects.imports}
    if "pandas" in imported:
        imported |= {"numpy", *(name for name, sign in _IMPLIED.items() if any(sign in item.code for item in items))}
    with AsUser():
        of_image = {name: each for name, each in distributions.of_image().items() if _provides(each, imported)}
    return [f"{name}=={each.version}" for name, each in sorted({**of_image, **distributions.of_session()}.items())]


def _provides(distribution: distributions.Distribution, modules: set[str]) -> bool:
    paths = (path.removeprefix(f"{SITE}/") for path in distribution.files())
    return any(path.partition("/")[0].removesuffix(".py") in modules for path in paths)


def _names(texts: set[str]) -> str:
    return names([_code(text) for text in sorted(texts)])


def _code(text: str) -> str:
    """Keeps a name from being read as Markdown or HTML."""
    shown = "".join(char if char.isprintable() else " " for char in text[:150])
    fence = "`" * (1 + max(map(len, re.findall("`+", shown)), default=0))
    return f"{fence} {shown} {fence}" if "`" in shown else f"`{shown}`"
