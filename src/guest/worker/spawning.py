"""A process that `multiprocessing` spawns looks for a function in the main script, and a cell is none."""

from __future__ import annotations

import pickle
import sys
from multiprocessing.reduction import ForkingPickler
from types import FunctionType

from ..shared.typing_lite import Any


def send_definitions_along() -> None:
    ForkingPickler.reducer_override = _by_value  # type: ignore[method-assign]


def _by_value(_: object, value: Any) -> Any:
    if not isinstance(value, (type, FunctionType)) or value.__module__ != "__main__":
        return NotImplemented
    if hasattr(sys.modules["__main__"], "__file__"):
        return NotImplemented
    try:
        import cloudpickle  # type: ignore[import-not-found]
    except ImportError:
        why = f"A spawned process cannot find {value.__name__}, which a cell defined. Use get_context('fork')."
        raise pickle.PicklingError(why) from None
    return pickle.loads, (cloudpickle.dumps(value),)
