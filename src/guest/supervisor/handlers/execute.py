"""The `run` and `stop` requests."""

from __future__ import annotations

import os
import stat
import time

from ...shared import codec
from ...shared.cpython import signal
from ...shared.layout import MB, WORKSPACE
from ...shared.typing_lite import Json
from ..core import processes
from ..core.channel import Request
from ..core.errors import Refusal, refusal_for
from ..core.hashing import digest
from ..core.loop import Lock
from ..core.users import AsUser
from ..execution import source
from ..execution.executor import Input
from ..execution.output import Output, Passthrough
from ..execution.review import review
from ..execution.run import Run
from ..files.guard import shown
from ..history import changes
from ..history.activities import Activity
from ..services import Services

# Past its limit by this much, a session runs no code, or each call could add another overshoot.
_DISK_MARGIN = 512 * MB
# A run that is over sooner cannot have started a process, or filled memory or disk.
_BRIEF_SECS = 0.002
_FOR_THE_WORKER = {"kind", "args", "stdin", "globals", "env", "script_path", "path", "last", "whole"}


class _NotLoaded(Exception):
    """The host is to have the saved variables loaded, which is no part of the run's own time, and to ask again."""


async def execute(services: Services, request: Request) -> Json:
    if request.body:
        request.args.update(codec.decode(request.body))
    args = request.args
    raw = args.get("streams", {})
    output: Output
    if "output" in raw:
        output = Passthrough(services.loop, [services.channel.stream(id_) for id_ in raw["output"]])
    else:
        output = services.capture(request.id, spill=True)
    stdin = Input(services.loop, services.channel.stream(raw["input"])) if raw else None
    run = Run(services.loop, services.runs, output, dry=args.get("dry", False))
    try:
        services.runs.require_no_dry_run()
        services.runs.active[request.id] = run
        if run.dry:
            # Work that has answered may still be making its checkpoint.
            async with services.recorder.lock:
                services.recorder.require_idle("A dry run")
        return await _run(services, run, request, stdin)
    except _NotLoaded:
        return {"load_first": True}
    finally:
        if run.dry:
            services.variables.save_soon()
        services.runs.active.pop(request.id, None)
        run.ended.set(None)
        if stdin:
            stdin.close()
        request.before_reply = await output.finish()


async def _run(services: Services, run: Run, request: Request, stdin: Input | None) -> Json:
    args, disk = request.args, services.disk
    await services.recorder.loaded
    if disk.used > disk.limit + _DISK_MARGIN and await disk.measure() > disk.limit + _DISK_MARGIN:
        raise Refusal("disk_limit", f"No code runs until files are deleted. {disk.describe()}")
    cell: Json = {key: args[key] for key in args.keys() & _FOR_THE_WORKER}
    cell["cwd"] = _folder(services, args["cwd"]) if "cwd" in args else None
    if "ticket" in args:
        cell["env"] = {**cell.get("env", {}), "PYMCP_EXECUTION": args["ticket"]}
    cell["plain"] = "output" in args.get("streams", ())
    if args["kind"] == "shell":
        cell["code"] = args["code"]
    elif held := _prepare_python(services, args, cell):
        # For the person and the audit log, who are to see the very text that runs.
        request.reply_body = cell["code"].encode(errors="replace") if "script_path" in args else b""
        return {"held": held}
    if services.interpreter.preloading.offered and (args["kind"] == "inline" or cell.get("last")):
        named = " ".join([cell["code"], *cell.get("env", ()), *services.variables.names_to_load()])
        services.interpreter.choose(named, services.recorder.scanner.children(""))
    services.watchdog.speed_up()
    run.beside_others = run.dry and services.workers.has_background_work()
    try:
        async with Activity(services.recorder, args["label"], dry=run.dry) as activity:
            activity.has_ended = lambda: not run.dry and not services.workers.has_background_work()
            result = await _carry_out(services, run, cell, stdin, activity, args.get("reviewed"))
            seconds = time.monotonic() - run.began
            if run.stopped:
                await run.stopped
            if seconds > _BRIEF_SECS:
                services.runs.forget_pids()
                services.watchdog.look_at_memory(run)
                if (run.images or run.outputs) and not run.dry:
                    services.own_files.prune_pictures()
                await services.watchdog.check_disk(walk=False)
    finally:
        if run.call:
            services.variables.end(run.call, run.status)
    if activity.changes and not run.dry:
        result["changes"] = changes.summary(activity.changes)
    if services.config.approvals:
        async with services.workers.forking:
            result["lingering"] = services.workers.has_background_work()
    return {"ran": _outcome(services, run, result, seconds)}


