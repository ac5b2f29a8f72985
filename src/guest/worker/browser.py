"""A picture of a page that only scripts can draw."""

from __future__ import annotations

import os
import shutil
import subprocess
import tempfile

from ..shared.typing_lite import Callable

_SECS = 60
# gVisor is the sandbox. WebGL, which large scatter plots use, is drawn in software.
_FLAGS = ("--no-sandbox", "--no-zygote", "--enable-unsafe-swiftshader", "--hide-scrollbars")


def screenshot(page: Callable[[], str], width: int | None, height: int | None) -> bytes | None:
    """None if the image has no Chromium."""
    program = shutil.which("chromium", path=os.defpath + ":/usr/local/bin")
    if not program:
        return None
    with tempfile.TemporaryDirectory() as folder:
        with open(f"{folder}/page.html", "w", encoding="utf-8-sig") as file:
            file.write(page())
        size = f"--window-size={min(width or 900, 4000) + 16},{min(height or 520, 4000) + 16}"
        argv = [program, "--headless", *_FLAGS, size, f"--user-data-dir={folder}", f"--screenshot={folder}/page.png"]
        subprocess.run([*argv, f"file://{folder}/page.html"], capture_output=True, timeout=_SECS, check=True)
        with open(f"{folder}/page.png", "rb") as picture:
            return picture.read()
