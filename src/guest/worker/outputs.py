"""What a bundle becomes: a picture or text for the model, and files for the person."""

from __future__ import annotations

import binascii
import os
import time

from ..shared.layout import OWN_FOLDER, WORKSPACE
from ..shared.typing_lite import Any, Callable, Json
from .bundles import Bundle
from .importing import StandardLibrary
from .pictures import encoded

_PICTURES = {"image/png": "png", "image/jpeg": "jpg", "image/gif": "gif", "image/webp": "webp"}
_FILES = {"text/html": "html", "image/svg+xml": "svg", "application/pdf": "pdf", "application/javascript": "js"}
_TEXTS = ("text/markdown", "text/latex")
# Without it, a browser reads a fragment in the system's legacy encoding.
_HEAD = '<!doctype html>\n<meta charset="utf-8">\n'
_SVG_SECS = 30


class Outputs:
    def __init__(self, send: Callable[[Json], None], stdlib: StandardLibrary) -> None:
        self._send, self._stdlib = send, stdlib

    def publish(self, bundle: Bundle) -> tuple[bool, str | None]:
        """Says whether there was a picture, and gives the best text that the bundle has."""
        words = None
        for form in bundle.keys() & _FILES.keys():
            content, online = bundle[form], False
            if form in ("text/html", "image/svg+xml"):
                with self._stdlib.only():
                    from .html_text import Page

                page = Page(content := content.decode() if isinstance(content, bytes) else str(content))
                online, words = page.needs_network, page.text or words
            if form == "text/html" and "charset" not in content[:1000].lower():
                content = _HEAD + content
            data = _binary(content) if form == "application/pdf" else str(content).encode(errors="replace")
            self._send({"output": {"path": _save("outputs", _FILES[form], data), "mime_type": form, "online": online}})
        form = next((form for form in _PICTURES if form in bundle), "image/png")
        picture = _binary(bundle[form]) if form in bundle else self._drawn(bundle.get("image/svg+xml"))
        if picture:
            self._send({"image": {"path": _save("images", _PICTURES[form], picture), "data": encoded(picture)}})
        return bool(picture), self._text(bundle, words)

    def _text(self, bundle: Bundle, words: str | None) -> str | None:
        plain = bundle.get("text/plain")
        if plain and not (plain.startswith("<") and plain.endswith(">")):
            return str(plain)
        if "application/json" in bundle:
            with self._stdlib.only():
                import json

            return json.dumps(bundle["application/json"], ensure_ascii=False, default=str)
        return next((str(bundle[form]) for form in _TEXTS if form in bundle), None) or words or plain

    def _drawn(self, svg: Any) -> bytes | None:
        """None if the image has no resvg, or that cannot draw it."""
        if not svg:
            return None
        with self._stdlib.only():
            import subprocess

        fonts = [f"--{family}-family=DejaVu Sans" for family in ("font", "serif", "sans-serif", "monospace")]
        argv = ["resvg", "--quiet", "--resources-dir=.", *fonts, "-", "-c"]
        content: bytes = svg if isinstance(svg, bytes) else svg.encode(errors="replace")
        try:
            return subprocess.run(argv, input=content, capture_output=True, timeout=_SVG_SECS, check=True).stdout
        except (OSError, subprocess.SubprocessError):
            return None


def _binary(content: Any) -> bytes:
    return binascii.a2b_base64(content) if isinstance(content, str) else bytes(content)


def _save(folder: str, extension: str, content: bytes) -> str:
    """Returns its path, or nothing if it could not be written."""
    path = f"{OWN_FOLDER}/{folder}/{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{os.urandom(3).hex()}.{extension}"
    try:
        os.makedirs(os.path.dirname(f"{WORKSPACE}/{path}"), exist_ok=True)
        with open(f"{WORKSPACE}/{path}", "wb") as file:
            file.write(content)
    except OSError:
        return ""
    return path
