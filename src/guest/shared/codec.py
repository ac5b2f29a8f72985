"""JSON by the C code behind `json`, which itself loads regular expressions, and sets up anew for each call."""

from __future__ import annotations

import _json

from .typing_lite import Any


class _Options:
    strict, object_hook, object_pairs_hook, parse_float, parse_int = True, None, None, float, int

    @staticmethod
    def parse_constant(_: str) -> None:
        """NaN and the infinities, which could not be sent on."""


_encode: Any = _json.make_encoder(None, str, _json.encode_basestring_ascii, None, ":", ",", False, False, False)
_scan: Any = _json.make_scanner(_Options)  # type: ignore[arg-type]


def encode(value: object) -> bytes:
    """Compact and in ASCII. Raises ValueError for nan."""
    return "".join(_encode(value, 0)).encode()


def decode(data: bytes | bytearray) -> Any:
    """Raises ValueError for anything but one whole value."""
    text = data.decode().strip()
    try:
        value, end = _scan(text, 0)
    except (StopIteration, SystemError):
        # Some versions raise the latter when `json` is not there to word the error.
        end = -1
    if end != len(text):
        raise ValueError("not JSON")
    return value
