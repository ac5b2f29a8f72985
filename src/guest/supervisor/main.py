"""PID 1 of the sandbox: answers the host's requests."""

from __future__ import annotations

import errno
import gc
import os
import sys

from ..shared import layout, linux
from ..shared.typing_lite import Any, Awaitable, Callable, Json
from .core import channel, loop, processes, proof, relay, volume
from .core.channel import Call
from .core.config import config
from .core.errors import Refusal, refusal_for
from .core.users import AsUser
from .packages import environment

Handler = Callable[[Call], Awaitable[Json]]

# A module is imported at its first use, as most sessions need few of them.
_OPERATIONS = {
    "handlers.execute": ["run", "stop"],
    "handlers.state": ["variables", "reset", "usage"],
    "handlers.helpers": ["analyze", "picture"],
    "handlers.reading": ["read", "list_folder", "survey"],
    "handlers.writing": ["write", "make_folder", "delete"],
    "handlers.unreviewed": ["unreviewed"],
    "handlers.archive": ["pack", "unpack"],
    "handlers.undo": ["checkpoints", "undo"],
    "handlers.install": ["plan", "stage", "commit", "discard"],
    "handlers.packages": ["uninstall"],
    "packages.distributions": ["packages"],
}
_bundle: Any = sys.meta_path[-1]
_handlers: dict[str, Handler] = {}
# The libraries come first, as more sessions need them.
_POOLED_SECS = 2


def main(_: object) -> None:
    os.umask(0o022)
    linux.keep_buffers()
    processes.reap_children()
    _handlers.update(hello=_hello, bytecode=_bytecode, ping=_ping)
    channel.listen(lambda call: loop.spawn(_answer(call)))
    loop.run()


async def _bytecode(call: Call) -> Json:
    """The whole guest, compiled, for the host to send to later sandboxes of this image."""
    call.reply_body = _bundle.whole()
    return {}


async def _ping(_: Call) -> Json:
    return {}


async def _hello(call: Call) -> Json:
    vars(config).update(call.args["config"])
    with AsUser():
        isolation = proof.isolation()
    reply: Json = {"isolation": isolation, "python": sys.version.split()[0], "abi": layout.ABI}
    reply["machine"] = os.uname().machine
    # Even starting the interpreter runs user code, from the session's packages.
    if not isolation["gvisor"] or not isolation["seccomp"] or isolation["devices"]:
        _OPERATIONS.clear()
        return {**reply, "claim": None, "empty": False}
    volume.prepare()
    reply.update(volume.describe())
    if not call.args["inspect_only"]:
        _open_for_work()
        reply["index_url"] = environment.default_index() if reply["empty"] else None
    return reply


def _open_for_work() -> None:
    from .execution import workers as interpreters

    # fallocate would claim gigabytes between two looks of the disk watchdog. With this errno, libc writes instead.
    linux.refuse_calls(["fallocate"], errno.EOPNOTSUPP)
    relay.listen()
    interpreters.start()

    from .execution import watchdog
    from .history import recorder as workspace

    workspace.load()
    watchdog.start()
    _handlers.update(claim=volume.claim, touch=volume.touch)
    _handler("run")
    if config.preload:
        loop.spawn(_work_ahead())
    _bundle.forget_imported()
    linux.release_copies()
    gc.freeze()


async def _work_ahead() -> None:
    """Only in a sandbox that is still waiting for its session."""
    await loop.sleep(_POOLED_SECS)
    if not volume.is_claimed():
        from . import pooled

        await pooled.work_ahead()


def _handler(operation: str) -> Handler:
    if operation not in _handlers:
        module = next(name for name, operations in _OPERATIONS.items() if operation in operations)
        _handlers[operation] = getattr(__import__(f"{__package__}.{module}", fromlist=[operation]), operation)
    return _handlers[operation]


async def _answer(call: Call) -> None:
    """Nothing waits before the handler, which has to open its streams before the next frame is read."""
    try:
        volume.write_claim()
        reply = channel.message({"ok": await _handler(call.args["op"])(call)}, call.reply_body)
    except Exception as error:
        refusal = _as_refusal(error, call)
        reply = channel.message({"error": {"code": refusal.code, "message": str(refusal)[:8000]}})
    channel.send(call.before_reply + channel.frame(channel.REPLY, call.id, reply))


def _as_refusal(error: Exception, call: Call) -> Refusal:
    if isinstance(error, Refusal):
        return error
    if isinstance(error, OSError):
        return refusal_for(error, call.args.get("path") or str(error.filename or "The sandbox"))
    sys.excepthook(type(error), error, error.__traceback__)
    return Refusal("internal_error", f"The supervisor failed in {call.args['op']}: {error!r}")