async def _carry_out(
    services: Services, run: Run, cell: Json, stdin: Input | None, activity: Activity, reviewed: int | None
) -> Json:
    workers, inline = services.workers, cell["kind"] == "inline"
    if run.dry:
        from .try_out import try_out

        return await try_out(services, run, cell, stdin, activity, reviewed)
    # Only the persistent worker is shared. Any other run takes a lock that nobody else has.
    async with workers.interpreter if inline else Lock(services.loop):
        if run.stop_reason:
            run.ended.set(None)
            return {}
        if inline and services.variables.awaits_loading:
            raise _NotLoaded
        if reviewed is not None:
            services.tool_writes.accept(reviewed, forget=True)
        if not cell.get("last"):
            run.call = services.variables.begin(activity.label, cell["kind"], cell["code"])
        result = await services.executor.launch(run, cell, stdin)
        run.exit = result.get("exit", run.report.get("exit_code", 0))
        return result


def _prepare_python(services: Services, args: Json, cell: Json) -> Json | None:
    """Fills in the text, which is then neither read again nor changed. Returns why it may not run yet, if so."""
    code = cell["code"] = source.load(services.guard, args)
    folders = [cell["cwd"] or WORKSPACE, *args.get("path", ()), args.get("script_path", "").rpartition("/")[0]]
    inline = args["kind"] == "inline"
    found, aliases = review(code, services.variables.aliases() if inline else {}, folders, services.config)
    if "script_path" in args:
        found["digest"] = digest(code.encode(errors="replace"))
        if args.get("digest", found["digest"]) != found["digest"]:
            raise Refusal("file_changed", f"{shown(args['script_path'])} changed after it was checked.")
    if "always" in args["hold"] or not found.keys().isdisjoint(args["hold"]):
        return {"findings": [], **found}
    if inline and not args.get("dry"):
        cell["aliases"] = aliases
    return None


def _folder(services: Services, path: str) -> str:
    try:
        with services.guard.resolve(path) as resolved:
            found = resolved.stat()
        if found and stat.S_ISDIR(found.st_mode):
            with AsUser():
                # As entering it would.
                os.stat(f"{resolved.path}/.")
    except OSError as error:
        raise refusal_for(error, shown(path)) from None
    if not found or not stat.S_ISDIR(found.st_mode):
        raise Refusal("not_a_directory", f"`cwd` is {shown(path)}, which is not a folder.")
    return resolved.path


def _outcome(services: Services, run: Run, result: Json, seconds: float) -> Json:
    notices = run.notices + services.recorder.take_notices()
    if run.memory_share > 0.8 and run.stop_reason != "memory":
        notices.append(
            f"Memory use passed 80% of the session's {services.config.memory_mb} MB limit. Free what is not needed."
        )
    if run.output.spill_was_cut:
        notices.append("The output was too long even for its file, which holds the beginning.")
    if run.stop_reason == "disk":
        result["disk"] = run.disk_when_stopped
    elif services.disk.used > services.disk.limit:
        notices.append(f"{services.disk.describe()} Delete files: code that writes more is stopped.")
    optional = {
        "stopped": run.stop_reason,
        "checkpoint": run.call and run.call.number,
        # Tells the host that a plain exit code may be the work of the kernel's memory killer.
        "crowded": run.memory_share > 0.4 or None,
        "images": run.images,
        "outputs": run.outputs,
        "output_path": run.output.path,
        "earlier": services.workers.background_output.take(),
        "earlier_exit": services.interpreter.take_unreported_exit(),
        "notices": notices,
    }
    result.update({key: value for key, value in optional.items() if value or value == 0})
    return {**result, "report": run.report, "ms": seconds * 1000, "peak_bytes": run.peak_bytes}


async def stop(services: Services, request: Request) -> Json:
    """Answers when the run's processes are gone, which may be before its checkpoint is made."""
    run = services.runs.active.get(request.args["run"])
    reason = request.args["reason"]
    if run and run.leader and reason == "interrupt":
        run.interrupt()
    elif run:
        stopped = run.stop("cancelled" if reason == "interrupt" else reason)
        await services.loop.first(stopped, services.loop.sleep(5))
        if not stopped.done:
            # Something forks faster than it can be listed. This reaches all of it in one step.
            processes.send_signal([-1], signal.SIGKILL)
            await stopped
    return {}
