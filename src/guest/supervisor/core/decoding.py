"""A user's file as text. The guest has only the standard library, and keeps to the rule of src/base/encodings.ts."""

from __future__ import annotations

from json import detect_encoding


def decode(content: bytes) -> str:
    encoding = detect_encoding(content)
    text = content.decode(encoding, "replace")
    bad = text.count("\ufffd") if encoding == "utf-8" else 0
    is_mostly_valid = not bad or len(text) - len(text.encode("ascii", "ignore")) >= 2 * bad
    return text if is_mostly_valid else content.decode("cp1252", "replace")
