"""Word's automatic numbers. anydoc counts them, once the lists are joined and their formats are ones that it knows."""

from __future__ import annotations

import re
from collections.abc import Callable
from xml.etree.ElementTree import Element

from .package import Package, attribute, everywhere, like
from .reading import PLAIN_NUMBERS, Reading

_KNOWN = (None, "none", "bullet", "decimal", "lowerLetter", "upperLetter", "lowerRoman", "upperRoman")
_DIGITS = " 一二三四五六七八九"


def _counting(number: int) -> str:
    tens, units = divmod(number, 10)
    return (
        (_DIGITS[tens] * (tens > 1) + "十" * (tens > 0) + _DIGITS[units]).strip() if 0 < number < 100 else str(number)
    )


def _of(letters: str) -> Callable[[int], str]:
    return lambda number: letters[number - 1] if 0 < number <= len(letters) else str(number)


_RUSSIAN = "".join(chr(code) for code in range(0x430, 0x450) if code not in (0x439, 0x44A, 0x44C))
_FORMATS: dict[str, Callable[[int], str]] = {
    "decimalZero": "{:02}".format,
    "decimalEnclosedCircle": _of("".join(map(chr, range(0x2460, 0x2474)))),
    "russianLower": _of(_RUSSIAN),
    "russianUpper": _of(_RUSSIAN.upper()),
    **dict.fromkeys(("chineseCounting", "chineseCountingThousand", "japaneseCounting", "taiwaneseCounting"), _counting),
}
# A private character, the format's name, another, and the number.
_WAITING = re.compile("\uf8f2(\\w+)\uf8f3(\\d+)\uf8f4")


def prepare(reading: Reading, package: Package, main: str, list_of: Callable[[Element], Element | None]) -> None:
    """`list_of` gives the element that names a paragraph's list."""
    for root in map(package.tree, package.related(main, "numbering")):
        definitions = {attribute(each, "abstractNumId"): each for each in root.iterfind("{*}abstractNum")}
        used = _continue_lists(reading, package.tree(main), root, list_of)
        for definition in filter(None, map(definitions.get, used)):
            _mark_formats(reading, definition.findall("{*}lvl"))


def formatted(text: str) -> str:
    return _WAITING.sub(lambda found: _FORMATS.get(found[1], str)(int(found[2])), text)


def _continue_lists(
    reading: Reading, body: Element, root: Element, list_of: Callable[[Element], Element | None]
) -> set[str | None]:
    """Word counts on through the lists that share a definition, unless one restarts. Gives those that are used."""
    lists = {attribute(each, "numId"): each for each in root.iterfind("{*}num")}
    latest: dict[str | None, Element] = {}
    used, restyled = set(), set()
    for paragraph in everywhere(body, "p"):
        own = list_of(paragraph)
        if own is None or (listed := lists.get(attribute(own, "val"))) is None:
            continue
        used.add(definition := attribute(listed.find("{*}abstractNumId"), "val"))
        if listed.find("{*}lvlOverride") is None and definition in restyled:
            reading.notify("A list goes on after items in another format, so its later automatic numbers may be wrong.")
        if listed.find("{*}lvlOverride") is None and definition in latest:
            properties = paragraph.findall("{*}pPr")[0]
            properties[:0] = [like(own, "numPr", latest[definition], *properties.iterfind("{*}numPr/{*}ilvl"))]
        elif listed.find("{*}lvlOverride/{*}lvl") is None:
            latest[definition] = own
        else:
            restyled.add(definition)
    return used


def _mark_formats(reading: Reading, levels: list[Element]) -> None:
    formats = [attribute(level.find("{*}numFmt"), "val") for level in levels]
    if any(each not in _KNOWN and each not in _FORMATS for each in formats):
        reading.notify(PLAIN_NUMBERS)
    for level in levels:
        is_legal = level.find("{*}isLgl") is not None
        for pattern in level.iterfind("{*}lvlText"):
            for key, text in pattern.items():
                for number, name in enumerate(formats, 1):
                    if name in _FORMATS and (name == "decimalZero" or not is_legal):
                        text = text.replace(f"%{number}", f"\uf8f2{name}\uf8f3%{number}\uf8f4")
                pattern.set(key, text)
