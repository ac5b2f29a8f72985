"""Forks the interpreter into new namespaces for a dry run, and waits for the fork."""

from __future__ import annotations

import ctypes
import errno
import fcntl
import gc
import os
import sys
import warnings

from ..shared import cpython, linux, shell
from ..shared.cpython import signal
from ..shared.layout import BOOT, WORKSPACE
from ..shared.typing_lite import Json
from . import view
from .hooks import ForkHooks, works_between_cells
from .importing import StandardLibrary
from .inheritance import reconcile_sqlite as reconcile_sqlite
from .protocol import Protocol
from .sandboxing import bound_memory as bound_memory

_NEW_USER_AND_PIDS = 0x10000000 | 0x20000000
_ALL_CHILDREN = 0x40000000


def into_view(
    request: Json, fds: list[int], protocol: Protocol, hooks: ForkHooks, abandoned: list[object]
) -> Protocol | None:
    """Returns in the fork, with its own connection, only once it is shut in. The parent gets None at its end.

    `abandoned` gains, in the fork, what must be kept from the collector.
    """
    has_background_work = works_between_cells()
    # A fork drops what the other threads had for themselves, and the finalisers would reach real files.
    everything = gc.get_objects() if cpython.thread_count() else None
    try:
        with hooks:
            pid = _fork()
    except OSError as error:
        private = Protocol(fds.pop(0), request["view"]["mark"])
        private.send({"refused": f"the interpreter could not fork ({error.strerror})"})
        private.close()
        pid = -1
    if pid == 0:
        abandoned.append(everything)
        return _shut_in(request, fds, protocol)
    for fd in fds:
        os.close(fd)
    if pid > 0:
        protocol.send({"child": pid, "has_background_work": has_background_work})
    protocol.send({"exit": _wait(pid) if pid > 0 else 1})
    return None


def _fork() -> int:
    if len(os.listdir("/proc/self/task")) == 1:
        return _raw_fork()
    # Only libc's own fork runs the handlers by which BLAS and Arrow rebuild their thread pools.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        pid = os.fork()
    if pid:
        return pid
    try:
        os.setsid()
        # This one only waits. An interrupt is for the process below it.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        pid = _raw_fork()
        if pid == 0:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            return 0
        code = _wait(pid)
        if code < 0:
            if -code != signal.SIGKILL:
                signal.signal(-code, signal.SIG_DFL)
            os.kill(os.getpid(), -code)
        os._exit(code)
    except BaseException:
        os._exit(1)


def _raw_fork() -> int:
    """One clone makes the process and both namespaces. With no exit signal, no SIGCHLD handler sees it."""
    return linux.fork(_NEW_USER_AND_PIDS)


def _wait(pid: int) -> int:
    """Holds the interpreter lock, so that the user's other threads stand still even before this process is paused."""
    status = ctypes.c_int()
    while linux.libc.waitpid(pid, ctypes.byref(status), _ALL_CHILDREN) == -1:
        if ctypes.get_errno() != errno.EINTR:
            return 1
    return os.waitstatus_to_exitcode(status.value)


def _shut_in(request: Json, fds: list[int], inherited: Protocol) -> Protocol:
    try:
        inherited.close()
        private = Protocol(fds[0], request["view"]["mark"])
        # A signal to the process group would reach the live interpreter, across namespaces.
        os.setsid()
        private.send({"apart": True})
        room = {**request["view"], **private.receive()[0]}
        try:
            layers = view.enter(room, {1: fds[1], 2: fds[2]}, keep={private.fd, *fds[3:]})
        except (OSError, view.Unsafe) as error:
            private.send({"refused": str(error)})
            raise
        private.send({"view": True}, layers)
        for fd in layers:
            os.close(fd)
    except BaseException:
        os._exit(1)
    return private


def start_anew(code: bytes, env: dict[str, str], protocol: Protocol, stdin: list[int]) -> None:
    """Becomes a new worker, in the view, for variables that a Python reads at its start."""
    wanted = {3: protocol.fd, 4: linux.memory_file(code), **({0: stdin[0]} if stdin else {})}
    for target, fd in [(target, fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, 10)) for target, fd in wanted.items()]:
        os.dup2(fd, target)
    os.chdir("/")
    os.execve(sys.executable, [sys.executable, "-c", BOOT % "worker.main"], {**os.environ, **env})


def run_shell(request: Json, stdlib: StandardLibrary) -> int:
    with stdlib.only():
        import subprocess

    signal.signal(signal.SIGINT, lambda *_: None)
    env = {**os.environ, **request.get("env", {})}
    stdin = request.get("stdin", "").encode(errors="replace")
    argv = shell.arguments(request["shell"], request["code"])
    code = subprocess.run(argv, input=stdin, env=env, cwd=request["cwd"] or WORKSPACE, check=False).returncode
    return code if code >= 0 else 128 - code
