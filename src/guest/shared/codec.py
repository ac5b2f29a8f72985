"""JSON by the C code behind `json`, which itself loads regular expressions, and sets up again for each call."""

from __future__ import annotations

from . import cpython
from .typing_lite import Any

_encode = cpython.json_encoder()
_scan = cpython.json_scanner()


def encode(value: object) -> bytes:
    """Compact and in ASCII. Raises ValueError for nan."""
    return "".join(_encode(value, 0)).encode()


def decode(data: bytes | bytearray) -> Any:
    """Raises ValueError for anything but one whole value. NaN and the infinities become None."""
    text = data.decode().strip()
    try:
        value, end = _scan(text, 0)
    except (StopIteration, SystemError):
        # Some versions raise the latter when `json` is not there to word the error.
        end = -1
    if end != len(text):
        raise ValueError("not JSON")
    return value
