"""The volume's layout, and the claim that says whose it is."""

from __future__ import annotations

import errno
import os

from ...shared import codec
from ...shared.layout import USER, VOLUME, WORKSPACE
from ...shared.typing_lite import Json
from .channel import Call
from .errors import Refusal
from .text_files import write_text

FORMAT = 1
_CLAIM = f"{VOLUME}/claim.json"

_unwritten = ""


def prepare() -> None:
    os.chmod(VOLUME, 0o700)
    if os.stat(WORKSPACE).st_uid != USER:
        os.chown(WORKSPACE, USER, USER)


def describe() -> Json:
    """A claim that cannot be read is an error, never `unclaimed`: a sweep acts on this answer."""
    try:
        with open(_CLAIM, "rb") as file:
            found = codec.decode(file.read())
            last_used = os.fstat(file.fileno()).st_mtime * 1000
    except FileNotFoundError:
        return {"claim": None, "empty": not os.listdir(WORKSPACE)}
    except ValueError as error:
        raise Refusal("volume_damaged", f"The volume's claim cannot be read: {error}.") from None
    if found.get("format") != FORMAT:
        raise Refusal("unknown_format", f"The volume has format {found.get('format')}; this release reads {FORMAT}.")
    return {"claim": {**found, "last_used": last_used}, "empty": False}


def is_claimed() -> bool:
    return bool(_unwritten) or os.path.exists(_CLAIM)


async def claim(call: Call) -> Json:
    global _unwritten
    _unwritten = codec.encode({"format": FORMAT, **call.args["claim"]}).decode()
    write_claim()
    return {}


def write_claim() -> None:
    """Comes before every request, as the host does not wait to hear that its claim was written."""
    global _unwritten
    if not _unwritten:
        return
    try:
        write_text(f"{_CLAIM}.new", _unwritten)
        os.rename(f"{_CLAIM}.new", _CLAIM)
    except OSError as error:
        code = "disk_limit" if error.errno in (errno.ENOSPC, errno.EDQUOT) else "volume_damaged"
        raise Refusal(code, f"Nothing was done, as the volume's claim cannot be written: {error.strerror}.") from None
    _unwritten = ""


async def touch(_: Call) -> Json:
    os.utime(_CLAIM)
    return {}
