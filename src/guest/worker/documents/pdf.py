"""PDF, by PDFium. Its text has no raised digits, form values or comments, so those are added."""

from __future__ import annotations

import ctypes
import functools
import io
import math
import re
from collections.abc import Callable, Iterator
from typing import Any

import pypdfium2
from pypdfium2 import raw

from ..pictures import encoded
from .reading import LOWERED, RAISED, Reading, comment, tick

_PICTURE_PIXELS = 1400
# PDFium's sign for a hyphen at the end of a line, which it joins to the next.
_AT_A_BREAK = (0x02, 0xFFFE)
_RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]")


def read(reading: Reading) -> None:
    document = pypdfium2.PdfDocument(reading.content)
    if document.get_formtype() in (raw.FORMTYPE_XFA_FULL, raw.FORMTYPE_XFA_FOREGROUND):
        reading.notify("It has an XFA form, which only Adobe's programs show whole. Values may be missing here.")
    # Before any page is loaded, or its fields stay blank.
    document.init_forms()
    if names := [document.get_attachment(n).get_name() for n in range(min(10, document.count_attachments()))]:
        reading.notify(f"Files are attached to it, and are not read: {', '.join(names)}.")
    reading.pages = [functools.partial(_page, reading, document, index) for index in range(len(document))]
    if reading.page and reading.page <= len(document):
        page, buffer = document[reading.page - 1], io.BytesIO()
        page.render(scale=_PICTURE_PIXELS / max(page.get_size())).to_pil().save(buffer, "PNG")
        reading.page_picture = encoded(buffer.getvalue())


def _page(reading: Reading, document: Any, index: int) -> str:
    page, turns = _upright(document, index)
    text, unmapped = _text(page, turns)
    kinds = [each.type for each in page.get_objects()]
    pictures, see = kinds.count(raw.FPDF_PAGEOBJ_IMAGE), f"Pass `page: {index + 1}` to see it."
    marks = list(_annotations(document, page))
    if not text.strip() and kinds:
        marks.append(f"[This page has no text: it is a scan or a drawing. {see}]")
        reading.notify("Some pages have no text, as they are scans or drawings. Each is marked.")
    elif unmapped:
        marks.append(f"[{unmapped} character(s) of this page have no known meaning, and may be wrong here. {see}]")
    if _RIGHT_TO_LEFT.search(text):
        reading.notify("Words that run from right to left may be in the wrong order. Pass `page` to see them.")
    if text.strip() and pictures:
        marks.append(f"[This page has {pictures} picture(s). {see}]")
    page.close()
    return "\n".join([text, *marks])


