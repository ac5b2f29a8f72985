"""Word's doc and PowerPoint's ppt, by office-oxide. anydoc would show deleted text, and miss headers and raised digits.

But only anydoc has a doc's automatic numbers and the places of its notes, so a paragraph takes those from it.
"""

from __future__ import annotations

import binascii
import collections
import functools
from collections.abc import Iterator
from typing import Any

import office_oxide

from ...shared.typing_lite import Json
from .markup import Markup, labelled
from .reading import ABOVE, LEFT, LOWERED, RAISED, STRUCK, Reading, comment, marked, row
from .slides import HIDDEN_SLIDE, SPEAKER_NOTES

# In a paragraph: how many letters and digits come before, and how many signs since the last of those. A half
# stands for the place just before the next sign or letter, past any space.
_Place = tuple[int, float]
_POSITIONS = {"superscript": RAISED, "subscript": LOWERED}
_MARGINS = [f"{pages}{which}" for which in ("header", "footer") for pages in ("first_page_", "", "even_page_")]
_NOT_READ = {
    "doc": "Equations, charts, ticks and choices in forms, words with a reading above them, and hidden or deleted text "
    "are not read from a doc file. The Symbol font comes as Latin letters, such as m for μ. Nested tables, and "
    "automatic numbers in tables or in rare formats, may be wrong. Pictures and comments come at the end.",
    "ppt": "Equations, charts, comments and automatic numbers are not read from a ppt file, and a table may come as "
    "one line for each cell.",
}
_ONLY_THE_BODY = (
    "The file does not keep to its format, so only its main text is read, as one page. "
    "Raised digits and deleted text look like any other."
)


def read(reading: Reading) -> None:
    try:
        sections = office_oxide.Document.from_bytes(reading.content, reading.kind).to_ir()["sections"]
    except office_oxide.OfficeOxideError as error:
        if "encrypt" in str(error).lower():
            raise
        reading.pages = [Markup(reading, reading.content, reading.kind).text()]
        reading.notify(_ONLY_THE_BODY)
        return
    text = _Text(reading)
    if reading.kind == "doc":
        text.learn(Markup(Reading("doc", b"", None), reading.content, "doc"))
    pages = ["\n".join(text.section(each)) for each in sections]
    if len(pages) > 1 and sections[-1].get("title") == "Slide Master":
        pages[0] += f"\n[on the master of some slides: {' '.join(pages.pop().split())}]"
    reading.pages = [*pages] if reading.kind == "ppt" else ["\n".join(pages)]
    reading.notify(_NOT_READ[reading.kind])


