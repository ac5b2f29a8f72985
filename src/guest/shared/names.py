"""macOS stores `é` as two characters, and a model writes it as one."""

from __future__ import annotations

import os
import unicodedata


def as_stored(path: str) -> str:
    """Each part of the path in the Unicode form in which it exists, if it does not as it is written."""
    found = ""
    for index, name in enumerate(path.split("/")):
        found += "/" * bool(index)
        forms = (name, unicodedata.normalize("NFD", name), unicodedata.normalize("NFC", name))
        found += next((form for form in forms if os.path.lexists(found + form)), name)
    return found
