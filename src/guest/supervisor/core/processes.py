"""Finding and signalling the user's processes."""

from __future__ import annotations

import os

from ...shared.layout import MB
from ...shared.typing_lite import Iterable, Iterator


def pids() -> set[int]:
    return {int(name) for name in os.listdir("/proc") if name.isdigit()} - {1}


def lineage() -> dict[int, tuple[int, int]]:
    """The parent and the session of each living process."""
    found = {}
    for pid in pids():
        fields = read_proc(f"{pid}/stat").rpartition(b")")[2].split()
        if fields and fields[0] != b"Z":
            found[pid] = (int(fields[1]), int(fields[3]))
    return found


def state_of(pid: int) -> bytes:
    """The letter that `ps` shows. One that has gone is `Z`, like one that has yet to be reaped."""
    return read_proc(f"{pid}/stat").rpartition(b")")[2][1:2] or b"Z"


def thread_count(pid: int) -> int:
    try:
        return len(os.listdir(f"/proc/{pid}/task"))
    except OSError:
        return 0


def cpu_ticks(pid: int) -> int:
    fields = read_proc(f"{pid}/stat").rpartition(b")")[2].split()
    return int(fields[11]) + int(fields[12]) if fields else 0


def send_signal(targets: Iterable[int], number: int) -> None:
    for pid in targets:
        try:
            os.kill(pid, number)
        except ProcessLookupError:
            continue


def read_proc(name: str) -> bytes:
    """Empty for a process that has just gone."""
    try:
        with open(f"/proc/{name}", "rb", buffering=0) as file:
            return file.read()
    except OSError:
        return b""


def open_files() -> Iterator[tuple[str, str]]:
    """Each descriptor of each user process: its name under /proc, and the path that it stands for."""
    for pid in pids():
        try:
            links = [f"/proc/{pid}/fd/{name}" for name in os.listdir(f"/proc/{pid}/fd")]
        except OSError:
            continue
        for link in links:
            try:
                yield link, os.readlink(link)
            except OSError:
                continue


def maps(pid: int, holding: str) -> Iterator[tuple[int, int, bytes, int, int, str]]:
    """The start, end, access, offset, inode and path of each map whose line holds that text."""
    text, wanted = read_proc(f"{pid}/maps"), holding.encode()
    for line in text.split(b"\n") if wanted in text else ():
        if wanted in line and len(fields := line.split(maxsplit=5)) == 6:
            start, end = (int(address, 16) for address in fields[0].split(b"-"))
            path = os.fsdecode(fields[5].replace(b"\\012", b"\n"))
            yield start, end, fields[1], int(fields[2], 16), int(fields[4]), path


# Of the mapped files, about this much has to stay in memory.
_MAPPED_IN_USE = 256 * MB


def memory(limit_mb: int) -> tuple[int, int]:
    """The bytes that the sandbox uses, and its limit."""
    words = read_proc("meminfo").split()
    total, free = int(words[1]) << 10, int(words[4]) << 10
    mapped, anonymous = (int(words[words.index(name) + 1]) << 10 for name in (b"Mapped:", b"AnonPages:"))
    # gVisor counts each mapped file whole, though the host can drop its pages. torch alone maps gigabytes.
    used = total - free if mapped <= _MAPPED_IN_USE else anonymous + _MAPPED_IN_USE
    # In a pod, the total can be the node's.
    return used, min(total, limit_mb * MB)


def which(program: str) -> str | None:
    """Searches the image's own PATH, which user code cannot add to."""
    paths = (f"{folder}/{program}" for folder in os.get_exec_path())
    return next((path for path in paths if os.access(path, os.X_OK)), None)
