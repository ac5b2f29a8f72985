"""Looking at the session's interpreter, and starting it afresh."""

from __future__ import annotations

import signal

from ...shared.layout import WORKSPACE
from ...shared.typing_lite import Json
from ..core import processes
from ..core.channel import Request
from ..execution.interpreter import LIVE
from ..services import Services


async def variables(services: Services, _: Request) -> Json:
    """`variables` is absent while the interpreter is busy."""
    if services.variables.awaits_loading and not services.interpreter.in_cell:
        await services.variables.settled()
        if manifest := services.variables.manifest():
            kept = [entry for entry in manifest["kept"] if not entry["name"].startswith("__")]
            listed = [{"name": e["name"][:100], "type": e["type"], "summary": e["summary"]} for e in kept[:200]]
            return {"variables": listed, "count": len(kept), "cwd": manifest["setting"]["cwd"]}
    if services.interpreter.state != LIVE:
        return {"variables": [], "count": 0, "cwd": WORKSPACE}
    return await services.interpreter.ask({"do": "variables"}, 5)


async def reset(services: Services, request: Request) -> Json:
    """The host has cancelled the session's jobs before."""
    await services.recorder.loaded
    await (
        services.variables.save_at_the_end()
        if request.args.get("keep_variables")
        else services.variables.drop_all(request.args["label"])
    )
    processes.send_signal([-1], signal.SIGKILL)
    await services.interpreter.worker.process.exit
    services.workers.discard_spare()
    services.interpreter.restart()
    services.workers.background_output.take()
    return {}


async def usage(services: Services, _: Request) -> Json:
    await services.recorder.loaded
    return {
        "memory_bytes": processes.memory(services.config.memory_mb)[0],
        "disk_bytes": await services.disk.measure(),
        "history_bytes": services.recorder.journal.measure() + services.variables.earlier_bytes(),
        "host_free_bytes": services.disk.host_free,
        "processes": len(processes.pids() - services.workers.helping),
    }
