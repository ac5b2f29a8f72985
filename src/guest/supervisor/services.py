"""Builds the objects that own an open sandbox's state, and joins them. Every handler is given the result."""

from __future__ import annotations

from ..shared.layout import WORKSPACE
from .core.channel import Channel
from .core.children import Children
from .core.config import Config
from .core.loop import Loop
from .core.volume import CLAIM_PATHS, Ownership
from .execution.executor import Executor
from .execution.output import Capture
from .execution.run import Runs
from .execution.watchdog import Watchdog
from .execution.workers import Workers
from .files.disk import Disk
from .files.guard import PathGuard
from .files.own_files import OwnFiles
from .files.tool_writes import ToolWrites
from .history.recorder import Recorder
from .network.loopback import Loopback
from .variables.persistence import Persistence

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .execution.dry_run import DryRuns
    from .install.installs import Installs


class Services:
    """What most sessions never need is imported and built at first use."""

    def __init__(
        self,
        loop: Loop,
        channel: Channel,
        config: Config,
        children: Children,
        ownership: Ownership,
        workers: Workers,
        loopback: Loopback,
    ) -> None:
        self.loop, self.channel, self.config, self.loopback = loop, channel, config, loopback
        self.ownership, self.workers, self.children = ownership, workers, children
        self.interpreter = workers.interpreter
        self.guard = PathGuard(WORKSPACE, config.shares, system_access=config.system_access)
        self.disk = Disk(loop, config, WORKSPACE)
        self.own_files = OwnFiles(self.guard, config.disk_mb)
        self.tool_writes = ToolWrites(self.guard, enabled=config.approvals)
        self.recorder = Recorder(loop, config, self.disk)
        self.runs = Runs(workers)
        self.executor = Executor(config, children, workers, self.recorder)
        self.watchdog = Watchdog(loop, config, self.disk, self.own_files, self.recorder, self.runs)
        children.on_change = self.watchdog.wake
        self.variables = Persistence(loop, config, self.disk, self.recorder, self.runs)
        database = self.recorder.database
        database.unsynced.update(dict.fromkeys(CLAIM_PATHS))
        database.is_hurried, channel.before_exit = channel.is_busy, database.commit_if_behind
        self._dry_runs: DryRuns | None = None
        self._installs: Installs | None = None

    @property
    def dry_runs(self) -> DryRuns:
        if self._dry_runs is None:
            from .execution.dry_run import DryRuns

            self._dry_runs = DryRuns(self.loop, self.config, self.guard, self.workers, self.recorder)
        return self._dry_runs

    @property
    def installs(self) -> Installs:
        if self._installs is None:
            from .install.installer import Installer
            from .install.installs import Installs
            from .install.staging import Staging

            installer = Installer(self.config, self.children, self.workers)
            self._installs = Installs(self.loop, Staging(self.loop), installer)
        return self._installs

    def capture(self, request_id: int, *, spill: bool) -> Capture:
        return Capture(self.channel, self.config, self.guard, self.own_files, request_id, spill=spill)
