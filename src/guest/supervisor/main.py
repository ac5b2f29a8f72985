"""PID 1 of the sandbox: answers the host's requests."""

from __future__ import annotations

import errno
import gc
import os
import sys

from ..shared import layout, linux
from ..shared.typing_lite import Awaitable, Callable, Json
from .core import frames, isolation_check, volume
from .core.channel import Channel, Request
from .core.children import Children
from .core.config import Config
from .core.errors import Refusal, refusal_for
from .core.loop import Loop
from .core.users import AsUser
from .network.loopback import Loopback
from .packages import environment

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..loader import Bundle
    from .services import Services

    Handler = Callable[[Services, Request], Awaitable[Json]]

# By the name of the request. A module of `handlers` is imported at its first use, as most sessions need few of them.
_HANDLERS = {
    "claim": "ownership.take",
    "work_ahead": "pooled.work_ahead",
    "give_way": "pooled.give_way",
    "touch": "ownership.touch",
    "grant": "access.grant",
    "allow": "access.allow",
    "reached": "record.reached",
    "run": "execute.execute",
    "stop": "execute.stop",
    "variables": "state.variables",
    "reset": "state.reset",
    "load_variables": "variables.load",
    "save_variables": "variables.save",
    "executions": "record.executions",
    "describe_calls": "record.describe_calls",
    "inbox": "record.inbox",
    "calls": "record.calls",
    "undone": "record.undone",
    "export_notebook": "notebook.export",
    "connect": "access.connect",
    "rewind": "rewind.rewind",
    "send_copy": "copy.send",
    "receive_copy": "copy.receive",
    "usage": "state.usage",
    "analyze": "helpers.analyze",
    "document": "helpers.document",
    "picture": "helpers.picture",
    "read": "reading.read",
    "list_folder": "reading.list_folder",
    "scan": "reading.scan_path",
    "write": "writing.write",
    "make_folder": "writing.make_folder",
    "delete": "writing.delete",
    "unreviewed": "unreviewed.unreviewed",
    "pack": "archive.pack",
    "unpack": "archive.unpack",
    "add": "adding.add",
    "search": "search.search",
    "ask": "asking.ask",
    "compare": "baseline.compare",
    "chunk": "baseline.chunk",
    "take_in": "importing.take_in",
    "checkpoints": "record.checkpoints",
    "call_history": "record.call_history",
    "send_volume": "backup.send_running",
    "undo": "undo.undo",
    "plan": "install.plan",
    "stage": "install.stage",
    "commit": "install.commit",
    "discard": "install.discard",
    "uninstall": "packages.uninstall",
    "packages": "packages.list_packages",
}


def main(bundle: Bundle) -> None:
    os.umask(0o022)
    linux.keep_buffers()
    loop = Loop()
    Supervisor(loop, bundle)
    loop.run()


