"""One piece of running user code, and how it is stopped."""

from __future__ import annotations

import time

from ...shared.cpython import signal
from ...shared.typing_lite import Json
from ..core import processes
from ..core.errors import Refusal
from ..core.loop import Future, Loop
from ..record.calls import Call
from .output import VALUE, Output
from .workers import Workers

GRACE_SECS = 2.0
_MAX_IMAGES = 8
# Listing the processes takes as long as a small cell, so a burst of those shares a listing.
_LISTING_SECS = 0.05
_MAX_IMAGE_CHARACTERS = 850_000


class Runs:
    """Those that are going on."""

    def __init__(self, workers: Workers) -> None:
        self.workers = workers
        # By the id of the request.
        self.active: dict[int, Run] = {}
        self._listed: tuple[float, set[int]] = (0.0, set())

    def require_no_dry_run(self) -> None:
        if self.active and any(run.dry for run in self.active.values()):
            raise Refusal(
                "session_busy", "A dry run is in progress in this session, and nothing else can run during it."
            )

    def recent_pids(self) -> set[int]:
        if time.monotonic() - self._listed[0] > _LISTING_SECS:
            self._listed = (time.monotonic(), processes.pids())
        return self._listed[1]

    def forget_pids(self) -> None:
        """Call after a run that was long enough to start a process."""
        self._listed = (0.0, set())


class Run:
    def __init__(self, loop: Loop, runs: Runs, output: Output, *, dry: bool = False) -> None:
        self._loop, self._runs, self.output = loop, runs, output
        self.dry = dry
        self.began = time.monotonic()
        # The process that leads the run's session, once there is one.
        self.leader: int | None = None
        self.stop_reason: str | None = None
        # Stopping frees the deleted files that the code held, so the cause is noted first.
        self.disk_when_stopped = ""
        # For a dry run: whether anything else may have been writing when it began.
        self.beside_others = False
        self.report: Json = {}
        self.exit: object = None
        # Its row in the record, once it has begun for real.
        self.call: Call | None = None
        self.images: list[Json] = []
        self.outputs: list[Json] = []
        self.notices: list[str] = []
        self.peak_bytes = 0
        # The most of the session's memory that was seen in use.
        self.memory_share = 0.0
        # Set when the code has ended, well or not. Stopping is over only when `stopped` is set too.
        self.ended: Future[None] = self._loop.future()
        self.stopped: Future[None] | None = None
        self._preexisting: set[int] = set()
        self._image_room = _MAX_IMAGE_CHARACTERS

    @property
    def status(self) -> str:
        """As the host will word it, except for a kill that only the engine can put down to memory."""
        if self.stop_reason:
            return {"memory": "out_of_memory", "disk": "failed"}.get(self.stop_reason, self.stop_reason)
        return "failed" if self.exit is None else "raised" if self.exit else "ok"

    def begin_again(self) -> None:
        """After an attempt that ran none of its code."""
        self.ended, self.leader = self._loop.future(), None

    def mark_start(self) -> None:
        """Processes that exist by now are not this run's."""
        self._preexisting = self._runs.recent_pids()
        self.began = time.monotonic()

    def on_message(self, message: Json) -> None:
        """A message from the worker: a piece of a long value, a picture, a file, or the end."""
        if isinstance(message.get("value"), str):
            self.output.add(VALUE, message["value"].encode(errors="replace"))
        elif "image" in message:
            self._add_image(message["image"])
        elif isinstance(output := message.get("output"), dict) and len(self.outputs) < 100:
            words = {key: str(output.get(key, ""))[:100] for key in ("path", "mime_type")}
            self.outputs.append({**words, "online": bool(output.get("online"))})
        elif isinstance(message.get("done"), dict):
            self.report = message["done"]

    def _add_image(self, image: object) -> None:
        if not isinstance(image, dict) or len(self.images) >= 100:
            return
        data = str(image.get("data", ""))
        self._image_room -= len(data)
        shown = data and self._image_room >= 0 and len(self.images) < _MAX_IMAGES
        self.images.append({"path": str(image.get("path", ""))[:300], "data": data if shown else ""})

    def own_processes(self) -> set[int]:
        """The run's descendants. A new orphan counts too, unless its session shows whose it is."""
        lineage = processes.lineage()
        others = {run.leader for run in self._runs.active.values() if run is not self} | self._runs.workers.idle_pids()
        others = (others | self._runs.workers.helping | self._preexisting) - {self.leader}
        foreign_sessions = {lineage[pid][1] for pid in others if pid in lineage} - {self.leader}

        def is_own(pid: int) -> bool:
            session = lineage[pid][1]
            for _ in lineage:
                if pid in others:
                    return False
                if pid == self.leader or pid not in lineage:
                    break
                pid = lineage[pid][0]
            return pid == self.leader or session not in foreign_sessions

        return set(filter(is_own, lineage))

    def interrupt(self) -> None:
        if self.leader:
            own = self.own_processes()
            processes.send_signal(own, signal.SIGCONT)
            processes.send_signal(own, signal.SIGINT)

    def stop(self, reason: str, grace: float = GRACE_SECS) -> Future[None]:
        """Interrupts first and kills second. The first reason is kept."""
        if self.stopped is None:
            if not self.ended.done:
                self.stop_reason = reason
            self.stopped = self._loop.spawn(self._stop(grace))
        return self.stopped

    async def _stop(self, grace: float) -> None:
        if self.ended.done or self.leader is None:
            return
        if grace:
            self.interrupt()
            await self._loop.first(self.ended, self._loop.sleep(grace))
        # A worker that heeded the interrupt keeps its variables. Nothing that the run started stays.
        spared: set[int | None] = {self.leader} & self._runs.workers.idle_pids() if self.ended.done else set()
        while doomed := {pid for pid in self.own_processes() if pid not in spared}:
            processes.send_signal(doomed, signal.SIGKILL)
            await self._loop.sleep(0.005)
