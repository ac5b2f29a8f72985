"""What will differ after a load, beside the variables that are left out. Each is a clause for a notice."""

from __future__ import annotations

import re
import sys

from ..cell import Cells
from ..usage import UNREAD
from . import libraries
from .reducing import is_users

# Calls that set something inside a module, by their last name.
SETTERS = re.compile(
    r"(set_|(un)?register|install|enable|disable|init_).*|.*(seed|[cC]onfig|configure)|use|addfont|field_size_limit|"
    r"add_type|signal|alarm|set(itimer|rlimit|trace|profile|defaulttimeout|switchinterval|firstweekday|bufsize)|"
    r"setLog\w+|addaudithook|nice|finalize|patch|run_(path|module)"
)
# They make a value, or set something in one.
_NO_SETTERS = re.compile(r"set_(node|edge)_attributes|set_(index|axis)|get_config|show_config")


def of_the_session(cells: Cells, loaded: set[str]) -> list[str]:
    usage = cells.usage
    scopes = [cells.namespace, *map(vars, cells.own_modules.unchanged())]
    held = {value.__name__ for scope in scopes for value in scope.values() if type(value) is type(sys)}
    packages = {name.partition(".")[0] for name in {*usage.modules, *held} & loaded}
    covered = {name.partition(".")[0] for name in libraries.STATES} | libraries.STATELESS | sys.stdlib_module_names
    others = sorted(name for name in packages - covered - {"mcp_tools"} if not is_users(name))
    calls = sorted(call.replace(":", ".") for call in usage.calls if _is_not_covered(call, others))
    loop = cells.event_loop
    found = {
        f"any settings inside {_listed(others)} start anew, so set them again if you had changed them. "
        "Its changes to other modules are gone too, and its objects keep only their pickled state": others,
        "whatever code in `exec` or `eval` has set inside a module is gone": UNREAD in usage.words,
        f"what {_listed(calls)} set is gone": calls,
        "what was put into `sys.modules` by hand is gone": "sys:modules" in usage.filled,
        "objects have other ids": "builtins:id" in usage.calls,
        "asyncio's tasks are gone": loop and not loop.is_closed() and sys.modules["asyncio"].all_tasks(loop),
    }
    return [clause for clause, holds in found.items() if holds]


def _is_not_covered(call: str, named_anyway: list[str]) -> bool:
    module, _, path = call.partition(":")
    package, name = module.partition(".")[0], path.rpartition(".")[2]
    if package in named_anyway or is_users(module) or not SETTERS.fullmatch(name) or _NO_SETTERS.fullmatch(name):
        return False
    own = "matplotlib" if package == "seaborn" else package
    states = [state for key, state in libraries.STATES.items() if key.partition(".")[0] == own]
    return not any(re.fullmatch(each, name) for state in states for each in state.covers.split())


def _listed(names: list[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)
