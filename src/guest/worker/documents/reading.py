"""What a reader makes of one document, and the marks that stand in its text."""

from __future__ import annotations

import re
from collections.abc import Callable

MAX_CHARACTERS = 2_000_000
# Private characters, which pass through a library as text: a line's end, and the start of a slide.
NEW_LINE, NEW_PAGE = "\uf8f0", "\uf8f1"
LEFT, ABOVE = "←", "↑"
# Before the text, and after it.
RAISED, LOWERED, STRUCK = ("^{", "}"), ("_{", "}"), ("~~", "~~")
INSERTED, DELETED, HIDDEN = ("[inserted: ", "]"), ("[deleted: ", "]"), ("[hidden: ", "]")
PLAIN_NUMBERS = "Some automatic numbers have a rare format, and are shown in a plainer one, such as 1 for 01 or First."

_ADJACENT = re.compile(r"([\^_]\{)([^{}]*)\}\1|(\[(?:inserted|deleted|hidden): )([^\[\]]*)\]\3")
_CONTROLS = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\xad\u200b\ufeff\ufffe\uffff]")
# Fonts of symbols keep theirs here.
_OF_SYMBOL_FONTS = re.compile("[\uf021-\uf0ff]")
_SYMBOL = dict(
    zip(
        'abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"$-@^~£¥¬®¯°±³´µ¶·¸¹º»ÆÇÈÎÏÑÕÖ×ØÙÚÛÞåò«­',
        "αβχδεφγηιϕκλμνοπθρστυϖωξψζΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ∀∃−≅⊥∼≤∞←→↓°±≥×∝∂•÷≠≡≈∅∩∪∈∉∇∏√⋅¬∧∨⇔⇒∑∫↔↑",
        strict=True,
    )
)
_WINGDINGS = dict(zip("ü\xfe\xfd\xa8oqûJL\xe0\xe8\xdf\xa7l", "✓☑☒☐☐☐✗☺☹→→←▪●", strict=True))


class Unreadable(Exception):
    """`cause` is one that src/core/files/documents.ts has words for."""

    def __init__(self, cause: str, detail: str) -> None:
        self.cause, self.detail = cause, detail


class Reading:
    def __init__(self, kind: str, content: bytes, page: int | None) -> None:
        self.kind, self.content, self.page = kind, content, page
        # The text of each, or how to get it.
        self.pages: list[str | Callable[[], str]] = []
        self.pictures: list[Callable[[], bytes]] = []
        self.notices: dict[str, None] = {}
        self.page_picture = ""
        self.is_cut = False

    def wants(self, page: int) -> bool:
        return self.page in (None, page)

    def notify(self, notice: str) -> None:
        self.notices[notice] = None

    def picture(self, content: Callable[[], bytes], description: str | None = None) -> str:
        """Returns its mark."""
        self.pictures.append(content)
        said = " ".join((description or "").split())
        return f"[picture {len(self.pictures)}{f': {said}' if said else ''}]"

    def finished(self, text: str) -> str:
        count = 1
        while count:
            text, count = _ADJACENT.subn(lambda found: (found[1] or found[3]) + (found[2] or found[4] or ""), text)
        text = _OF_SYMBOL_FONTS.sub("[symbol]", _CONTROLS.sub("", text)).replace("\u2011", "-").replace(NEW_LINE, "\n")
        if re.search(r"\[picture \d", text):
            self.notify("To see a picture, pass its number as `picture`.")
        if re.search(rf"\|[{LEFT}{ABOVE}]\|", text):
            self.notify(f"{LEFT} and {ABOVE} stand for a cell that is merged with the one to its left or above it.")
        return "\n".join(line.rstrip() for line in text.split("\n") if line.strip())


def marked(text: str, marks: tuple[str, str]) -> str:
    return f"{marks[0]}{text}{marks[1]}" if text.strip() else text


def comment(author: str | None, text: str) -> str:
    return f" [comment{f' by {author}' if author and author.strip() else ''}: {' '.join(text.split())}]"


def tick(is_set: object) -> str:
    return "☑" if is_set else "☐"


def in_font(text: str, font: str) -> str:
    """What a font of symbols shows for these characters. In Symbol, `mg` is micrograms."""
    low = [chr(ord(char) & 0xFF) if "\uf000" <= char <= "\uf0ff" else char for char in text]
    if font == "Symbol":
        return "".join(_SYMBOL.get(char, char if char.isascii() or char > "\xff" else "[symbol]") for char in low)
    if font.startswith(("Wingdings", "Webdings")):
        known = _WINGDINGS if font == "Wingdings" else {}
        return "".join(char if char.isspace() else known.get(char, "[symbol]") for char in low)
    return text


def row(cells: list[str]) -> str:
    lines = (filter(str.strip, cell.replace(NEW_LINE, "\n").replace("|", "\\|").split("\n")) for cell in cells)
    return "|" + "|".join("<br>".join(map(str.strip, each)) for each in lines) + "|"
