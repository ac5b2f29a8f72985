"""anydoc's model of a document, as text. Its own Markdown has many escapes, and no mark for a merged cell."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

import anydoc

from .reading import ABOVE, LEFT, STRUCK, Reading, marked, row, tick

_ROMAN = {1000: "m", 900: "cm", 500: "d", 400: "cd", 100: "c", 90: "xc", 50: "l", 40: "xl", 10: "x", 9: "ix", 5: "v"}


class Markup:
    """Making it parses the content. Bold and italic are left out."""

    def __init__(self, reading: Reading, content: bytes, kind: str) -> None:
        self._reading = reading
        self.document = anydoc.to_document(content, kind)
        self._notes = {note.id: number for number, note in enumerate(self.document.notes, 1)}
        # By a style of the model: what stands around text that has it.
        self.styles = {"strike": STRUCK}
        self.quote = "> "

    def text(self) -> str:
        return "\n".join([*self.lines(self.document.blocks), *self.notes()])

    def notes(self) -> Iterator[str]:
        for number, note in enumerate(self.document.notes, 1):
            yield f"[^{number}]: " + "\n".join(self.lines(note.blocks)).strip()

    def lines(self, blocks: list[Any]) -> Iterator[str]:
        for block in blocks:
            kind = block.kind
            if kind in ("paragraph", "heading"):
                text = self.inline(block.content)
                yield f"{'#' * block.level} {text}" if kind == "heading" and text.strip() else text
            elif kind == "list":
                for label, item in labelled(block.list):
                    first, *rest = [line for line in self.lines(item.blocks) if line.strip()] or [""]
                    only_holds_a_list = bool(item.blocks) and item.blocks[0].kind == "list"
                    yield f"  {first}" if only_holds_a_list else f"{label} {first}"
                    yield from (f"  {line}" for line in rest)
            elif kind == "table":
                yield from (row(cells) for cells in self.grid(block.table) if any(cells))
            elif kind == "block_quote":
                yield from (self.quote + line for line in self.lines(block.blocks) if line.strip())
            elif kind != "rule":
                yield f"$${block.text}$$" if kind == "math" else f"```\n{block.text}\n```"

    def grid(self, table: Any) -> list[list[str]]:
        def shown(slot: Any, number: int) -> str:
            if slot.kind == "covered":
                return LEFT if slot.origin_row == number else ABOVE
            return "\n".join(self.lines(slot.cell.blocks)).strip()

        return [[shown(slot, number) for slot in slots] for number, slots in enumerate(table.grid)]

    def inline(self, inlines: list[Any]) -> str:
        return "".join(map(self._piece, inlines)).replace("~~~~", "")

    def _piece(self, piece: Any) -> str:
        kind = piece.kind
        if kind == "text":
            style = piece.style
            around = [marks for name, marks in self.styles.items() if getattr(style, name)]
            return functools.reduce(marked, around, str(piece.text))
        if kind == "link":
            text, target = self.inline(piece.content), piece.target
            return text if target.kind == "anchor" or target.value == text else f"[{text}]({target.value})"
        if kind == "image":
            return self._reading.picture(functools.partial(self._asset, piece.source.asset_id), piece.alt)
        if kind == "note_ref":
            return f"[^{self._notes.get(piece.note_id, '?')}]"
        return {"line_break": "\n", "math": f"${piece.text}$", "checkbox": tick(piece.checked)}.get(kind, "")

    def _asset(self, number: int | None) -> bytes:
        return b"" if number is None else bytes(self.document.assets[number].data)


def labelled(listed: Any) -> Iterator[tuple[str, Any]]:
    """Each item, with the number or bullet that it is shown with."""
    marker = listed.marker
    for number, item in enumerate(listed.items, listed.start):
        text = _roman(number) if "roman" in marker else _letters(number) if "alpha" in marker else str(number)
        label = "-" if marker == "bullet" else f"{text.upper() if 'upper' in marker else text}."
        yield item.marker_label or label, item


def _letters(number: int) -> str:
    """As Word counts: y, z, aa, bb."""
    return chr(ord("a") + (number - 1) % 26) * min(30, (number + 25) // 26) or "0"


def _roman(number: int) -> str:
    if not 0 < number < 4000:
        return str(number)
    text = ""
    for value, letters in {**_ROMAN, 4: "iv", 1: "i"}.items():
        count, number = divmod(number, value)
        text += letters * count
    return text
