"""Figures and images: the original goes to the workspace, and a copy that clients can take goes to the host."""

from __future__ import annotations

import binascii
import io
import os
import sys
import time
import warnings

from ..shared.layout import OWN_FOLDER, WORKSPACE
from ..shared.typing_lite import Any, Callable, Json
from .values import is_a

_FOLDER = f"{OWN_FOLDER}/images"
_MAX_PIXELS = 1568
# Three of these fit in a result. Base64 makes each a third larger.
_MAX_BYTES = 200_000


class Pictures:
    def __init__(self, send: Callable[[Json], None]) -> None:
        self._send = send
        # The figures of this cell that have been sent.
        self._shown: list[object] = []

    def adopt(self, pyplot: Any) -> None:
        # A function, since pyplot sets attributes on it when it picks a back end.
        pyplot.show = lambda *_, **__: self._show_open_figures()
        sys.modules["matplotlib.figure"].Figure.show = lambda figure, warn=True: self.show(figure)

    def _show_open_figures(self) -> None:
        pyplot = sys.modules["matplotlib.pyplot"]
        figures = [pyplot.figure(number) for number in pyplot.get_fignums()]
        pyplot.close("all")
        for figure in figures:
            if figure not in self._shown and (figure.axes or figure.images or figure.texts):
                self.show(figure)

    def end_of_cell(self) -> None:
        """Figures that are still open are shown once and closed, as in a notebook."""
        try:
            if hasattr(sys.modules.get("matplotlib.pyplot"), "get_fignums"):
                self._show_open_figures()
        except Exception as error:
            print(f"A figure could not be drawn: {type(error).__name__}: {error}", file=sys.stderr)
        self._shown.clear()

    def show(self, value: Any) -> bool:
        """Says whether the value is a picture."""
        buffer = io.BytesIO()
        if is_a(value, "matplotlib.figure", "Figure"):
            self._shown.append(value)
            value.savefig(buffer, format="png", pil_kwargs={"compress_level": 3})
        elif is_a(value, "PIL.Image", "Image"):
            (value if value.mode in ("1", "L", "LA", "P", "RGB", "RGBA", "I;16") else value.convert("RGB")).save(
                buffer, "PNG"
            )
        elif not isinstance(value, type) and (content := _notebook_picture(value)):
            buffer.write(content)
        else:
            return False
        original = buffer.getvalue()
        self._send({"image": {"path": _save(original), "data": encoded(original)}})
        return True


def _notebook_picture(value: object) -> bytes | None:
    for method in ("_repr_png_", "_repr_jpeg_"):
        content = getattr(value, method)() if hasattr(type(value), method) else None
        content = content[0] if isinstance(content, tuple) else content
        if content:
            return binascii.a2b_base64(content) if isinstance(content, str) else bytes(content)
    return None


def _save(content: bytes) -> str:
    kind = "png" if content.startswith(b"\x89PNG") else "jpg"
    path = f"{_FOLDER}/{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{os.urandom(3).hex()}.{kind}"
    try:
        os.makedirs(f"{WORKSPACE}/{_FOLDER}", exist_ok=True)
        with open(f"{WORKSPACE}/{path}", "wb") as file:
            file.write(content)
    except OSError:
        return ""
    return path


def encoded(content: bytes) -> str:
    """As base64 PNG or JPEG within the limits. Empty if it needs scaling and the image has no Pillow."""
    is_png = content.startswith(b"\x89PNG")
    largest = max(int.from_bytes(content[16:20], "big"), int.from_bytes(content[20:24], "big"))
    if not (is_png and largest <= _MAX_PIXELS and len(content) <= _MAX_BYTES):
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                content = _scaled(content)
        except ImportError:
            content = content if not is_png and len(content) <= _MAX_BYTES else b""
    return binascii.b2a_base64(content, newline=False).decode()


def _scaled(content: bytes) -> bytes:
    from PIL import Image  # type: ignore[import-not-found]

    image = Image.open(io.BytesIO(content)).convert("RGBA")
    image.thumbnail((_MAX_PIXELS, _MAX_PIXELS))
    flat = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")
    kind = "PNG"
    while True:
        buffer = io.BytesIO()
        flat.save(buffer, kind, quality=80)
        if buffer.tell() <= _MAX_BYTES:
            return buffer.getvalue()
        if kind == "JPEG":
            flat.thumbnail((max(flat.size) * 3 // 4,) * 2)
        kind = "JPEG"
