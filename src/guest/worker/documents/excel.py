"""Excel's xlsx, by openpyxl. anydoc leaves out hidden cells, comments and formulas, and refuses a large sheet."""

from __future__ import annotations

import datetime
import functools
import io
import re
import zipfile
from typing import Any

import openpyxl
from openpyxl.utils import range_boundaries
from openpyxl.utils.datetime import to_excel
from openpyxl.utils.escape import unescape

from ...shared.layout import MB
from . import drawings, old_excel
from .numbers import Number, text_shown
from .package import Package, everywhere, link_of, words_of
from .reading import LOWERED, RAISED, Reading, comment, marked, tick
from .sheets import Sheet

# Of all sheets together. That many rows give about as much text as one reading can hold.
_MOST_ROW_BYTES = 10 * MB
_FROM_STRICT = {
    b"purl.oclc.org/ooxml/%s/%s" % parts: b"schemas.openxmlformats.org/%s/2006/%s" % parts
    for parts in ((b"spreadsheetml", b"main"), (b"officeDocument", b"relationships"))
}
_ROW_END, _ROWS_END = re.compile(rb"</(\w+:)?row>"), re.compile(rb"</(\w+:)?sheetData>")
_MERGED = re.compile(rb"<(?:\w+:)?mergeCell\s[^>]*?ref=[\"']([A-Z]+\d+:[A-Z]+\d+)[\"'][^>]*/>")
_TABLES = re.compile(rb"<(?:\w+:)?tablePart\s[^>]*/>")
_PICTURE_IN_A_CELL = re.compile(rb'( vm="\d+"><v>)#VALUE!')
_PRINT_CODES = re.compile(r'&"[^"]*"|&K[0-9A-Fa-f+-]{6}|&\d+|&.')
_PRINTED = {"&&": "&", "&P": "<page>", "&N": "<pages>", "&D": "<date>", "&T": "<time>", "&F": "<file>", "&A": "<sheet>"}
_POSITIONS = {"superscript": RAISED, "subscript": LOWERED}


def read(reading: Reading) -> None:
    package = Package(reading.content)
    main = package.main_part("xl/workbook.xml")
    targets, sheets, room = package.targets(main), [], _MOST_ROW_BYTES
    # A writer that cannot calculate stores 0, and asks Excel to.
    is_fresh = any(each.get("fullCalcOnLoad") in ("1", "true") for each in everywhere(package.tree(main), "calcPr"))
    has_formulas = False
    for number, listed in enumerate(everywhere(package.tree(main), "sheet"), 1):
        sheets.append(sheet := Sheet(listed.get("name", ""), hidden=listed.get("state", "visible") != "visible"))
        if package.has(part := targets.get(link_of(listed), ("", ""))[1]):
            content, is_cut = _first_rows(package, part, room if reading.wants(number) else 0)
            reading.is_cut |= is_cut and reading.wants(number)
            room, has_formulas = (
                max(0, room - len(content)),
                has_formulas or bool(re.search(rb"<(\w+:)?f[ >]", content)),
            )
            bounds = (range_boundaries(each.decode()) for each in _MERGED.findall(content))
            sheet.merged = [((top, left), (bottom, right)) for left, top, right, bottom in bounds]
            content = _PICTURE_IN_A_CELL.sub(rb"\1[a picture or a linked value]", content)
            package.replace(part, _TABLES.sub(b"", _MERGED.sub(b"", content)))
            sheet.others = _over_the_cells(reading, package, part)
    try:
        _fill(sheets, _for_openpyxl(package), has_formulas=has_formulas, is_fresh=is_fresh)
    except (AttributeError, IndexError, KeyError, OSError, TypeError, ValueError):
        old_excel.read_visible_cells(reading)
        return
    if any("[not calculated: " in str(value) for sheet in sheets for value in sheet.cells.values()):
        reading.notify("Some formulas have no stored result, as no spreadsheet program has opened the file.")
    reading.pages = [functools.partial(sheet.text, reading) for sheet in sheets]


