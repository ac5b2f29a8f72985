"""Bounds that a fork puts on itself."""

from __future__ import annotations

import errno
import os
import resource

from ..shared import linux
from ..shared.linux import ALLOW, FAIL, GIVE, JUMP_IF_ANY_BIT, JUMP_IF_EQUAL, LOAD

# Their numbers on x86-64 and arm64. With no descriptor that leads outside, none of these can change or reach anything.
HARMLESS = {
    **{"read": (0, 63), "write": (1, 64), "readv": (19, 65), "writev": (20, 66), "pread64": (17, 67)},
    **{"lseek": (8, 62), "close": (3, 57), "fcntl": (72, 25), "getdents64": (217, 61), "getcwd": (79, 17)},
    **{"stat": (4, None), "lstat": (6, None), "fstat": (5, 80), "newfstatat": (262, 79), "statx": (332, 291)},
    **{"access": (21, None), "faccessat": (269, 48), "readlink": (89, None), "readlinkat": (267, 78)},
    **{"brk": (12, 214), "mmap": (9, 222), "munmap": (11, 215), "mremap": (25, 216), "mprotect": (10, 226)},
    **{"madvise": (28, 233), "futex": (202, 98), "exit": (60, 93), "exit_group": (231, 94), "rseq": (334, 293)},
    **{"set_robust_list": (273, 99), "getpid": (39, 172), "gettid": (186, 178), "getuid": (102, 174)},
    **{"geteuid": (107, 175), "getgid": (104, 176), "getegid": (108, 177), "uname": (63, 160)},
    **{"sched_yield": (24, 124), "sched_getaffinity": (204, 123), "sysinfo": (99, 179), "getrandom": (318, 278)},
    **{"rt_sigaction": (13, 134), "rt_sigprocmask": (14, 135), "rt_sigreturn": (15, 139), "sigaltstack": (131, 132)},
    **{"clock_gettime": (228, 113), "clock_nanosleep": (230, 115), "nanosleep": (35, 101), "gettimeofday": (96, 169)},
    **{"pselect6": (270, 72), "select": (23, None)},
}
CHECKED = {"open": (2, None), "openat": (257, 56), "clone": (56, 220), "clone3": (435, 435)}
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_THREAD = 0x10000


def allow_only_reading() -> None:
    """From here on the process can compute, read files and start threads."""
    refuse, allow = (GIVE, 0, 0, FAIL | errno.EACCES), (GIVE, 0, 0, ALLOW)

    def if_call(numbers: tuple[int, int | None], *then: tuple[int, int, int, int]) -> list[tuple[int, int, int, int]]:
        number = numbers[linux.ARM]
        return [] if number is None else [(JUMP_IF_EQUAL, 0, len(then), number), *then]

    def argument(index: int) -> tuple[int, int, int, int]:
        return LOAD, 0, 0, 16 + 8 * index

    linux.add_filter(
        [
            *((LOAD, 0, 0, 4), (JUMP_IF_EQUAL, 1, 0, linux.AUDIT_ARCH), refuse, (LOAD, 0, 0, 0)),
            *(step for numbers in HARMLESS.values() for step in if_call(numbers, allow)),
            *if_call(CHECKED["open"], argument(1), (JUMP_IF_ANY_BIT, 0, 1, _WRITING), refuse, allow),
            *if_call(CHECKED["openat"], argument(2), (JUMP_IF_ANY_BIT, 0, 1, _WRITING), refuse, allow),
            *if_call(CHECKED["clone"], argument(0), (JUMP_IF_ANY_BIT, 0, 1, _THREAD), allow, refuse),
            # A filter cannot read its flags. With this errno, libc uses `clone`.
            *if_call(CHECKED["clone3"], (GIVE, 0, 0, FAIL | errno.ENOSYS)),
            refuse,
        ]
    )


def bound_memory(room: int) -> None:
    """One large allocation would end the whole sandbox. This makes it a MemoryError."""
    with open("/proc/self/statm", "rb") as file:
        present = int(file.read().split()[0]) * resource.getpagesize()
    hard = resource.getrlimit(resource.RLIMIT_AS)[1]
    limit = present + room if hard == resource.RLIM_INFINITY else min(hard, present + room)
    resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