class Supervisor:
    """Until the isolation check has passed, it has no services, and so no way to start or change anything."""

    def __init__(self, loop: Loop, bundle: Bundle) -> None:
        self._loop, self._bundle = loop, bundle
        self._children = Children(loop)
        self._channel = Channel(loop, 0, 1, lambda request: loop.spawn(self._answer(request)))
        self._ownership = volume.Ownership()
        self._is_isolated = False
        self._services: Services | None = None
        self._handlers: dict[str, Handler] = {}

    async def _answer(self, request: Request) -> None:
        """Nothing waits before the handler, which has to open its streams before the next frame is read."""
        try:
            self._ownership.flush()
            reply = frames.message({"ok": await self._dispatch(request)}, request.reply_body)
        except Exception as error:
            refusal = _as_refusal(error, request)
            reply = frames.message({"error": {"code": refusal.code, "message": str(refusal)[:8000]}})
        self._channel.send(request.before_reply + frames.frame(frames.REPLY, request.id, reply))

    async def _dispatch(self, request: Request) -> Json:
        operation = request.args["op"]
        if operation == "hello":
            return self._hello(request)
        if operation == "bytecode":
            # The whole guest, compiled, for the host to send to later sandboxes of this image.
            request.reply_body = self._bundle.whole()
            return {}
        if operation == "ping":
            return {}
        if self._services is None:
            return await self._without_work(operation, request)
        self._services.watchdog.wake()
        for key in ("path", "script_path", "cwd") if operation != "unpack" else ():
            if isinstance(path := request.args.get(key), str) and not path.isascii():
                from ..shared.names import as_stored

                with AsUser():
                    request.args[key] = as_stored(path)
        return await self._handler(operation)(self._services, request)

    async def _without_work(self, operation: str, request: Request) -> Json:
        """A sandbox that was started only for its volume runs nothing of it."""
        from .handlers import backup

        if self._is_isolated and operation == "send_volume":
            return await backup.send_stopped(self._loop, self._channel, request)
        if self._is_isolated and operation == "receive_volume":
            return await backup.receive(self._loop, self._channel, self._ownership, request)
        if self._is_isolated and operation == "claim":
            self._ownership.take(request.args["claim"])
            return {}
        raise Refusal("internal_error", f"The sandbox is not open for work, so it refuses {operation}.")

    def _handler(self, operation: str) -> Handler:
        if operation not in self._handlers:
            module, name = _HANDLERS[operation].split(".")
            self._handlers[operation] = getattr(__import__(f"{__package__}.handlers.{module}", fromlist=[name]), name)
        return self._handlers[operation]

    def _hello(self, request: Request) -> Json:
        with AsUser():
            isolation = isolation_check.isolation()
        reply: Json = {"isolation": isolation, "python": sys.version.split()[0], "abi": layout.ABI}
        reply["machine"] = os.uname().machine
        # Even starting a worker runs user code, from the session's packages.
        if not isolation["gvisor"] or not isolation["seccomp"] or isolation["devices"]:
            return {**reply, "claim": None, "empty": False}
        if request.args["hidden"]:
            from .core.hiding import hide

            hide(request.args["hidden"])
        self._is_isolated = True
        volume.prepare()
        reply.update(volume.describe())
        if not request.args["inspect_only"]:
            _require_sqlite()
            self._ownership.raise_format(reply["claim"])
            services = self._open_for_work(Config(request.args["config"]))
            reply |= {"saves_variables": services.variables.enabled, "inbox": services.recorder.inbox.waiting}
            reply["index_url"] = environment.default_index() if reply["empty"] else None
        return reply

    def _open_for_work(self, config: Config) -> Services:
        from .execution.workers import Workers

        loop = self._loop
        # fallocate would take gigabytes between two looks of the disk watchdog. With this errno, libc writes instead.
        linux.refuse_calls(["fallocate"], errno.EOPNOTSUPP)
        loopback = Loopback(loop, self._channel)
        workers = Workers(loop, config, self._children, self._bundle)

        # The rest is imported while the worker starts.
        from .services import Services

        services = self._services = Services(
            loop, self._channel, config, self._children, self._ownership, workers, loopback
        )
        loop.spawn(services.recorder.load(lambda: _recover(services)))
        services.watchdog.start()
        if os.path.exists(volume.UNFINISHED_FORK):
            services.recorder.notify("This fork was interrupted, and is incomplete. Delete it, and fork again.")
        for operation in ("claim", "run"):
            self._handler(operation)
        self._bundle.forget_imported()
        linux.release_copies()
        gc.freeze()
        return services


async def _recover(services: Services) -> None:
    from .handlers.undo import recover

    await recover(services)


def _require_sqlite() -> None:
    try:
        from ..shared.cpython import sqlite

        is_recent = tuple(map(int, sqlite.sqlite_version.split("."))) >= (3, 24)
    except ImportError:
        is_recent = False
    if not is_recent:
        raise Refusal(
            "not_in_image",
            "The image's Python lacks the `sqlite3` module, with SQLite 3.24 or later, in which a session keeps its "
            "history. Use an image whose Python has it.",
        )


def _as_refusal(error: Exception, request: Request) -> Refusal:
    if isinstance(error, Refusal):
        return error
    if isinstance(error, OSError):
        return refusal_for(error, request.args.get("path") or str(error.filename or "The sandbox"))
    sys.excepthook(type(error), error, error.__traceback__)
    return Refusal("internal_error", f"The supervisor failed in {request.args['op']}: {error!r}")
