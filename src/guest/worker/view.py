"""A private copy-on-write view of everything that user code can write to.

The namespaces are gVisor's own, not the host's. Any failure here ends the fork before it runs a line of user code.
"""

from __future__ import annotations

import errno
import os
import stat
import struct

from ..shared import linux
from ..shared.layout import USER, WORKSPACE
from ..shared.typing_lite import Json
from . import inheritance
from .inheritance import Unsafe as Unsafe
from .surroundings import working_directory

_NEW_MOUNTS_NETWORK_IPC = 0x00020000 | 0x40000000 | 0x08000000
# The scratch space needs a mount point that exists in every image. This one has to be hidden anyway, as it leads to
# other processes' terminals.
_SCRATCH = "/dev/pts"


def enter(room: Json, replace: dict[int, int], keep: set[int]) -> list[int]:
    """Returns descriptors of the workspace's merged and upper layers, for the supervisor."""
    _map_user()
    folder = working_directory()
    for target, fd in replace.items():
        os.dup2(fd, target)
        os.close(fd)
    inherited = inheritance.Inheritance(keep | set(replace), room["scratch"])
    linux.checked(linux.libc.unshare(_NEW_MOUNTS_NETWORK_IPC), "unshare")
    _mount("tmpfs", _SCRATCH, f"size={room['scratch']},mode=0700")
    for index, path in enumerate(inheritance.WRITABLE):
        if not _overlay(path, f"{_SCRATCH}/{index}") and index == 0 and not room["checked"]:
            _check_overlay()
    _mount("proc", "/proc", "")
    _hide_endpoints(room["endpoints"])
    inherited.rebind(_SCRATCH)
    layers = [os.open(path, os.O_RDONLY | os.O_DIRECTORY) for path in (WORKSPACE, f"{_SCRATCH}/0")]
    _mount("devpts", _SCRATCH, "")
    os.chdir(folder)
    _give_up_rights()
    return layers


def _map_user() -> None:
    set_dumpable = 4
    linux.libc.prctl(set_dumpable, 1, 0, 0, 0)
    for name, line in (("setgroups", "deny"), ("uid_map", f"{USER} {USER} 1"), ("gid_map", f"{USER} {USER} 1")):
        try:
            fd = os.open(f"/proc/self/{name}", os.O_WRONLY)
        except FileNotFoundError:
            if name == "setgroups":
                continue
            raise
        os.write(fd, line.encode())
        os.close(fd)


def _mount(kind: str, target: str, options: str) -> None:
    linux.checked(
        linux.libc.mount(kind.encode(), target.encode(), kind.encode(), 0, options.encode()), f"mount {target}"
    )


def _overlay(path: str, upper: str) -> bool:
    """Says whether runsc took `userxattr`. Newer builds crash without it, and older ones reject it."""
    os.mkdir(upper)
    os.chmod(upper, stat.S_IMODE(os.stat(path).st_mode))
    os.mkdir(f"{upper}.work")
    options = f"lowerdir={path},upperdir={upper},workdir={upper}.work"
    try:
        _mount("overlay", path, f"{options},userxattr")
    except OSError as error:
        if error.errno != errno.EINVAL:
            raise
        _mount("overlay", path, options)
        return False
    return True


def _check_overlay() -> None:
    """Some builds have the crash and lack the option. They show it, harmlessly, when a folder is made again."""
    trial = f"{_SCRATCH}/trial"
    os.makedirs(f"{trial}/folder")
    _overlay(trial, f"{trial}.upper")
    try:
        os.rmdir(f"{trial}/folder")
        os.mkdir(f"{trial}/folder")
    except PermissionError:
        raise Unsafe("this build of runsc crashes on folders in an overlay; update it with `pymcp setup`") from None


def _hide_endpoints(known: list[str]) -> None:
    """A socket or a named pipe leads to its process even through an overlay."""
    paths = list(known)
    for root in ("/tmp", "/dev/shm"):
        paths += (f"{folder}/{name}" for folder, _, names in os.walk(root) for name in names)
    for path in paths:
        try:
            mode = os.lstat(path).st_mode
        except (FileNotFoundError, NotADirectoryError):
            continue
        if stat.S_ISSOCK(mode) or stat.S_ISFIFO(mode):
            os.unlink(path)


def _give_up_rights() -> None:
    """The profile already refuses to unmount. The filter keeps a new namespace from bringing the rights back."""
    version_3 = 0x20080522
    linux.checked(linux.libc.capset(struct.pack("Ii", version_3, 0), bytes(24)), "capset")
    linux.refuse_calls(["mount", "unshare"], errno.EPERM)
