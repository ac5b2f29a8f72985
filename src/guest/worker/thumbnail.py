"""Reads a picture from stdin, and writes one that clients can take to stdout."""

import json
import sys

from .pictures import encoded


def main(_: object) -> None:
    try:
        data = encoded(sys.stdin.buffer.read())
    except Exception:
        data = ""
    json.dump({"data": data}, sys.stdout)
