"""Where the values and pictures of a cell go."""

from __future__ import annotations

from ..shared.typing_lite import Json
from . import values
from .protocol import Protocol

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .pictures import Pictures

_NEVER_PICTURES = (int, float, str, bool, list, dict, tuple)


class Display:
    def __init__(self, protocol: Protocol) -> None:
        # That of the latest cell. A dry run has one of its own.
        self.protocol = protocol
        self._pictures: Pictures | None = None

    @property
    def pictures(self) -> Pictures:
        """Loaded at first use, as most sessions draw nothing."""
        if self._pictures is None:
            from .pictures import Pictures

            self._pictures = Pictures(lambda message: self.protocol.send(message))
        return self._pictures

    def show(self, value: object) -> None:
        if not self.pictures.show(value):
            print(values.text(value))

    def report(self, value: object) -> Json:
        """For the value of a cell's last expression."""
        if type(value) not in _NEVER_PICTURES:
            self.pictures.show(value)
        return values.report(value, self.protocol)

    def end_of_cell(self) -> None:
        if self._pictures:
            self._pictures.end_of_cell()
