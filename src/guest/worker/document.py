"""Reads a line of JSON and a document from stdin, and writes its text to stdout."""

from __future__ import annotations

import importlib
import io
import json
import sys
import warnings
import zipfile
import zlib
from xml.etree.ElementTree import ParseError

from ..shared.typing_lite import Json
from .documents.reading import MAX_CHARACTERS, Reading, Unreadable
from .pictures import encoded
from .sandboxing import bound_memory

# By the kind of file: the module that reads it, and what its pages are called.
_READERS = {
    "pdf": ("pdf", "page"),
    **{"docx": ("word", ""), "pptx": ("slides", "slide"), "xlsx": ("excel", "sheet")},
    **{"doc": ("old_office", ""), "ppt": ("old_office", "slide"), "xls": ("old_excel", "sheet")},
    **{"odt": ("opendocument", ""), "odp": ("opendocument", "slide"), "ods": ("opendocument", "sheet")},
    **{"xlsb": ("old_excel", "sheet"), "rtf": ("rtf", ""), "epub": ("epub", "")},
}
_OLE = b"\xd0\xcf\x11\xe0"


def main(_: object) -> None:
    wanted = json.loads(sys.stdin.buffer.readline())
    content = sys.stdin.buffer.read()
    warnings.simplefilter("ignore")
    # Some libraries print their complaints.
    output, sys.stdout = sys.stdout, sys.stderr
    try:
        answer = _read(content, wanted)
    except ImportError as error:
        answer = {"lacks": error.name}
    except Exception as error:
        cause, detail = _cause(error)
        answer = {"cause": cause, "detail": detail[:300]}
    json.dump(answer, output)


def _read(content: bytes, wanted: Json) -> Json:
    kind = _kind_of(content, wanted["kind"])
    module, unit = _READERS[kind]
    # openpyxl brings numpy, which sets aside far more than it uses.
    reader = importlib.import_module(f"{__package__}.documents.{module}")
    bound_memory(wanted["memory"])
    reading = Reading(kind, content, wanted["page"])
    reader.read(reading)
    if wanted["picture"]:
        return {
            "text": "",
            "kind": kind,
            "pages": 0,
            "cut": False,
            "notices": [],
            **_picture(reading, wanted["picture"]),
        }
    pages, size = [], 0
    for number, page in enumerate(reading.pages, 1):
        if reading.wants(number) and size <= MAX_CHARACTERS:
            text = reading.finished(page if isinstance(page, str) else page())
            pages.append(f"--- {unit} {number} ---\n{text}".rstrip("\n") if unit else text)
            size += len(pages[-1]) + 1
    text = "\n".join(pages)
    answer = {
        "text": text[:MAX_CHARACTERS],
        "kind": kind,
        "pages": len(reading.pages),
        "notices": list(reading.notices),
    }
    return {**answer, "cut": reading.is_cut or len(text) > MAX_CHARACTERS, "picture": reading.page_picture}


def _kind_of(content: bytes, named: str) -> str:
    """By its content. The name counts only to say what is wrong."""
    if not content:
        raise Unreadable("damaged", "it is empty")
    if b"%PDF-" in content[:1024] and not content.startswith((b"PK", _OLE)):
        return "pdf"
    import anydoc

    if content.startswith(_OLE) and "EncryptedPackage".encode("utf-16-le") in content:
        raise Unreadable("encrypted", "")
    kind: str | None = anydoc.format_from_bytes(content)
    if kind == "xlsx":
        return "xls" if content.startswith(_OLE) else "xlsb" if b"workbook.bin" in content else kind
    if kind:
        return kind
    if content.startswith(_OLE) and named in ("doc", "ppt", "xls"):
        return named
    if content.startswith(b"PK"):
        names = zipfile.ZipFile(io.BytesIO(content)).namelist()
        if "[Content_Types].xml" in names and named in ("docx", "pptx", "xlsx"):
            return named
        raise Unreadable("other", f"a zip archive of other files, such as {', '.join(names[:3])}")
    start = content[:2000].lower()
    is_text = b"\0" not in start or start.startswith((b"\xff\xfe", b"\xfe\xff"))
    is_page = b"<html" in start or b"<table" in start
    raise Unreadable("text" if is_text else "other", "HTML" if is_page else "plain text" if is_text else "other data")


def _picture(reading: Reading, number: int) -> Json:
    if number > len(reading.pictures):
        raise Unreadable("no_picture", f"it has {len(reading.pictures)}")
    try:
        return {"picture": encoded(reading.pictures[number - 1]())}
    except (OSError, ValueError, KeyError):
        raise Unreadable("no_picture", "that one is a link, or in a format such as EMF that cannot be shown") from None


def _cause(error: Exception) -> tuple[str, str]:
    name = type(error).__name__
    if isinstance(error, Unreadable):
        return error.cause, error.detail
    if name == "EncryptedError" or any(word in str(error).lower() for word in ("password", "encrypted")):
        return "encrypted", ""
    if isinstance(error, (MemoryError, RecursionError)) or name == "ResourceLimitError":
        return "too_large", "it is nested too deeply" if isinstance(error, RecursionError) else str(error)
    if isinstance(error, (zipfile.BadZipFile, zlib.error, EOFError)):
        return "damaged", "its zip archive is cut short or spoilt"
    return "damaged", f"its XML has a fault: {error}" if isinstance(error, ParseError) else f"{name}: {error}"
