"""What lasts from one step of an install to the next. The host runs one install at a time in a session."""

from __future__ import annotations

from ..core.loop import Future, Loop
from .installer import Installer
from .staging import Staging


class Installs:
    def __init__(self, loop: Loop, staging: Staging, installer: Installer) -> None:
        self._loop, self.staging, self.installer = loop, staging, installer
        # The real path of each project that was copied for its build, by the copy's.
        self.copies: dict[str, str] = {}
        # Work on the staging environment between installs, which the next one waits for.
        self.upkeep: Future[None] | None = None

    def prepare_ahead(self) -> Future[None]:
        """For a sandbox that waits in the pool."""

        async def prepare() -> None:
            await self.staging.create_ahead()
            await self.installer.warm_up()

        self.upkeep = self._loop.spawn(prepare())
        return self.upkeep

    def clear_soon(self) -> None:
        async def clear(earlier: Future[None] | None) -> None:
            await self._loop.sleep(0)
            # Of two at once, the second could end first, and the other would go on to delete the next install's files.
            if earlier:
                await self._loop.first(earlier)
            await self.staging.clear()

        self.upkeep = self._loop.spawn(clear(self.upkeep))
