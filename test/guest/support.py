import contextlib
import os
import tempfile
from pathlib import Path

# What closes its own descriptors, and so must end before a scratch folder does.
closers = []


def finish(loop, coroutine):
    """Runs the loop until the coroutine has ended, and gives its value."""
    result = loop.spawn(coroutine)
    loop.run(until=result)
    try:
        next(result.__await__())
    except StopIteration as stop:
        return stop.value


@contextlib.contextmanager
def scratch():
    """A folder that the sandbox's user may use too, as the guest takes on that user when it runs as root.

    The guest keeps some descriptors for the life of its process. Those that the block opened are closed here.
    """
    umask, before = os.umask(0), _descriptors()
    try:
        with tempfile.TemporaryDirectory(dir="/tmp") as folder:
            os.chmod(folder, 0o777)
            yield Path(folder).resolve()
    finally:
        os.umask(umask)
        while closers:
            closers.pop()()
        for fd, target in _descriptors().items() - before.items():
            if target.startswith((os.path.realpath("/tmp"), "anon_inode:inotify")):
                os.close(fd)


def _descriptors():
    found = {}
    for name in os.listdir("/proc/self/fd"):
        with contextlib.suppress(FileNotFoundError):
            found[int(name)] = os.readlink(f"/proc/self/fd/{name}")
    return found


def descriptor_count():
    return len(_descriptors())
