"""Where the values that a cell shows go."""

from __future__ import annotations

import sys

from ..shared.typing_lite import Any, Json
from . import values
from .importing import StandardLibrary
from .protocol import Protocol

_ONLY_TEXT = (int, float, str, bool, list, dict, tuple)


class Display:
    def __init__(self, protocol: Protocol, stdlib: StandardLibrary) -> None:
        # That of the latest cell. A dry run has one of its own.
        self.protocol = protocol
        self._stdlib = stdlib
        # The figures of this cell that have been sent.
        self._shown: list[object] = []

    def show(self, value: Any, *, raw: bool = False) -> None:
        """With `raw`, the value is a bundle already."""
        pictured, text = self._publish(value, raw)
        if not pictured:
            print(text if text is not None else f"[{', '.join(value)}]" if raw else values.text(value))

    def report(self, value: object) -> Json:
        """For the value of a cell's last expression."""
        return values.report(value, self._publish(value, False)[1], self.protocol)

    def show_open_figures(self) -> None:
        pyplot = sys.modules["matplotlib.pyplot"]
        figures = [pyplot.figure(number) for number in pyplot.get_fignums()]
        pyplot.close("all")
        for figure in figures:
            if figure not in self._shown and (figure.axes or figure.images or figure.texts or figure.artists):
                self._publish(figure, False)

    def end_of_cell(self) -> None:
        """Figures that are still open are shown once and closed, as in a notebook."""
        try:
            if hasattr(sys.modules.get("matplotlib.pyplot"), "get_fignums"):
                self.show_open_figures()
        except Exception as error:
            print(f"A figure could not be drawn: {type(error).__name__}: {error}", file=sys.stderr)
        self._shown.clear()

    def _publish(self, value: Any, raw: bool) -> tuple[bool, str | None]:
        """Whether it gave a picture, and the text that stands in for its own."""
        if type(value) in _ONLY_TEXT and not raw:
            return False, None
        from . import bundles

        if values.is_a(value, "matplotlib.figure", "Figure"):
            self._shown.append(value)
        if not (bundle := value if raw else bundles.bundle_of(value)):
            return False, None
        with self._stdlib.only():
            from .outputs import Outputs

        pictured, text = Outputs(self.protocol.send, self._stdlib).publish(bundle)
        return pictured, text if raw or "text/plain" in bundle or not bundles.has_own_text(value) else None
