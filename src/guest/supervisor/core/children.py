"""Starting and reaping the user's processes."""

from __future__ import annotations

import fcntl
import os

from ...shared.cpython import signal
from ...shared.layout import USER
from .loop import Callback, Future, Loop
from .processes import pids
from .users import AsUser

# By Python itself, which a child would inherit.
_IGNORED = (signal.SIGPIPE, signal.SIGXFSZ)
_ALL_CHILDREN = 0x40000000


class Process:
    """A child in a session of its own. `exit` gives its code, negative for a signal."""

    def __init__(self, pid: int, exit_: Future[int]) -> None:
        self.pid, self.exit = pid, exit_


class Children:
    """As PID 1, the supervisor also inherits every orphan."""

    def __init__(self, loop: Loop) -> None:
        self._loop = loop
        self._exits: dict[int, Future[int]] = {}
        # Called when a child is started, ends, stops or continues.
        self.on_change: Callback = lambda: None
        self._wake, notify = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(notify, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        loop.on_readable(self._wake, self._reap)

    def start(self, argv: list[str], env: dict[str, str], cwd: str, fds: list[int], group: int = USER) -> Process:
        self.on_change()
        pid = (cwd == "/" and not pids() and _spawn(argv, env, fds, group)) or os.fork()
        if pid == 0:
            _become(argv, env, cwd, fds, group)
        self._exits[pid] = self._loop.future()
        return Process(pid, self._exits[pid])

    def _reap(self) -> None:
        os.read(self._wake, 4096)
        self.on_change()
        while True:
            try:
                pid, status = os.waitpid(-1, os.WNOHANG | _ALL_CHILDREN)
            except ChildProcessError:
                return
            if not pid:
                return
            if pid in self._exits:
                self._exits.pop(pid).set(os.waitstatus_to_exitcode(status))


def user_pipe() -> tuple[int, int]:
    """A pipe that the user owns, or else /dev/stdout could not be opened."""
    with AsUser():
        return os.pipe()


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
