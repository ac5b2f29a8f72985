"""Numbers as Excel shows them. anydoc knows its format codes, so they pass through it in a workbook of their own."""

from __future__ import annotations

import io
import math
import re
import zipfile
from xml.sax.saxutils import quoteattr

import anydoc

_MAIN = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
_TYPES = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
_LINK = (
    '<Relationships xmlns="http://schemas.openxmlformats.org/package/2006/relationships">'
    f'<Relationship Id="a" Type="{_TYPES}/%s" Target="%s"/></Relationships>'
)
_FIRST_OWN_FORMAT = 164
_AT_ONCE = 50_000
_IN_A_FORMAT = re.compile(r'"([^"]*)"|\\(.)|(@)|[_*].|\[.*?]')
_PARTS_OF_A_SECOND, _DAY = re.compile(r"[sS]\\?\.(0+)"), 86_400

# A value, and its format code.
Number = tuple[float, str]


def is_number(text: str) -> bool:
    try:
        return math.isfinite(float(text))
    except ValueError:
        return False


def shown(numbers: list[Number], *, from_1904: bool = False) -> list[str]:
    texts = {each: f"{each[0]:.15g}".upper() for each in numbers}
    formatted = [each for each in texts if each[1] != "General"]
    # It rounds a time to whole seconds, so the parts of one are taken off and added again.
    laps = {each: len(found[1]) for each in formatted if (found := _PARTS_OF_A_SECOND.search(each[1])) and each[0] >= 0}
    if laps:
        seconds = {each: f"{each[0] * _DAY:.{digits}f}".split(".") for each, digits in laps.items()}
        whole = [(int(parts[0]) / _DAY, _PARTS_OF_A_SECOND.sub("s", code)) for (_, code), parts in seconds.items()]
        for (each, parts), text in zip(seconds.items(), shown(whole, from_1904=from_1904), strict=True):
            texts[each] = f"{text}{'' if ':' in text else ' 00:00:00'}.{parts[1]}"
        formatted = [each for each in formatted if each not in laps]
    for start in range(0, len(formatted), _AT_ONCE):
        batch = formatted[start : start + _AT_ONCE]
        table = anydoc.to_document(_workbook(batch, from_1904), "xlsx").blocks[0].table
        for number, slots in zip(batch, table.grid, strict=True):
            blocks = slots[1].cell.blocks if len(slots) > 1 else []
            texts[number] = "".join(piece.text or "" for block in blocks for piece in block.content).strip()
    return [texts[each] for each in numbers]


def text_shown(text: str, code: str) -> str:
    """A format such as `"ID-"@` puts words around a text."""
    section = code.rpartition(";")[2]
    if "@" not in section:
        return text
    return _IN_A_FORMAT.sub(lambda found: text if found[3] else found[1] or found[2] or "", section)


def _workbook(numbers: list[Number], from_1904: bool) -> bytes:
    codes = {code: index for index, code in enumerate(dict.fromkeys(code for _, code in numbers))}
    formats = "".join(
        f'<numFmt numFmtId="{_FIRST_OWN_FORMAT + n}" formatCode={quoteattr(c)}/>' for c, n in codes.items()
    )
    styles = "".join(f'<xf numFmtId="{_FIRST_OWN_FORMAT + n}"/>' for n in codes.values())
    # The first cell keeps a row whose format shows nothing.
    rows = "".join(
        f'<row><c t="b"><v>1</v></c><c s="{codes[code]}"><v>{value!r}</v></c></row>' for value, code in numbers
    )
    sheets = f'<sheets><sheet name="a" xmlns:r="{_TYPES}" r:id="a"/></sheets>'
    parts = {
        "_rels/.rels": _LINK % ("officeDocument", "xl/workbook.xml"),
        "xl/workbook.xml": f'<workbook {_MAIN}><workbookPr date1904="{from_1904:d}"/>{sheets}</workbook>',
        "xl/_rels/workbook.xml.rels": _LINK % ("worksheet", "a.xml"),
        "xl/styles.xml": f"<styleSheet {_MAIN}><numFmts>{formats}</numFmts><cellXfs>{styles}</cellXfs></styleSheet>",
        "xl/a.xml": f"<worksheet {_MAIN}><sheetData>{rows}</sheetData></worksheet>",
    }
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name, text in parts.items():
            archive.writestr(name, text)
    return packed.getvalue()
