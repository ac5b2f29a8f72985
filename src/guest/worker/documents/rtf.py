"""Rich Text Format. anydoc keeps track of bold, italic and struck text alone, so those carry what means more."""

from __future__ import annotations

import functools
import re

from .markup import Markup
from .reading import LOWERED, RAISED, Reading, in_font

# A word that changes nothing.
_NOTHING = rb"\\lang0"
_INSTEAD = {
    rb"[bi]\d*": _NOTHING,
    rb"super|up[1-9]\d*": rb"\\b",
    rb"sub|dn[1-9]\d*": rb"\\i",
    rb"nosupersub|up0|dn0": rb"\\b0\\i0",
    rb"deleted": rb"\\strike",
    rb"deleted0": rb"\\strike0",
    rb"(?P<margin>header|footer)[lrf]?": rb"\\par [\g<margin>] \\pard",
    rb"\*\\annotation": rb"\\footnote comment: " + _NOTHING,
}
_BINARY = re.compile(rb"\\bin(\d{1,9}) ?")
_FONT = re.compile(rb"\\f(\d+)(?:[^{};]|\{[^{}]*\}){0,200}?\b(Symbol|Wingdings)(?:\{[^{}]*\})?;")
_WORDS = rb"(?:\\(?!u-?\d|par\b|cell\b|plain\b|f\d)[a-z]+-?\d* ?|[\r\n])*"
_CHARACTER = re.compile(rb"\\u(-?\d+) ?(?:\\'..|[^\\{}])?|\\'([0-9a-fA-F]{2})|([^\\{}\r\n])")
# What the writer has stored as the paragraph's number, which anydoc would count again.
_LABEL = re.compile(rb"\{\\listtext(?![a-z])([^{}]*)\}")
_SYMBOL_FIELD = re.compile(rb'\\field\s*\{\\\*\\fldinst[^"]{0,200}?SYMBOL (\d{1,3}) [^"]{0,20}"(\w+)"')
_NOT_READ = {
    rb"\\formfield": "ticks and choices in forms are not read",
    rb"\bEQ ": "words with a reading above them, and formulas in fields, are not read",
    rb"\\v(?![a-z0])": "hidden text is shown as any other",
    rb"\\deleted(?![a-z0])": "text that is tracked as deleted is shown as struck",
    rb"\\object": "embedded objects, such as equations and charts, are shown only as pictures",
}


def read(reading: Reading) -> None:
    content, pieces, at = reading.content, [], 0
    fonts = {number: name.decode() for number, name in _FONT.findall(content[:200_000])}
    while found := _BINARY.search(content, at):
        end = found.end() + int(found[1])
        pieces += [_rewritten(content[at : found.start()], fonts), content[found.start() : end]]
        at = end
    markup = Markup(reading, b"".join([*pieces, _rewritten(content[at:], fonts)]), "rtf")
    markup.styles |= {"bold": RAISED, "italic": LOWERED}
    reading.pages = [markup.text()]
    if gaps := [gap for sign, gap in _NOT_READ.items() if re.search(sign, content)]:
        reading.notify(f"In this file, {'; '.join(gaps)}.")


def _rewritten(text: bytes, fonts: dict[bytes, str]) -> bytes:
    # An escaped backslash begins no word.
    text = text.replace(b"\\\\", b"\\'5c")
    text = _SYMBOL_FIELD.sub(lambda found: _spelt(in_font(chr(int(found[1])), found[2].decode())) + found[0], text)
    for number, font in fonts.items():
        run = rb"(\\f%s(?!\d) ?%s)((?:%s)+)" % (number, _WORDS, _CHARACTER.pattern)
        text = re.sub(run, functools.partial(_in_symbols, font), text)
    if _LABEL.search(text):
        text = re.sub(rb"\\ls\d+", _NOTHING, _LABEL.sub(_label, text))
    for word, instead in _INSTEAD.items():
        text = re.sub(rb"\\(?:" + word + rb")(?![a-z\d])", instead, text)
    return text


def _in_symbols(font: str, run: re.Match[bytes]) -> bytes:
    if b";" in run[2]:
        # The table of fonts itself.
        return run[0]
    codes = (
        int(u) & 0xFFFF if u else int(byte, 16) if byte else plain[0] for u, byte, plain in _CHARACTER.findall(run[2])
    )
    return run[1] + _spelt(in_font("".join(map(chr, codes)), font))


def _spelt(text: str) -> bytes:
    return b"".join(b"\\uc0\\u%d \\uc1 " % ord(char) for char in text)


def _label(found: re.Match[bytes]) -> bytes:
    return b"{%s }" % re.sub(rb"\\(?:pard|plain|tab)(?![a-z]) ?", b"", found[1]).lstrip()
