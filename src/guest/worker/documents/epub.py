"""EPUB. anydoc takes raised, lowered and changed text for ordinary, so those tags first become marks."""

from __future__ import annotations

import re

from .markup import Markup
from .package import Package
from .reading import DELETED, INSERTED, LOWERED, RAISED, Reading, Unreadable

_PAGES = (".xhtml", ".html", ".htm")
_MARKS = {"sup": RAISED, "super": RAISED, "sub": LOWERED, "ins": INSERTED, "del": DELETED}
_TAG = re.compile(rb"<(/?)(sup|sub|ins|del)(?:\s[^<>]*)?(?<!/)>")
_STYLE = re.compile(rb"\.([\w-]+)\s*\{[^{}]*?(?:vertical-align|text-position):\s*(super|sub)")
# It would join a term and its definition into one word.
_DEFINITION = re.compile(rb"<(/?)d[td]\b")
_SPAN = re.compile(rb'(<span\s[^<>]*?class="([^"<>]*)"[^<>]*>)([^<>]+)(?=</span>)')


def read(reading: Reading) -> None:
    package, keys = Package(reading.content), "META-INF/encryption.xml"
    if package.has(keys) and re.search(rb"\.x?html?[\"']", package.read(keys)):
        raise Unreadable("encrypted", "")
    sheets = (package.read(name) for name in package.entries if name.endswith((".css", *_PAGES)))
    classes = dict(each for sheet in sheets for each in _STYLE.findall(sheet))

    def by_class(found: re.Match[bytes]) -> bytes:
        marks = next((_MARKS[classes[name].decode()] for name in found[2].split() if name in classes), ("", ""))
        return found[1] + marks[0].encode() + found[3] + marks[1].encode()

    for name in (name for name in package.entries if name.endswith(_PAGES)):
        page = _TAG.sub(lambda found: _MARKS[found[2].decode()][bool(found[1])].encode(), package.read(name))
        page = _DEFINITION.sub(rb"<\1p", page)
        package.replace(name, _SPAN.sub(by_class, page) if classes else page)
    reading.pages = [Markup(reading, package.packed(""), "epub").text()]
