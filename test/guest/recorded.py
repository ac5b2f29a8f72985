"""A session's record on a real folder, with no sandbox around it."""

import os

from guest.supervisor.core.config import Config
from guest.supervisor.core.hashing import digest
from guest.supervisor.core.loop import Loop
from guest.supervisor.files.disk import Disk
from guest.supervisor.files.entry import FILE, chunks
from guest.supervisor.history.recorder import Recorder
from guest.supervisor.record.store import Store
from guest.supervisor.variables.snapshots import Snapshots
from guest.supervisor.variables.states import States
from support import closers, finish

SETTINGS = {"history_mb": 100, "history_file_mb": 2, "disk_mb": 100, "host_floor_mb": 0, "keep_variables": True}


def config_with(**settings):
    return Config({**SETTINGS, "masks": [], "known_imports": [], "helpers": [], **settings})


class StillLoop(Loop):
    """Nothing happens behind the test's back: it commits when the test says so."""

    def later(self, seconds, callback):
        pass

    def sleep(self, seconds):
        woken = self.future()
        super().later(0, lambda: woken.set(None))
        return woken


class Recorded:
    """A new one on the same folder is a restart."""

    def __init__(self, volume, **settings):
        self.workspace, self.loop, config = volume / "workspace", StillLoop(), config_with(**settings)
        self.workspace.mkdir(exist_ok=True)
        disk = Disk(self.loop, config, str(self.workspace))
        self.recorder = Recorder(self.loop, config, disk, str(volume), str(self.workspace))
        self.journal, self.database, self.calls = self.recorder.journal, self.recorder.database, self.recorder.calls
        closers.append(self.database.disconnect)
        self.states = States(self.database)
        store = Store(self.loop, self.database, f"{volume}/variables/chunks", disk.account_for)
        self.snapshots = Snapshots(store, self.states)
        self.wait(self.recorder.load(None))
        self.wait(self.recorder.stored())

    def wait(self, coroutine):
        return finish(self.loop, coroutine)

    def run(self, files):
        """An execution that gives paths new content, or with None deletes them. Returns its checkpoint."""
        label = f"execute_python: code\0call-{os.urandom(4).hex()}"
        call = self.calls.begin(label, "inline", f"write({sorted(files)})")
        self.states.note_change(call.number)
        for name, content in files.items():
            (self.workspace / name).unlink(missing_ok=True)
            if content is not None:
                (self.workspace / name).write_bytes(content)
        self.wait(self.recorder.settle(label))
        self.calls.end(call, "ok")
        return call.number

    def save(self, values):
        for value in values:
            self.snapshots.store.put(digest(value), value)
        snapshot = self.snapshots.add({"chunks": {digest(value): len(value) for value in values}})
        self.states.add(self.calls.last_number, snapshot, None)

    def saved(self, state):
        names = self.snapshots.manifest(state["snapshot"])["chunks"] if state["snapshot"] else ()
        return {self.snapshots.store.read(name) for name in names}

    def files(self):
        return {path.name: path.read_bytes() for path in self.workspace.iterdir() if path.is_file()}

    def files_before(self, checkpoint):
        """As undo finds them: the present, with the steps from that checkpoint on read backwards."""
        state = dict(self.journal.state)
        for step in reversed(self.journal.steps("since >= ?", checkpoint)):
            state.update({path: before for path, (before, _) in step.changes.items()})
        return {
            path: b"".join(self.journal.store.read(name) for name, _ in chunks(entry))
            for path, entry in state.items()
            if entry and entry.kind == FILE
        }

    def checkpoints(self):
        return range(self.journal.floor, self.calls.last_number + 1)

    def stop(self):
        self.database.fold_log()
        self.database.disconnect()
