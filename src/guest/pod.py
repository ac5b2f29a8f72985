"""Gives the supervisor in a pod what Docker would: limits, the seccomp profile, no network, and process number 1.

A managed cluster fixes runsc's flags, and copies a pod's own stdout into its logs. So the pod's process only waits
(`keep`), and the server starts the supervisor by exec (`enclose`). This file runs on its own, before the guest, so it
cannot take `_socket` and `_signal` from shared/cpython.py. It uses no more of them than is tested there.
"""

from __future__ import annotations

import _socket
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_MEETING_POINT = "\0pymcp"
_WAIT_SECS = 60
_NEW_USER, _NEW_PIDS, _NEW_MOUNTS, _NEW_NETWORK = 0x10000000, 0x20000000, 0x00020000, 0x40000000
# CHOWN, DAC_OVERRIDE, KILL, SETGID, SETUID and SYS_PTRACE, as in src/docker/spec.ts.
_CAPABILITIES = (0, 1, 5, 6, 7, 19)
_NET_ADMIN = 12


def keep() -> None:
    """Ends, and the pod with it, when the supervisor does, or if no server has come."""
    import _signal  # type: ignore[import-not-found]

    _signal.signal(_signal.SIGTERM, lambda *_: os._exit(0))
    server = _socket.socket(_socket.AF_UNIX)
    server.bind(_MEETING_POINT)
    server.listen()
    server.settimeout(_WAIT_SECS)
    os.read(server._accept()[0], 1)  # type: ignore[attr-defined]


def enclose(settings: str, *command: str) -> None:
    """Runs the command in namespaces of its own. They are gVisor's, not the node's."""
    import ctypes
    import json

    libc = ctypes.PyDLL(None, use_errno=True)
    persistence = _meet_persistence()
    mapped, tell = os.pipe()
    clone, child_ended = 220 if os.uname().machine == "aarch64" else 56, 17
    pid = _checked(libc.syscall(clone, _NEW_USER | _NEW_PIDS | child_ended, None, None, None, None), "clone")
    if pid == 0:
        os.close(tell)
        if os.read(mapped, 1):
            _shut_in(libc, json.loads(settings))
            os.execvp(command[0], command)
        os._exit(1)
    for name in ("uid_map", "gid_map"):
        with open(f"/proc/{pid}/{name}", "w") as file:
            file.write("0 0 65536")
    os.write(tell, b"!")
    os.waitpid(pid, 0)
    persistence.close()


def _meet_persistence() -> _socket.socket:
    import time

    for _ in range(100 * _WAIT_SECS):
        persistence = _socket.socket(_socket.AF_UNIX)
        if not persistence.connect_ex(_MEETING_POINT):
            return persistence
        persistence.close()
        time.sleep(0.01)
    sys.exit("The pod's own process does not answer.")


def _shut_in(libc: Any, settings: dict[str, Any]) -> None:
    import binascii
    import ctypes
    import resource
    import struct

    _checked(libc.unshare(_NEW_MOUNTS | _NEW_NETWORK), "unshare")
    no_setuid_or_devices = 6
    for kind, target, options in [("proc", "/proc", ""), *(("tmpfs", *each) for each in settings["tmpfs"].items())]:
        _checked(
            libc.mount(kind.encode(), target.encode(), kind.encode(), no_setuid_or_devices, options.encode()), target
        )
    for name, value in settings["limits"].items():
        hard = resource.getrlimit(getattr(resource, name))[1]
        resource.setrlimit(getattr(resource, name), (value if hard < 0 else min(value, hard),) * 2)
    drop_bound, no_new_privileges, set_seccomp, mode_filter, version_3 = 24, 38, 22, 2, 0x20080522
    capabilities = {*_CAPABILITIES, *([_NET_ADMIN] if settings.get("adds_addresses") else [])}
    for capability in set(range(64)) - capabilities:
        libc.prctl(drop_bound, capability, 0, 0, 0)
    kept = sum(1 << capability for capability in capabilities)
    _checked(libc.capset(struct.pack("Ii", version_3, 0), struct.pack("6I", kept, kept, 0, 0, 0, 0)), "capset")
    _checked(libc.prctl(no_new_privileges, 1, 0, 0, 0), "no_new_privs")
    code = binascii.a2b_base64(settings["filters"][os.uname().machine])
    program = ctypes.create_string_buffer(code)
    header = struct.pack("HP", len(code) // 8, ctypes.addressof(program))
    _checked(libc.prctl(set_seccomp, mode_filter, header, 0, 0), "seccomp")


def _checked(result: int, what: str) -> int:
    import ctypes

    if result == -1:
        sys.exit(f"{what} failed: {os.strerror(ctypes.get_errno())}. Is the pod's RuntimeClass gVisor?")
    return result


if __name__ == "__main__":
    enclose(*sys.argv[1:]) if sys.argv[1:] else keep()
