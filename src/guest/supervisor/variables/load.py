"""Loading a snapshot: hands the worker its chunks, and notes what hangs, crashes or fills memory."""

from __future__ import annotations

import contextlib
import os
import signal

from ...shared import codec
from ...shared.layout import MAX_DESCRIPTORS, MB
from ...shared.typing_lite import Json
from ..core import processes
from ..core.config import Config
from ..core.errors import Refusal
from ..core.loop import Future, Loop
from ..core.text_files import read_text, write_text
from ..execution.run import Run
from ..execution.stalls import Stall
from ..execution.worker_connection import WorkerConnection
from ..record.store import Store
from . import manifests, memory

_NO_MEMORY = "could not be loaded: that ran out of memory"


class Load:
    """Lasts over the attempts, each of which leaves out what ended the one before."""

    def __init__(self, loop: Loop, config: Config, store: Store, manifest: Json, cells: int, marker: str) -> None:
        """The file `marker` names what was loading when memory was short, in case the whole sandbox ends of it."""
        self._loop, self._config, self._store, self._manifest, self._marker = loop, config, store, manifest, marker
        self._cells = cells
        self.differences: list[str] = []
        self._fatal: list[str] = []
        with contextlib.suppress(OSError, ValueError):
            self._fatal = codec.decode(read_text(marker).encode())
        self._failed = dict.fromkeys(self._fatal, _NO_MEMORY)
        self._checked: set[str] = set()
        self._stall = Stall(idle_secs=5, busy_secs=120)
        self._current: str | None = None
        self._why: str | None = None
        self.done: Future[Json] = loop.future()

    def begin(self, run: Run) -> Json:
        """Returns the worker's request."""
        self._current = self._why = None
        self._stall.progress()
        self._loop.spawn(self._watch(run, run.ended))
        self._loop.spawn(self._check_ahead(run.ended))
        return {"snapshot": self._manifest, "left_out": self._failed, "cells": self._cells}

    def on_message(self, connection: WorkerConnection, message: Json) -> None:
        if self.done.done:
            return
        self._stall.progress()
        if "loading" in message:
            self._current = str(message["loading"])
        elif "chunks" in message:
            self._send_chunks(connection, message["chunks"])
        elif isinstance(message.get("failed"), dict):
            self._failed = {name: str(why)[:200] for name, why in message["failed"].items()}
            self.differences = manifests.clauses(message.get("differences"))
            self.done.set(message)

    def blame(self) -> bool:
        """After an attempt that did not finish. Says whether another could."""
        if self._current is None or self._current in self._failed:
            return False
        self._failed[self._current] = self._why or "could not be loaded: that crashed"
        return len(self._failed) < 100

    def lost(self) -> list[Json]:
        kept = self._manifest["kept"]
        whys = (
            self._failed if self.done.done else {entry["name"]: "could not be loaded" for entry in kept} | self._failed
        )
        return [{"name": e["name"], "type": e["full_type"], "why": whys[e["name"]]} for e in kept if e["name"] in whys]

    def _send_chunks(self, connection: WorkerConnection, wanted: object) -> None:
        fds = []
        with contextlib.suppress(Refusal, OSError):
            for name in self._own(wanted):
                self._check(name)
                fds.append(self._store.open(name))
        connection.send({}, fds)
        for fd in fds:
            os.close(fd)

    def _own(self, names: object) -> list[str]:
        if not isinstance(names, list):
            return []
        return [name for name in names[:MAX_DESCRIPTORS] if isinstance(name, str) and name in self._manifest["chunks"]]

    def _check(self, name: str) -> None:
        if name not in self._checked:
            self._store.read(name)
            self._checked.add(name)

    async def _check_ahead(self, ended: Future[None]) -> None:
        """On another core, while the worker imports and reads."""
        for name in self._manifest["chunks"]:
            await self._loop.sleep(0)
            if self.done.done or ended.done:
                return
            with contextlib.suppress(Refusal, OSError):
                self._check(name)

    async def _watch(self, run: Run, ended: Future[None]) -> None:
        marked = None
        while not self.done.done and not ended.done:
            spare = memory.spare(self._config.memory_mb)
            if self._current and run.leader and (spare < 0 or self._stall.is_stuck({run.leader})):
                self._why = self._why or (_NO_MEMORY if spare < 0 else "could not be loaded: that did not end")
                processes.send_signal(run.own_processes(), signal.SIGKILL)
            elif spare < self._config.memory_mb * MB // 3 and self._current != marked and not run.dry:
                marked = self._current
                with contextlib.suppress(OSError):
                    write_text(self._marker, codec.encode([*self._fatal, marked]).decode())
            await self._loop.sleep(memory.LOOK_SECS)
