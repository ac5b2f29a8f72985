"""Refusals that the host turns into a result's `error`."""

from __future__ import annotations

import errno


class Refusal(Exception):
    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


_BY_ERRNO = {
    errno.ENOENT: ("not_found", "does not exist"),
    errno.ENOTDIR: ("not_a_directory", "is not a folder, or lies below something that is not"),
    errno.EISDIR: ("is_a_directory", "is a folder"),
    errno.EEXIST: ("already_exists", "already exists"),
    errno.ENOTEMPTY: ("directory_not_empty", "is a folder that is not empty"),
    errno.EACCES: ("permission_denied", "is closed to this by its mode"),
    errno.EPERM: ("permission_denied", "is closed to this by its mode"),
    errno.EROFS: ("read_only", "is read-only"),
    errno.ENOSPC: ("disk_limit", "does not fit: no space is left"),
    errno.EFBIG: ("disk_limit", "would be larger than the session's disk limit"),
    errno.ELOOP: ("invalid_path", "leads through too many links, or became a link while it was opened"),
    errno.ENAMETOOLONG: ("invalid_path", "has a name longer than 255 bytes"),
}


def refusal_for(error: OSError, subject: str) -> Refusal:
    code, says = _BY_ERRNO.get(error.errno or 0, ("io_error", f"could not be used: {error.strerror}"))
    return Refusal(code, f"{subject} {says}.")
