"""Evidence that this is gVisor, that the seccomp profile binds, and that there is no network."""

from __future__ import annotations

import ctypes
import errno
import os

from ...shared import linux
from ...shared.typing_lite import Json
from .processes import read_proc


def isolation() -> Json:
    devices = [line.split(b":")[0].strip().decode() for line in read_proc("net/dev").splitlines()[2:]]
    return {
        "gvisor": b"-gvisor" in read_proc("cmdline"),
        "seccomp": _filter_binds(),
        "devices": [device for device in devices if device != "lo"],
        "kernel": os.uname().release,
    }


def _filter_binds() -> bool:
    """Two harmless calls that gVisor implements: one that the profile refuses by name, one that it does not list."""
    log_size = linux.libc.klogctl(10, None, 0), ctypes.get_errno()
    absent_queue = linux.libc.syscall(linux.number("msgget"), 0x70796D63, 0), ctypes.get_errno()
    return log_size == (-1, errno.EPERM) and absent_queue == (-1, errno.ENOSYS)
