"""The `run` and `stop` requests."""

from __future__ import annotations

import stat
import time

from ...shared import codec
from ...shared.cpython import signal
from ...shared.layout import MB, WORKSPACE
from ...shared.typing_lite import Json
from ..core import loop, processes
from ..core.channel import Call
from ..core.config import config
from ..core.errors import Refusal, refusal_for
from ..execution import launch, output, source, watchdog
from ..execution import output_sink as outlet
from ..execution import workers as interpreters
from ..execution.review import review
from ..execution.run import Run, active, forget_processes, require_no_dry_run
from ..files import guard, own_files
from ..files.disk import disk
from ..files.tool_writes import tool_writes
from ..history import changes
from ..history import recorder as workspace

# Past its limit by this much, a session runs no code, or each call could add another overshoot.
_DISK_MARGIN = 512 * MB
# A run that is over sooner cannot have started a process, or filled memory or disk.
_BRIEF_SECS = 0.002
_FOR_THE_WORKER = {"kind", "args", "stdin", "globals", "env", "script_path", "path", "last"}


async def run(call: Call) -> Json:
    if call.body:
        call.args.update(codec.decode(call.body))
    args = call.args
    raw = args.get("streams", {})
    sink = output.Passthrough(raw["output"]) if "output" in raw else output.Capture(call.id)
    stdin = launch.Input(raw["input"]) if raw else None
    this = Run(sink, dry=args.get("dry", False))
    try:
        require_no_dry_run()
        active[call.id] = this
        if this.dry:
            # Work that has answered may still be making its checkpoint.
            async with workspace.lock:
                workspace.require_idle("A dry run")
        return await _run(this, call, stdin)
    finally:
        active.pop(call.id, None)
        this.ended.set(None)
        if stdin:
            stdin.close()
        call.before_reply = await sink.finish()


async def _run(this: Run, call: Call, stdin: launch.Input | None) -> Json:
    args = call.args
    await workspace.loaded
    if disk.used > disk.limit + _DISK_MARGIN and await disk.measure() > disk.limit + _DISK_MARGIN:
        raise Refusal("disk_limit", f"No code runs until files are deleted. {disk.describe()}")
    cell: Json = {key: args[key] for key in args.keys() & _FOR_THE_WORKER}
    cell["cwd"] = _folder(args["cwd"]) if "cwd" in args else None
    cell["plain"] = "output" in args.get("streams", ())
    if args["kind"] == "shell":
        cell["code"] = args["code"]
    elif held := _prepare_python(args, cell):
        # For the person and the audit trail, who are to see the very text that runs.
        call.reply_body = cell["code"].encode(errors="replace") if "script_path" in args else b""
        return {"held": held}
    watchdog.quicken()
    this.beside_others = this.dry and interpreters.has_background_work()
    async with workspace.Activity(args["label"], dry=this.dry) as activity:
        result = await _carry_out(this, cell, stdin, activity, args.get("reviewed"))
        seconds = time.monotonic() - this.began
        if this.stopped:
            await this.stopped
        if seconds > _BRIEF_SECS:
            forget_processes()
            watchdog.look_at_memory(this)
            if this.images and not this.dry:
                own_files.prune_pictures()
            await watchdog.check_disk(walk=False)
    if activity.changes and not this.dry:
        result["changes"] = changes.summary(activity.changes)
    return {"ran": _outcome(this, result, seconds)}


async def _carry_out(
    this: Run, cell: Json, stdin: launch.Input | None, activity: workspace.Activity, reviewed: int | None
) -> Json:
    # Only the lasting interpreter is shared. Any other run takes a lock that nobody else has.
    async with interpreters.busy if cell["kind"] == "inline" else loop.Lock():
        if this.stop_reason:
            this.ended.set(None)
            return {}
        if reviewed is not None:
            tool_writes.accept(reviewed, forget=not this.dry)
        if not this.dry:
            return await launch.run(this, cell, stdin)
        from ..execution import dry_run

        return await dry_run.run(this, cell, stdin, activity)


def _prepare_python(args: Json, cell: Json) -> Json | None:
    """Fills in the text, which is then neither read again nor changed. Returns why it may not run yet, if so."""
    code = cell["code"] = source.load(args)
    inline = interpreters.lasting() if args["kind"] == "inline" else None
    folders = [cell["cwd"] or WORKSPACE, *args.get("path", ()), args.get("script_path", "").rpartition("/")[0]]
    found, aliases = review(code, inline.aliases if inline else {}, folders)
    if "script_path" in args:
        from ..history.store import digest

        found["digest"] = digest(code.encode(errors="replace"))
        if args.get("digest", found["digest"]) != found["digest"]:
            raise Refusal("file_changed", f"{guard.shown(args['script_path'])} changed after it was screened.")
    if "always" in args["hold"] or not found.keys().isdisjoint(args["hold"]):
        return {"findings": [], **found}
    if inline and not args.get("dry"):
        inline.aliases = aliases
    return None


def _folder(path: str) -> str:
    try:
        with guard.resolve(path) as place:
            found = place.stat()
    except OSError as error:
        raise refusal_for(error, guard.shown(path)) from None
    if not found or not stat.S_ISDIR(found.st_mode):
        raise Refusal("not_a_directory", f"`cwd` is {guard.shown(path)}, which is not a folder.")
    return place.path


def _outcome(this: Run, result: Json, seconds: float) -> Json:
    notices = this.notices + workspace.take_notices()
    if this.memory_share > 0.8 and this.stop_reason != "memory":
        notices.append(f"Memory use passed 80% of the session's {config.memory_mb} MB limit. Free what is not needed.")
    if this.sink.spill_was_cut:
        notices.append("The output was too long even for its file, which holds the beginning.")
    if this.stop_reason == "disk":
        result["disk"] = this.disk_when_stopped
    elif disk.used > disk.limit:
        notices.append(f"{disk.describe()} Delete files: code that writes more is stopped.")
    optional = {
        "stopped": this.stop_reason,
        # Tells the host that a plain exit code may be the work of the kernel's memory killer.
        "crowded": this.memory_share > 0.4 or None,
        "images": this.images,
        "output_path": this.sink.path,
        "earlier": outlet.earlier.take(),
        "earlier_exit": interpreters.take_unreported_exit(),
        "lingering": (config.approvals and interpreters.has_background_work()) or None,
        "notices": notices,
    }
    result.update({key: value for key, value in optional.items() if value or value == 0})
    return {**result, "report": this.report, "ms": seconds * 1000, "peak_bytes": this.peak_bytes}


async def stop(call: Call) -> Json:
    """Answers when the run's processes are gone, which may be before its checkpoint is made."""
    this = active.get(call.args["run"])
    reason = call.args["reason"]
    if this and this.leader and reason == "interrupt":
        this.interrupt()
    elif this:
        stopped = this.stop("cancelled" if reason == "interrupt" else reason)
        await loop.first(stopped, loop.sleep(5))
        if not stopped.done:
            # Something forks faster than it can be listed. This reaches all of it in one step.
            processes.send_signal([-1], signal.SIGKILL)
            await stopped
    return {}
