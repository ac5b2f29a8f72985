"""The objects that every interpreter has of its own, which a pickle names instead of copying."""

from __future__ import annotations

import builtins
import sys

from ...shared.typing_lite import Any


def by_name(namespace: dict[str, Any]) -> dict[str, object]:
    streams = {name: getattr(sys, name) for name in ("__stdin__", "__stdout__", "__stderr__")}
    return {"globals": namespace, "display": getattr(builtins, "display", print), **streams}
