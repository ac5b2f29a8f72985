"""A whole volume as one stream, for backups."""

from __future__ import annotations

import signal

from ...shared.layout import PACKAGES, VOLUME, WORKSPACE
from ...shared.typing_lite import Json
from ..core import processes
from ..core.channel import Channel, Request
from ..core.durable import sync
from ..core.errors import Refusal
from ..core.loop import Loop
from ..core.stream import Reader, Stream
from ..core.volume import Ownership
from ..files import transfer

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..services import Services

_ROOTS = {"workspace": WORKSPACE, "packages": PACKAGES}
_ROOTS |= {name: f"{VOLUME}/{name}" for name in ("history", "variables", "unreviewed")}


async def send_running(services: Services, request: Request) -> Json:
    """Code is paused meanwhile, so the files are as a power cut would leave them, and the history is in step."""
    persistence, recorder = services.variables, services.recorder
    with services.channel.stream(request.args["stream"]) as stream:
        await recorder.loaded
        await persistence.save_now()
        async with persistence.lock, recorder.lock:
            paused: list[int] = []
            try:
                for _ in range(100):
                    running = [pid for pid in processes.pids() if processes.state_of(pid) not in b"TZ"]
                    if not running:
                        break
                    processes.send_signal(running, signal.SIGSTOP)
                    paused += running
                    await services.loop.sleep(0.005)
                await recorder.catch_up()
                recorder.database.fold_log()
                recorder.database.is_frozen = True
                await _send(services.loop, stream)
            finally:
                recorder.database.is_frozen = False
                processes.send_signal(paused, signal.SIGCONT)
    return {}


async def send_stopped(loop: Loop, channel: Channel, request: Request) -> Json:
    with channel.stream(request.args["stream"]) as stream:
        await _send(loop, stream)
    return {}


async def _send(loop: Loop, stream: Stream) -> None:
    await transfer.send(loop, stream, _ROOTS)
    await stream.write(transfer.framed({"end": True}))
    stream.end()


async def receive(loop: Loop, channel: Channel, ownership: Ownership, request: Request) -> Json:
    """Until the host sends the real claim, the volume has one by which a sweep removes it."""
    with channel.stream(request.args["stream"]) as stream:
        reader = Reader(stream)
        receiver = transfer.Receiver(reader, _ROOTS)
        if ownership.is_taken():
            raise Refusal("already_exists", "The volume is not a new one.")
        ownership.take(request.args["claim"])
        while "end" not in (record := await reader.record()):
            await receiver.take(record)
            await loop.yield_if_due()
        # The session that it replaces is deleted next.
        await receiver.finish(loop, durably=True)
        for root in _ROOTS.values():
            sync(root)
        stream.end()
    return {}
