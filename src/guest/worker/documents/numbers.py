"""Numbers as Excel shows them. anydoc knows its format codes, so they pass through it in a workbook of their own."""

from __future__ import annotations

import io
import math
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
    for start in range(0, len(formatted), _AT_ONCE):
        batch = formatted[start : start + _AT_ONCE]
        table = anydoc.to_document(_workbook(batch, from_1904), "xlsx").blocks[0].table
        for number, slots in zip(batch, table.grid, strict=True):
            blocks = slots[1].cell.blocks if len(slots) > 1 else []
            texts[number] = "".join(piece.text or "" for block in blocks for piece in block.content).strip()
    return [texts[each] for each in numbers]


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
