"""A name that `from module import name` has bound stays that module's own object, and does not become a copy."""

from __future__ import annotations

import sys

from ...shared.layout import USERS_FOLDERS
from ...shared.typing_lite import Any
from .reducing import is_in_python


def origin_of(name: str, value: object, imported: dict[str, list[str]]) -> list[str] | None:
    """The module and the attribute that still have this very object."""
    if type(value) in (int, float, str, bytes, bool, tuple, type(None), type(sys)):
        return None
    stars = [[module, name] for module, attribute in imported.values() if attribute == "*"]
    for module, attribute in [imported[name]] if name in imported else stars:
        if getattr(sys.modules.get(module), "__dict__", {}).get(attribute) is value:
            return [module, attribute]
    return None


def holds_users_data(value: object, module: str) -> bool:
    """A library's state is not kept. But cells may have filled what the user's own module has made."""
    return not callable(value) and str(getattr(sys.modules[module], "__file__", "")).startswith(USERS_FOLDERS)


def filled(own: Any, saved: Any) -> object:
    """The module's new object, with the saved content. One that cannot be filled gives place to the copy."""
    if type(own) is not type(saved) or own is saved:
        return saved
    if isinstance(own, list):
        own[:] = saved
    elif isinstance(own, (dict, set)):
        own.clear()
        own.update(saved)
    elif type(own) is not object and not all(map(_has_all_in_its_dict, type(own).__mro__[:-1])):
        return saved
    if hasattr(own, "__dict__"):
        vars(own).update(vars(saved))
    return own


def _has_all_in_its_dict(kind: type) -> bool:
    return is_in_python(kind) and "__slots__" not in vars(kind)
