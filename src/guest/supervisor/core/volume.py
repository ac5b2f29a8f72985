"""The volume's layout, and the record of its owner, which the host knows as its claim."""

from __future__ import annotations

import errno
import os

from ...shared import codec
from ...shared.layout import USER, VOLUME, WORKSPACE
from ...shared.typing_lite import Json
from .durable import sync
from .errors import Refusal
from .text_files import write_text

# In 2, the record has taken the place of three logs.
FORMAT = 2
# It exists while the volume is being filled from another session.
UNFINISHED_FORK = f"{VOLUME}/unfinished-fork"
_OWNER_FILE = f"{VOLUME}/claim.json"
# The first claim is synced behind the answer, with the record's first commit.
CLAIM_PATHS = (_OWNER_FILE, VOLUME)


def prepare() -> None:
    os.chmod(VOLUME, 0o700)
    if os.stat(WORKSPACE).st_uid != USER:
        os.chown(WORKSPACE, USER, USER)


def describe() -> Json:
    """A claim that cannot be read is never `empty`: a sweep acts on this answer."""
    try:
        with open(_OWNER_FILE, "rb") as file:
            found = codec.decode(file.read())
            last_used = os.fstat(file.fileno()).st_mtime * 1000
    except FileNotFoundError:
        return {"claim": None, "empty": not os.listdir(WORKSPACE)}
    except ValueError:
        return {"claim": None, "empty": False}
    if found.get("format") not in (1, FORMAT):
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

    def raise_format(self, claim: Json | None) -> None:
        """Before the volume is migrated, so that an earlier release then refuses it."""
        if claim and claim["format"] < FORMAT:
            self.take({key: claim[key] for key in claim.keys() - {"format", "last_used"}})

    def flush(self) -> None:
        """Comes before every request, as the host does not wait to hear that the record was written."""
        if not self._unwritten:
            return
        try:
            write_text(f"{_OWNER_FILE}.new", self._unwritten)
            replaces = os.path.exists(_OWNER_FILE)
            if replaces:
                sync(f"{_OWNER_FILE}.new")
            os.rename(f"{_OWNER_FILE}.new", _OWNER_FILE)
            if replaces:
                sync(VOLUME)
        except OSError as error:
            code = "disk_limit" if error.errno in (errno.ENOSPC, errno.EDQUOT) else "volume_damaged"
            why = f"Nothing was done, as the volume's claim cannot be written: {error.strerror}."
            raise Refusal(code, why) from None
        self._unwritten = ""

    def touch(self) -> None:
        os.utime(_OWNER_FILE)