def _upright(document: Any, index: int) -> tuple[Any, int]:
    """PDFium orders words as the page is turned. Gives the page, and the quarter turns that set its text upright."""
    page = document[index]
    text_page, matrix, votes = page.get_textpage(), raw.FS_MATRIX(), [0, 0, 0, 0]
    for at in range(0, text_page.count_chars(), 1 + text_page.count_chars() // 50):
        if raw.FPDFText_GetUnicode(text_page, at) > ord(" ") and raw.FPDFText_GetMatrix(text_page, at, matrix):
            votes[round(math.atan2(matrix.b, matrix.a) / (math.pi / 2)) % 4] += 1
    turns = votes.index(max(votes))
    if page.get_rotation() != 90 * turns:
        page.set_rotation(90 * turns)
        page.close()
        page = document[index]
    return page, turns


def _text(page: Any, turns: int) -> tuple[str, int]:
    """With how many characters are in a font that does not say what they are."""
    text_page = page.get_textpage()
    handle, x, y = text_page.raw, ctypes.c_double(), ctypes.c_double()
    left, bottom, right, top = page.get_bbox()
    pieces: list[str] = []
    # PDFium makes up spaces and line ends where characters lie apart. These wait to see whether the next is raised.
    gap, closing, unmapped = "", "", 0
    # The last character that stood on its line, and where.
    line: tuple[int, complex] | None = None
    for index in range(text_page.count_chars()):
        code = raw.FPDFText_GetUnicode(handle, index)
        char = "-\n" if code in _AT_A_BREAK else chr(min(code, 0x10FFFF))
        if char.isspace():
            gap += char
            continue
        raw.FPDFText_GetCharOrigin(handle, index, x, y)
        if not (left - 50 <= x.value <= right and bottom - 20 <= y.value <= top):
            continue
        unmapped += code not in _AT_A_BREAK and raw.FPDFText_HasUnicodeMapError(handle, index) == 1
        place = complex(x.value, y.value) * (-1j) ** turns
        is_level = line is not None and abs((place - line[1]).imag) <= 0.5
        marks = _position(handle, line[0], index, place - line[1]) if line and not is_level else None
        opening = marks[0] if marks else ""
        if opening != closing:
            if marks or is_level:
                gap = gap.replace("\r\n", "" if marks or " " in gap else " ")
            gap = "}" * bool(closing) + gap + opening
        pieces += [gap, char]
        gap, closing = "", opening
        line = line if marks else (index, place)
    text = "".join([*pieces, "}" * bool(closing)]).replace("\r\n", "\n").replace("\r", "\n")
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace"), unmapped


def _position(handle: Any, before: int, index: int, step: complex) -> tuple[str, str] | None:
    """Whether it is smaller than the character before, and a little above or below that."""
    size, own = _size(handle, before), _size(handle, index)
    is_near = 0.08 * size < abs(step.imag) < 0.7 * size and 0 <= step.real < 12 * size
    return (RAISED if step.imag > 0 else LOWERED) if is_near and own < 0.9 * size else None


def _size(handle: Any, index: int) -> float:
    raw.FPDFText_GetMatrix(handle, index, matrix := raw.FS_MATRIX())
    return float(raw.FPDFText_GetFontSize(handle, index) * math.hypot(matrix.c, matrix.d))


def _annotations(document: Any, page: Any) -> Iterator[str]:
    reported = set()
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        each = raw.FPDFPage_GetAnnot(page, index)
        kind = raw.FPDFAnnot_GetSubtype(each)
        if raw.FPDFAnnot_GetFlags(each) & raw.FPDF_ANNOT_FLAG_HIDDEN:
            said = ""
        elif kind == raw.FPDF_ANNOT_WIDGET and document.formenv:
            said = _field(document.formenv, each)
        else:
            author, text = (_string(raw.FPDFAnnot_GetStringValue, each, key) for key in (b"T", b"Contents"))
            said = (
                comment(author, text).strip()
                if text and kind not in (raw.FPDF_ANNOT_POPUP, raw.FPDF_ANNOT_LINK)
                else ""
            )
        raw.FPDFPage_CloseAnnot(each)
        if said and said not in reported:
            reported.add(said)
            yield said


def _field(form: Any, widget: Any) -> str:
    kind = raw.FPDFAnnot_GetFormFieldType(form, widget)
    name = _string(raw.FPDFAnnot_GetFormFieldAlternateName, form, widget)
    name = name or _string(raw.FPDFAnnot_GetFormFieldName, form, widget)
    value = _string(raw.FPDFAnnot_GetFormFieldValue, form, widget)
    if kind == raw.FPDF_FORMFIELD_CHECKBOX:
        value = tick(raw.FPDFAnnot_IsChecked(form, widget))
    elif kind == raw.FPDF_FORMFIELD_RADIOBUTTON:
        value = "" if value == "Off" else value
    elif kind in (raw.FPDF_FORMFIELD_COMBOBOX, raw.FPDF_FORMFIELD_LISTBOX):
        options = range(raw.FPDFAnnot_GetOptionCount(form, widget))
        chosen = [n for n in options if raw.FPDFAnnot_IsOptionSelected(form, widget, n)]
        value = ", ".join(_string(raw.FPDFAnnot_GetOptionLabel, form, widget, n) for n in chosen) or value
    return (
        ""
        if kind == raw.FPDF_FORMFIELD_PUSHBUTTON
        else f"[form field {name}: {' '.join(value.split()) or 'not filled in'}]"
    )


def _string(getter: Callable[..., int], *arguments: object) -> str:
    buffer = ctypes.create_string_buffer(size := getter(*arguments, None, 0))
    getter(*arguments, ctypes.cast(buffer, ctypes.POINTER(ctypes.c_ushort)), size)
    return buffer.raw[:-2].decode("utf-16-le", "replace")
