"""Looking at the session's interpreter, and starting it afresh."""

from __future__ import annotations

import signal

from ...shared.layout import WORKSPACE
from ...shared.typing_lite import Json
from ..core import processes
from ..core.channel import Call
from ..execution import output_sink as outlet
from ..execution import workers as interpreters
from ..files.disk import disk
from ..history import recorder as workspace


async def variables(_: Call) -> Json:
    """`variables` is absent while the interpreter is busy."""
    if not interpreters.live.used or not interpreters.live.alive:
        return {"variables": [], "count": 0, "cwd": WORKSPACE}
    if interpreters.busy.held:
        return {}
    async with interpreters.busy:
        return await interpreters.live.ask({"do": "variables"}, 5)


async def reset(_: Call) -> Json:
    """The host has cancelled the session's jobs before."""
    processes.send_signal([-1], signal.SIGKILL)
    await interpreters.live.process.exit
    interpreters.discard_spare()
    interpreters.restart()
    outlet.earlier.take()
    return {}


async def usage(_: Call) -> Json:
    await workspace.loaded
    return {
        "memory_bytes": processes.memory()[0],
        "disk_bytes": await disk.measure(),
        "history_bytes": workspace.journal.bytes,
        "host_free_bytes": disk.host_free,
        "processes": len(processes.pids()),
    }
