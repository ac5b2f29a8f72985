"""One piece of running user code, and how it is stopped."""

from __future__ import annotations

import time

from ...shared.cpython import signal
from ...shared.typing_lite import Json
from ..core import loop, processes
from ..core.errors import Refusal
from . import workers as interpreters
from .output import VALUE, Sink

GRACE_SECS = 2.0
_MAX_IMAGES = 8
# Listing the processes takes as long as a small cell, so a burst of those shares a listing.
_LISTING_SECS = 0.05
_MAX_IMAGE_CHARACTERS = 850_000

active: dict[int, Run] = {}
_listed: tuple[float, set[int]] = (0.0, set())


def require_no_dry_run() -> None:
    if active and any(run.dry for run in active.values()):
        raise Refusal("session_busy", "A dry run is going on in this session, and nothing else runs beside one.")


def forget_processes() -> None:
    """Call after a run that was long enough to start one."""
    global _listed
    _listed = (0.0, set())


class Run:
    def __init__(self, sink: Sink, *, dry: bool = False) -> None:
        self.sink = sink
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
        self.images: list[Json] = []
        self.notices: list[str] = []
        self.peak_bytes = 0
        # The most of the session's memory that was seen in use.
        self.memory_share = 0.0
        # Set when the code has ended, well or not. Stopping is over only when `stopped` is set too.
        self.ended: loop.Future[None] = loop.Future()
        self.stopped: loop.Future[None] | None = None
        self._elders: set[int] = set()
        self._image_room = _MAX_IMAGE_CHARACTERS

    def mark_start(self) -> None:
        """Processes that exist by now are not this run's."""
        global _listed
        if time.monotonic() - _listed[0] > _LISTING_SECS:
            _listed = (time.monotonic(), processes.pids())
        self._elders = _listed[1]
        self.began = time.monotonic()

    def hear(self, message: Json) -> None:
        """A message from the worker: a piece of a long value, a picture, or the end."""
        if isinstance(message.get("value"), str):
            self.sink.add(VALUE, message["value"].encode(errors="replace"))
        elif "image" in message:
            self._add_image(message["image"])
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
        others = {run.leader for run in active.values() if run is not self} | interpreters.idle_pids()
        others = (others | interpreters.helping | self._elders) - {self.leader}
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

    def stop(self, reason: str, grace: float = GRACE_SECS) -> loop.Future[None]:
        """Interrupts first and kills second. The first reason stands."""
        if self.stopped is None:
            if not self.ended.done:
                self.stop_reason = reason
            self.stopped = loop.spawn(self._stop(grace))
        return self.stopped

    async def _stop(self, grace: float) -> None:
        if self.ended.done or self.leader is None:
            return
        if grace:
            self.interrupt()
            await loop.first(self.ended, loop.sleep(grace))
        # An interpreter that heeded the interrupt keeps its variables. Nothing that the run started stays.
        spared: set[int | None] = {self.leader} & interpreters.idle_pids() if self.ended.done else set()
        while doomed := {pid for pid in self.own_processes() if pid not in spared}:
            processes.send_signal(doomed, signal.SIGKILL)
            await loop.sleep(0.005)