class _Text:
    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._margins: set[str] = set()
        self._notes = 0
        # By a paragraph's words, for each that has them: its number, and the marks of notes and struck text by place.
        self._known: dict[str, collections.deque[tuple[str, dict[_Place, str]]]] = collections.defaultdict(
            collections.deque
        )

    def learn(self, markup: Markup, blocks: list[Any] | None = None, label: str = "") -> None:
        for block in markup.document.blocks if blocks is None else blocks:
            if block.kind == "list":
                for own, item in labelled(block.list):
                    self.learn(markup, item.blocks, own)
            elif block.kind == "table":
                cells = [slot.cell for slots in block.table.grid for slot in slots if slot.cell]
                self.learn(markup, [each for cell in cells for each in cell.blocks])
            elif block.content:
                self._learn_paragraph(markup, block.content, label)
                if block.kind == "heading" and len(block.content) > 1:
                    # Its first piece may be its number.
                    self._learn_paragraph(markup, block.content[1:], (block.content[0].text or "").strip())
                label = ""

    def _learn_paragraph(self, markup: Markup, pieces: list[Any], label: str) -> None:
        at: _Place = (0, 0)
        words, notes = "", collections.defaultdict[_Place, str](str)
        for piece in pieces:
            notes[at] += markup.inline([piece]) if piece.kind == "note_ref" else ""
            text = "".join(each.text or "" for each in piece.content or [piece])
            words, start, at = words + _bare(text), (at[0], at[1] + 0.5), functools.reduce(_after, text, at)
            for place in (start, at) if piece.style and piece.style.strike and _bare(text) else ():
                notes[place] += "~~"
        self._known[words].append((label, {place: marks for place, marks in notes.items() if marks}))

    def section(self, section: Json) -> Iterator[str]:
        margins = {which: "\n".join(self._lines((section.get(which) or {}).get("content", []))) for which in _MARGINS}
        reported: dict[str, list[str]] = {"header": [], "footer": []}
        for which, text in margins.items():
            reported[which[-6:]] += [f"[{which[-6:]}]\n{text}\n[/{which[-6:]}]"] * bool(
                text.strip() and text not in self._margins
            )
            self._margins.add(text)
        yield from [HIDDEN_SLIDE] * bool(section.get("hidden")) + reported["header"]
        yield from self._lines(section.get("elements", []))
        yield from (SPEAKER_NOTES + line for line in self._lines(section.get("speaker_notes") or []) if line.strip())
        yield from reported["footer"]

    def _lines(self, elements: list[Json], label: str = "") -> Iterator[str]:
        for each in elements:
            kind = each["type"]
            if kind in ("paragraph", "heading"):
                yield f"{'#' * each.get('level', 0)} {self._paragraph(each.get('content', []), label)}".lstrip()
                label = ""
            elif kind == "list":
                yield from self._list(each)
            elif kind == "table":
                yield from self._table(each["rows"])
            elif kind == "image":
                yield self._reading.picture(
                    functools.partial(binascii.a2b_base64, each.get("data") or ""), each.get("alt_text")
                )
            elif each.get("marker") == "comment":
                yield comment(each.get("author"), " ".join(self._lines(each["content"]))).strip()
            elif kind in ("footnote", "endnote"):
                self._notes += 1
                yield f"[^{self._notes}]: " + "\n".join(self._lines(each["content"]))
            else:
                content = each.get("content") or []
                yield from [content] if isinstance(content, str) else self._lines(content)

    def _list(self, listed: Json) -> Iterator[str]:
        for item in listed["items"]:
            yield from self._lines(item["content"], "-")
            yield from (f"  {line}" for line in (self._list(item["nested"]) if item.get("nested") else ()))

    def _paragraph(self, pieces: list[Json], label: str) -> str:
        known = self._known.get(_bare("".join(piece.get("text", "") for piece in pieces)))
        is_known = bool(known)
        label, notes = known.popleft() if known else (label, {})
        at: _Place = (0, 0)
        text = notes.pop(at, "")
        for piece in pieces:
            own = ""
            for char in piece.get("text", "\n" * (piece["type"] == "line_break")):
                at = _after(at, char)
                # The libraries may differ in signs, so a mark whose place has been passed comes now.
                passed = "".join(notes.pop(place) for place in sorted(notes) if place < at)
                own += passed + char + notes.pop(at, "")
            position = _POSITIONS.get(piece.get("vertical_align") or "")
            own = marked(own, position) if position else own
            own = marked(own, STRUCK) if piece.get("strikethrough") and not is_known else own
            link = piece.get("hyperlink") or "#"
            text += own if link.startswith("#") or link == own else f"[{own}]({link})"
        return f"{label} {text}{''.join(notes.values())}".lstrip()

    def _table(self, rows: list[Json]) -> Iterator[str]:
        # By column: the last row that a merged cell reaches.
        reach: dict[int, int] = {}
        for number, each in enumerate(rows):
            cells: list[str] = []
            for cell in [*each.get("cells", []), None]:
                while reach.get(len(cells), -1) >= number:
                    cells.append(ABOVE)
                if cell:
                    reach |= {len(cells) + n: number + cell["row_span"] - 1 for n in range(cell["col_span"])}
                    cells += ["\n".join(self._lines(cell["content"])), *[LEFT] * (cell["col_span"] - 1)]
            yield row(cells)


def _after(at: _Place, char: str) -> _Place:
    return (at[0] + 1, 0) if char.isalnum() else (at[0], at[1] + (char.isprintable() and not char.isspace()))


def _bare(text: str) -> str:
    """What both libraries agree on."""
    return "".join(filter(str.isalnum, text))
