"""Excel's binary files: xls by xlrd, which knows what is hidden, and xlsb by anydoc."""

from __future__ import annotations

import functools
import sys
from typing import Any

import xlrd

from .markup import Markup
from .numbers import Number, text_shown
from .package import Package
from .reading import LOWERED, RAISED, Reading, comment, marked
from .sheets import Sheet

_POSITIONS = {1: RAISED, 2: LOWERED}


def read(reading: Reading) -> None:
    try:
        book = xlrd.open_workbook(
            file_contents=reading.content, formatting_info=True, ragged_rows=True, on_demand=True, logfile=sys.stderr
        )
        sheets = [(book.sheet_by_index(n) if reading.wants(n + 1) else None) for n in range(book.nsheets)]
    except MemoryError:
        raise
    except Exception:
        read_visible_cells(reading)
        return
    reading.notify("Pictures, charts, text boxes and page headers are not read from an xls file.")
    reading.pages = [functools.partial(_text, reading, book, each) for each in sheets]


def read_visible_cells(reading: Reading) -> None:
    """Also for a workbook that the other libraries refuse."""
    content = reading.content if reading.kind == "xls" else Package(reading.content).packed(".xml", ".rels", ".bin")
    markup, sheets, name = Markup(reading, content, "xlsx"), [], ""
    for block in markup.document.blocks:
        if block.kind == "heading":
            name = markup.inline(block.content)
        else:
            sheets.append(sheet := Sheet(name))
            grid = markup.grid(block.table)
            sheet.cells = {(r, c): text for r, cells in enumerate(grid, 1) for c, text in enumerate(cells, 1)}
            sheet.is_placed = False
    reading.notify(
        "Only the visible cells of this workbook could be read. Hidden or empty sheets, hidden rows and columns, "
        "comments, raised digits, pictures and charts are left out, and a formula shows its stored result."
    )
    if reading.kind != "xlsb":
        reading.notify("The file does not keep to its format, so some of those cells may be missing too.")
    reading.pages = [functools.partial(sheet.text, reading) for sheet in sheets] or [""]


def _text(reading: Reading, book: Any, source: Any) -> str:
    sheet = Sheet(source.name, hidden=bool(source.visibility))
    sheet.from_1904 = bool(book.datemode)
    for r in range(source.nrows):
        for c, cell in enumerate(source.row(r)):
            font = book.font_list[book.xf_list[cell.xf_index].font_index :][:1]
            sheet.struck.update([(r + 1, c + 1)] if font and font[0].struck_out else ())
            sheet.cells[r + 1, c + 1] = _value(book, cell, source.rich_text_runlist_map.get((r, c), []))
    sheet.comments |= {(r + 1, c + 1): comment(each.author, each.text) for (r, c), each in source.cell_note_map.items()}
    sheet.hidden_rows = {r + 1 for r, each in source.rowinfo_map.items() if each.hidden}
    sheet.hidden_columns = {c + 1 for c, each in source.colinfo_map.items() if each.hidden}
    sheet.merged = [((top + 1, left + 1), (bottom, right)) for top, bottom, left, right in source.merged_cells]
    return sheet.text(reading)


def _value(book: Any, cell: Any, runs: list[tuple[int, int]]) -> str | Number:
    """`runs` has where each font begins."""
    code = getattr(book.format_map.get(book.xf_list[cell.xf_index].format_key), "format_str", None)
    if cell.ctype in (xlrd.XL_CELL_NUMBER, xlrd.XL_CELL_DATE):
        usual = "yyyy-mm-dd hh:mm:ss" if cell.ctype == xlrd.XL_CELL_DATE else "General"
        return float(cell.value), code or usual
    if cell.ctype in (xlrd.XL_CELL_BOOLEAN, xlrd.XL_CELL_ERROR):
        words = xlrd.error_text_from_code if cell.ctype == xlrd.XL_CELL_ERROR else {0: "FALSE", 1: "TRUE"}
        return str(words.get(cell.value, "#ERROR"))
    text, ends = str(cell.value), [start for start, _ in runs[1:]]
    pieces = [text[: runs[0][0]] if runs else text]
    for (start, font), end in zip(runs, [*ends, len(text)], strict=False):
        position = _POSITIONS.get(book.font_list[font].escapement) if font < len(book.font_list) else None
        pieces.append(marked(text[start:end], position) if position else text[start:end])
    return text_shown("".join(pieces), code or "") if text else ""
