"""Rich Text Format. anydoc keeps track of bold, italic and struck text alone, so those carry what means more."""

from __future__ import annotations

import re

from .markup import Markup
from .reading import LOWERED, RAISED, Reading

_INSTEAD = {
    rb"[bi]\d*": rb"\\lang0",
    rb"super|up[1-9]\d*": rb"\\b",
    rb"sub|dn[1-9]\d*": rb"\\i",
    rb"nosupersub|up0|dn0": rb"\\b0\\i0",
    rb"deleted": rb"\\strike",
    rb"deleted0": rb"\\strike0",
    rb"(?P<margin>header|footer)[lrf]?": rb"\\par [\g<margin>] \\pard",
    rb"\*\\annotation": rb"\\footnote comment: \\lang0",
}
_BINARY = re.compile(rb"\\bin(\d{1,9}) ?")
_NOT_READ = {
    rb"\\formfield": "ticks and choices in forms are not read",
    rb"\\v(?![a-z0])": "hidden text is shown as any other",
    rb"\\deleted(?![a-z0])": "text that is tracked as deleted is shown as struck",
    rb"\\object": "embedded objects, such as equations and charts, are shown only as pictures",
}


def read(reading: Reading) -> None:
    content, pieces, at = reading.content, [], 0
    while found := _BINARY.search(content, at):
        end = found.end() + int(found[1])
        pieces += [_rewritten(content[at : found.start()]), content[found.start() : end]]
        at = end
    markup = Markup(reading, b"".join([*pieces, _rewritten(content[at:])]), "rtf")
    markup.styles |= {"bold": RAISED, "italic": LOWERED}
    reading.pages = [markup.text()]
    if gaps := [gap for sign, gap in _NOT_READ.items() if re.search(sign, content)]:
        reading.notify(f"In this file, {'; '.join(gaps)}.")


def _rewritten(text: bytes) -> bytes:
    # An escaped backslash begins no word.
    text = text.replace(b"\\\\", b"\\'5c")
    for word, instead in _INSTEAD.items():
        text = re.sub(rb"\\(?:" + word + rb")(?![a-z\d])", instead, text)
    return text
