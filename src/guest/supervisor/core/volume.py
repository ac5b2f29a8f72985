"""The volume's layout, and the record of its owner, which the host knows as its claim."""

from __future__ import annotations

import errno
import os

from ...shared import codec
from ...shared.layout import USER, VOLUME, WORKSPACE
from ...shared.typing_lite import Json
from .errors import Refusal
from .text_files import write_text

FORMAT = 1
# It exists while the volume is being filled from another session.
UNFINISHED_FORK = f"{VOLUME}/unfinished-fork"
_OWNER_FILE = f"{VOLUME}/claim.json"


def prepare() -> None:
    os.chmod(VOLUME, 0o700)
    if os.stat(WORKSPACE).st_uid != USER:
        os.chown(WORKSPACE, USER, USER)


def describe() -> Json:
    """A record that cannot be read is an error, never `no owner`: a sweep acts on this answer."""
    try:
        with open(_OWNER_FILE, "rb") as file:
            found = codec.decode(file.read())
            last_used = os.fstat(file.fileno()).st_mtime * 1000
    except FileNotFoundError:
        return {"claim": None, "empty": not os.listdir(WORKSPACE)}
    except ValueError as error:
        raise Refusal("volume_damaged", f"The volume's claim cannot be read: {error}.") from None
    if found.get("format") != FORMAT:
        raise Refusal("unknown_format", f"The volume has format {found.get('format')}; this release reads {FORMAT}.")
    return {"claim": {**found, "last_used": last_used}, "empty": False}


class Ownership:
    def __init__(self) -> None:
        self._unwritten = ""

    def is_taken(self) -> bool:
        return bool(self._unwritten) or os.path.exists(_OWNER_FILE)

    def take(self, owner: Json) -> None:
        self._unwritten = codec.encode({"format": FORMAT, **owner}).decode()
        self.flush()

    def flush(self) -> None:
        """Comes before every request, as the host does not wait to hear that the record was written."""
        if not self._unwritten:
            return
        try:
            write_text(f"{_OWNER_FILE}.new", self._unwritten)
            os.rename(f"{_OWNER_FILE}.new", _OWNER_FILE)
        except OSError as error:
            code = "disk_limit" if error.errno in (errno.ENOSPC, errno.EDQUOT) else "volume_damaged"
            why = f"Nothing was done, as the volume's claim cannot be written: {error.strerror}."
            raise Refusal(code, why) from None
        self._unwritten = ""

    def touch(self) -> None:
        os.utime(_OWNER_FILE)
