"""A picture as clients can take it."""

from __future__ import annotations

import binascii
import io
import warnings

_MAX_PIXELS = 1568
# Three of these fit in a result. Base64 makes each a third larger.
_MAX_BYTES = 200_000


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