def _first_rows(package: Package, part: str, room: int) -> tuple[bytes, bool]:
    """The sheet without the rows past so many bytes, and whether there were any."""
    with package.open(part) as file:
        start = file.read(room + MB // 16)
        ends = list(_ROW_END.finditer(start, max(0, len(start) - MB))) if not _ROWS_END.search(start) else []
        if not ends:
            return start + file.read(4 * MB), False
        prefix = ends[-1][1] or b""
        return start[: ends[-1].end()] + b"</%ssheetData></%sworksheet>" % (prefix, prefix), True


def _over_the_cells(reading: Reading, package: Package, sheet: str) -> list[str]:
    found = []
    for part in package.related(sheet, "drawing"):
        found += drawings.marks_in(package.tree(part), reading, package, part)
        found += [
            f"[text box: {words}]" for each in everywhere(package.tree(part), "txBody") if (words := words_of(each))
        ]
    for part in package.related(sheet, "vmlDrawing"):
        # Excel does not write these as valid XML.
        for shape in package.read(part).decode(errors="replace").split("<v:shape ")[1:]:
            if 'ObjectType="Checkbox"' in shape or 'ObjectType="Radio"' in shape:
                label = re.sub(r"<[^>]*>", "", "".join(re.findall(r"(?s)<v:textbox.*?>(.*?)</v:textbox>", shape)))
                found.append(f"{tick('<x:Checked>1' in shape)} {' '.join(label.split())}")
    links = package.links(sheet)
    links[:] = [link for link in links if link.get("Type", "").endswith(("/hyperlink", "/comments"))]
    return found


def _for_openpyxl(package: Package) -> bytes:
    source = zipfile.ZipFile(
        io.BytesIO(package.packed("[content_types].xml", ".rels", "styles.xml", *_read_too(package)))
    )
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name in source.namelist():
            content = source.read(name)
            for strict, usual in _FROM_STRICT.items():
                content = content.replace(strict, usual)
            archive.writestr(name, content.replace(b"/SharedStrings.", b"/sharedStrings."))
    return packed.getvalue()


def _read_too(package: Package) -> list[str]:
    return [name for name in package.entries if re.search(r"(sharedstrings|/comments?)\d*\.xml$", name)]


def _fill(sheets: list[Sheet], content: bytes, *, has_formulas: bool, is_fresh: bool) -> None:
    load = functools.partial(openpyxl.load_workbook, keep_links=False)
    book = load(io.BytesIO(content), data_only=True, rich_text=True)
    written = load(io.BytesIO(content)) if has_formulas else None
    sources = {each.title: each for each in book.worksheets}
    for sheet in (each for each in sheets if each.name in sources):
        source, formulas = sources[sheet.name], _cells(written[sheet.name]) if written else {}
        sheet.from_1904 = book.epoch.year == 1904
        for place, cell in _cells(source).items():
            has_no_result = cell.data_type != "str" if cell.value is None else is_fresh and cell.value == 0
            if has_no_result and (formula := formulas.get(place)) and formula.data_type == "f":
                sheet.cells[place] = f"[not calculated: {getattr(formula.value, 'text', formula.value)}]"
            elif cell.value is not None:
                sheet.cells[place] = _value(cell, book.epoch)
            sheet.struck.update([place] if cell.has_style and cell.font.strike else ())
            if cell.hyperlink and cell.hyperlink.target not in (None, cell.value):
                sheet.comments[place] += f" ({cell.hyperlink.target})"
            if cell.comment:
                text = re.sub(r"(?s)^\[Threaded comment\].*?\nComment:", "", cell.comment.text)
                author = cell.comment.author or ""
                sheet.comments[place] += comment(
                    author * (author[:3] != "tc=" and author != "None"), text.removeprefix(f"{author}:")
                )
        sheet.hidden_rows = {number for number, each in source.row_dimensions.items() if each.hidden}
        hidden = [each for each in source.column_dimensions.values() if each.hidden]
        sheet.hidden_columns = {column for each in hidden for column in range(each.min, min(each.max, 1 << 14) + 1)}
        sheet.others += _conditional_formats(source)
        for which in ("Header", "Footer"):
            items = [getattr(source, f"{pages}{which}") for pages in ("odd", "even", "first")]
            texts = dict.fromkeys(
                side.text for item in items for side in (item.left, item.center, item.right) if side.text
            )
            sheet.others += [f"[{which.lower()}: {_PRINT_CODES.sub(_printed, ' '.join(texts))}]"] * bool(texts)


def _conditional_formats(sheet: Any) -> list[str]:
    """Applying one takes a formula's result. With another format for numbers, Excel may show other text."""
    return [
        f"[not applied to {ranges.sqref}: the conditional number format {rule.dxf.numFmt.formatCode}]"
        for ranges in sheet.conditional_formatting
        for rule in ranges.rules
        if rule.dxf and rule.dxf.numFmt
    ]


def _printed(code: re.Match[str]) -> str:
    return _PRINTED.get(code[0], "")


def _cells(sheet: Any) -> dict[tuple[int, int], Any]:
    """Its public ways would make one for each empty place too."""
    return vars(sheet)["_cells"]  # type: ignore[no-any-return]


def _value(cell: Any, epoch: datetime.datetime) -> str | Number:
    value = cell.value
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, (int, float)):
        return float(value), cell.number_format
    if isinstance(value, (datetime.date, datetime.time, datetime.timedelta)):
        return str(value) if cell.number_format == "General" else (to_excel(value, epoch), cell.number_format)
    runs = [value] if isinstance(value, str) else value
    positions = (_POSITIONS.get(getattr(getattr(run, "font", None), "vertAlign", None) or "") for run in runs)
    text = "".join(marked(str(run), at) if at else str(run) for run, at in zip(runs, positions, strict=True))
    return text_shown(unescape(text), cell.number_format)
