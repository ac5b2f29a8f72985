"""Starting, reaping and finding the user's processes."""

from __future__ import annotations

import fcntl
import os

from ...shared.cpython import signal
from ...shared.layout import MB, USER
from ...shared.typing_lite import Iterable, Iterator
from . import loop
from .config import config
from .users import AsUser

# By Python itself, which a child would inherit.
_IGNORED = (signal.SIGPIPE, signal.SIGXFSZ)

_exits: dict[int, loop.Future[int]] = {}


class Process:
    """A child in a session of its own. `exit` gives its code, negative for a signal."""

    def __init__(self, argv: list[str], env: dict[str, str], cwd: str, fds: list[int], group: int = USER) -> None:
        self.pid = (cwd == "/" and not pids() and _spawn(argv, env, fds, group)) or os.fork()
        if self.pid == 0:
            _become(argv, env, cwd, fds, group)
        self.exit = _exits[self.pid] = loop.Future()


def _spawn(argv: list[str], env: dict[str, str], fds: list[int], group: int) -> int | None:
    """Spares a fork, for which gVisor keeps a megabyte. None if it failed, or if this build of Python cannot.

    The child takes on our real ids. While those are the user's, user code could signal us, so none may be running.
    """
    copies = _out_of_the_way(fds)
    try:
        os.setgroups([])
        os.setresgid(group, 0, 0)
        os.setresuid(USER, 0, 0)
        moves = [(os.POSIX_SPAWN_DUP2, fd, target) for target, fd in enumerate(copies)]
        return os.posix_spawn(argv[0], argv, env, file_actions=moves, resetids=True, setsid=True, setsigdef=_IGNORED)
    except (OSError, NotImplementedError):
        return None
    finally:
        os.setresuid(0, 0, 0)
        os.setresgid(0, 0, 0)
        for fd in copies:
            os.close(fd)


def _out_of_the_way(fds: list[int]) -> list[int]:
    """Copies that no move to 0, 1, 2 and on can overwrite. Like every descriptor of ours, they close at exec."""
    return [fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, len(fds)) for fd in fds]


def _become(argv: list[str], env: dict[str, str], cwd: str, fds: list[int], group: int) -> None:
    try:
        # The channel is 0 and 1, which these replace.
        for target, fd in enumerate(_out_of_the_way(fds)):
            os.dup2(fd, target)
        os.setsid()
        os.setgroups([])
        os.setresgid(group, group, group)
        os.setresuid(USER, USER, USER)
        for ignored in _IGNORED:
            signal.signal(ignored, signal.SIG_DFL)
        os.chdir(cwd)
        os.execve(argv[0], argv, env)
    except BaseException as error:
        os.write(2, f"cannot start {argv[0]}: {error}\n".encode(errors="replace"))
    finally:
        os._exit(127)


def reap_children() -> None:
    """As PID 1, the supervisor also inherits every orphan."""
    wake, notify = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(notify, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)

    def reap() -> None:
        os.read(wake, 4096)
        while True:
            try:
                pid, status = os.waitpid(-1, os.WNOHANG | 0x40000000)
            except ChildProcessError:
                return
            if not pid:
                return
            if pid in _exits:
                _exits.pop(pid).set(os.waitstatus_to_exitcode(status))

    loop.on_readable(wake, reap)


def user_pipe() -> tuple[int, int]:
    """A pipe that the user owns, or else /dev/stdout could not be opened."""
    with AsUser():
        return os.pipe()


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


def memory() -> tuple[int, int]:
    """The bytes that the sandbox uses, and its limit."""
    words = read_proc("meminfo").split()
    total, free = int(words[1]) << 10, int(words[4]) << 10
    # In a pod, the total can be the node's.
    return total - free, min(total, config.memory_mb * MB)


def which(program: str) -> str | None:
    """Searches the image's own PATH, which user code cannot add to."""
    paths = (f"{folder}/{program}" for folder in os.get_exec_path())
    return next((path for path in paths if os.access(path, os.X_OK)), None)
