"""The words of a page, for a reader who cannot see it."""

from __future__ import annotations

import re
from html.parser import HTMLParser

_UNSEEN = ("script", "style", "title", "template")
_BLOCKS = {"p", "div", "br", "tr", "li", "table", "caption", "pre", "hr", "h1", "h2", "h3", "h4", "h5", "h6", "text"}
_FETCHED = {"script": "src", "link": "href", "img": "src", "iframe": "src"}


class Page(HTMLParser):
    def __init__(self, html: str) -> None:
        super().__init__()
        self.needs_network = False
        self._pieces: list[str] = []
        self._hidden_by: str | None = None
        self.feed(html)
        self.close()

    @property
    def text(self) -> str:
        lines = (re.sub(r" *\| *", "|", " ".join(line.split())) for line in "".join(self._pieces).split("\0"))
        return "\n".join(filter(None, lines))

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.needs_network |= (dict(attrs).get(_FETCHED.get(tag, "")) or "").startswith(("http:", "https:", "//"))
        self._hidden_by = self._hidden_by or (tag if tag in _UNSEEN else None)
        self._pieces.append("\0|" if tag == "tr" else "\0" * (tag in _BLOCKS))

    def handle_endtag(self, tag: str) -> None:
        self._hidden_by = None if tag == self._hidden_by else self._hidden_by
        self._pieces.append("|" if tag in ("td", "th") else "\0" * (tag in _BLOCKS))

    def handle_data(self, data: str) -> None:
        if not self._hidden_by:
            self._pieces.append(data)
