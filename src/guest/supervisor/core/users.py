"""Acting as the unprivileged user for a moment."""

from __future__ import annotations

import os

from ...shared.layout import USER


class AsUser:
    """Never await inside: other work would run with these rights.

    The real user stays root, so user code cannot signal the supervisor meanwhile.
    """

    def __init__(self, group: int = USER) -> None:
        self._group = group
        self._outermost = False

    def __enter__(self) -> None:
        self._outermost = os.geteuid() == 0
        if self._outermost:
            os.setegid(self._group)
            os.seteuid(USER)

    def __exit__(self, *_: object) -> None:
        if self._outermost:
            os.seteuid(0)
            os.setegid(0)
