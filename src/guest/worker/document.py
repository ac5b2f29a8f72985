"""Reads a line of JSON and a PDF or Office file from stdin, and writes its text to stdout."""

from __future__ import annotations

import functools
import io
import json
import posixpath
import sys
import zipfile
from collections.abc import Callable, Iterator
from typing import Any
from xml.etree import ElementTree

from .pictures import encoded
from .sandboxing import bound_memory

_MAX_CHARACTERS = 2_000_000
_PICTURE_PIXELS = 1400

Pages = list[Callable[[], Iterator[str]]]


def main(_: object) -> None:
    wanted = json.loads(sys.stdin.buffer.readline())
    content = sys.stdin.buffer.read()
    try:
        answer = _read(wanted["kind"], content, wanted["page"], wanted["memory"])
    except ImportError as error:
        answer = {"lacks": error.name}
    except Exception as error:
        answer = {"problem": f"{type(error).__name__}: {error}"[:300]}
    json.dump(answer, sys.stdout)


def _read(kind: str, content: bytes, page: int | None, memory: int) -> dict[str, object]:
    reader, unit = _READERS[kind]
    if kind == "xlsx":
        # It brings numpy, which sets aside far more than it uses.
        import openpyxl  # type: ignore[import-untyped, import-not-found, unused-ignore]  # noqa: F401
    bound_memory(memory)
    pages = reader(content)
    lines, size = [], 0
    for number, read in enumerate(pages, 1):
        if page in (None, number) and size <= _MAX_CHARACTERS:
            lines += [f"--- {unit} {number} ---"] if unit else []
            for line in read():
                lines.append(line)
                if (size := size + len(line) + 1) > _MAX_CHARACTERS:
                    break
    answer = {"text": "\n".join(lines)[:_MAX_CHARACTERS], "pages": len(pages), "cut": size > _MAX_CHARACTERS}
    if kind == "pdf" and page and page <= len(pages):
        answer["picture"] = _pdf_picture(content, page)
    return answer


def _open_pdf(content: bytes) -> Any:
    import pypdfium2  # type: ignore[import-not-found]

    return pypdfium2.PdfDocument(content)


def _pdf(content: bytes) -> Pages:
    document = _open_pdf(content)
    return _each(range(len(document)), lambda index: document[index].get_textpage().get_text_bounded().splitlines())


def _pdf_picture(content: bytes, number: int) -> str:
    page, buffer = _open_pdf(content)[number - 1], io.BytesIO()
    page.render(scale=_PICTURE_PIXELS / max(page.get_size())).to_pil().save(buffer, "PNG")
    return encoded(buffer.getvalue())


def _word(content: bytes) -> Pages:
    """Where its pages break is decided only when it is laid out."""
    return _each([_xml(zipfile.ZipFile(io.BytesIO(content)), "word/document.xml")], _paragraphs)


def _slides(content: bytes) -> Pages:
    archive = zipfile.ZipFile(io.BytesIO(content))
    targets = {each.get("Id"): each.get("Target", "") for each in _xml(archive, "ppt/_rels/presentation.xml.rels")}
    listed = _xml(archive, "ppt/presentation.xml").findall("{*}sldIdLst/{*}sldId")
    ids = [value for slide in listed for key, value in slide.items() if key.endswith("}id")]
    return _each(ids, lambda id_: _paragraphs(_xml(archive, posixpath.join("/ppt", targets[id_])[1:])))


def _sheets(content: bytes) -> Pages:
    import openpyxl

    # A file that no spreadsheet has opened holds its formulas, and none of their values.
    values, formulas = (openpyxl.load_workbook(io.BytesIO(content), True, data_only=only) for only in (True, False))

    def rows(index: int) -> Iterator[str]:
        yield values.worksheets[index].title
        for pair in zip(values.worksheets[index].values, formulas.worksheets[index].values, strict=False):
            cells = [formula if value is None else value for value, formula in zip(*pair, strict=False)]
            if any(cell is not None for cell in cells):
                yield _row(["" if cell is None else str(cell) for cell in cells])

    return _each(range(len(values.worksheets)), rows)


def _each(items: Any, read: Callable[[Any], Any]) -> Pages:
    return [functools.partial(read, item) for item in items]


def _xml(archive: zipfile.ZipFile, name: str) -> ElementTree.Element:
    return ElementTree.parse(archive.open(name)).getroot()


def _paragraphs(element: ElementTree.Element) -> Iterator[str]:
    """Word and PowerPoint name their paragraphs, rows and text alike."""
    for child in element:
        tag = child.tag.rpartition("}")[2]
        if tag == "tr":
            yield _row([" ".join(_paragraphs(cell)) for cell in child.findall("{*}tc")])
        elif tag != "p":
            yield from _paragraphs(child)
        elif text := "".join(_piece(each) for each in child.iter()).strip():
            yield text


def _piece(element: ElementTree.Element) -> str:
    return {"t": element.text or "", "tab": "\t", "br": "\n"}.get(element.tag.rpartition("}")[2], "")


def _row(cells: list[str]) -> str:
    return "|" + "|".join(cell.replace("|", "\\|").replace("\n", " ") for cell in cells) + "|"


_READERS = {"pdf": (_pdf, "page"), "docx": (_word, ""), "pptx": (_slides, "slide"), "xlsx": (_sheets, "sheet")}
