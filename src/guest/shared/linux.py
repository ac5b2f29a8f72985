"""The system calls that the standard library lacks."""

from __future__ import annotations

import ctypes
import os
import struct

# PyDLL keeps the interpreter lock through a call, which a raw fork and the wait for a dry run both rely on.
libc = ctypes.PyDLL(None, use_errno=True)
libc.syscall.restype = ctypes.c_long

ARM = os.uname().machine == "aarch64"
AUDIT_ARCH = 0xC00000B7 if ARM else 0xC000003E
# An ELF program header: its kind, access, address and size in the file.
_SEGMENT = struct.Struct("II8xQ8xQ16x")
# Instructions of a seccomp filter, and its verdicts. The low half of FAIL is the errno.
LOAD, JUMP_IF_EQUAL, JUMP_IF_ANY_BIT, GIVE = 0x20, 0x15, 0x45, 0x06
ALLOW, FAIL = 0x7FFF0000, 0x00050000
_NUMBERS = {
    "clone": (56, 220),
    "fallocate": (285, 47),
    "memfd_create": (319, 279),
    "mount": (165, 40),
    "unshare": (272, 97),
    "msgget": (68, 186),
}


def number(call: str) -> int:
    return _NUMBERS[call][ARM]


def checked(result: int, what: str) -> int:
    if result == -1:
        code = ctypes.get_errno()
        raise OSError(code, os.strerror(code), what)
    return result


def fork(flags: int) -> int:
    """A fork with these flags of `clone`. Unlike libc's, it runs no handler that a C library has registered."""
    ctypes.pythonapi.PyOS_BeforeFork()
    pid: int = libc.syscall(number("clone"), flags, None, None, None, None)
    (ctypes.pythonapi.PyOS_AfterFork_Child if pid == 0 else ctypes.pythonapi.PyOS_AfterFork_Parent)()
    return checked(pid, "clone")


def keep_buffers() -> None:
    """Has libc reuse the buffers of a transfer. Mapping each again costs more under gVisor than filling it."""
    trim_threshold, mmap_threshold = -1, -3
    if hasattr(libc, "mallopt"):
        libc.mallopt(trim_threshold, 8 << 20)
        libc.mallopt(mmap_threshold, 2 << 20)


def release_buffers() -> None:
    """Gives what libc holds unused back to the host."""
    if hasattr(libc, "malloc_trim"):
        libc.malloc_trim(0)


def release_copies() -> None:
    """Gives back the program's constants, 2 MB of which an older gVisor copies for each process that it starts.

    These are the segments that are loaded read-only, so the file still has every byte.
    """
    libc.getauxval.restype = ctypes.c_ulong
    at_phdr, at_phnum, at_pagesz = 3, 5, 6
    table, count, page = map(libc.getauxval, (at_phdr, at_phnum, at_pagesz))
    segments = list(_SEGMENT.iter_unpack(ctypes.string_at(table, count * _SEGMENT.size)))
    loaded, table_itself, read_only, not_needed = 1, 6, 4, 4
    for base in [table - address for kind, _, address, _ in segments if kind == table_itself]:
        for kind, access, address, size in segments:
            start, end = -(-(base + address) // page) * page, (base + address + size) // page * page
            if kind == loaded and access == read_only and start < end:
                libc.madvise(ctypes.c_void_p(start), ctypes.c_size_t(end - start), not_needed)


def memory_file(content: bytes) -> int:
    """A descriptor from which a child reads these bytes at its own pace. Portable builds lack `os.memfd_create`."""
    close_on_exec = 1
    fd = checked(libc.syscall(number("memfd_create"), b"input", close_on_exec), "memfd_create")
    written = 0
    while written < len(content):
        written += os.pwrite(fd, memoryview(content)[written:], written)
    return fd


def refuse_calls(calls: list[str], code: int) -> None:
    """Adds a seccomp filter under which these calls fail with the given errno, here and in all descendants."""
    steps = [(LOAD, 0, 0, 4), (JUMP_IF_EQUAL, 0, len(calls) + 2, AUDIT_ARCH), (LOAD, 0, 0, 0)]
    steps += [(JUMP_IF_EQUAL, len(calls) - index, 0, number(call)) for index, call in enumerate(calls)]
    add_filter([*steps, (GIVE, 0, 0, ALLOW), (GIVE, 0, 0, FAIL | code)])


def add_filter(steps: list[tuple[int, int, int, int]]) -> None:
    program = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    set_seccomp, mode_filter = 22, 2
    header = struct.pack("HP", len(steps), ctypes.addressof(program))
    checked(libc.prctl(set_seccomp, mode_filter, header, 0, 0), "seccomp")
