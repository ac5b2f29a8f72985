"""Names for annotations. Importing `typing` would cost each interpreter a tenth of its start and a megabyte."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any
else:
    Any = Callable = Sequence = object

__all__ = ["Any", "Callable", "Sequence"]
