"""A user's file as text. The guest guesses no legacy encoding: src/base/encodings.ts does."""

from __future__ import annotations

from json import detect_encoding


def decode(content: bytes) -> str:
    return content.decode(detect_encoding(content), "replace")
