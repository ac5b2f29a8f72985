"""What answers on the sandbox's loopback."""

from __future__ import annotations

from ...shared.cpython import socket
from ...shared.layout import DNS_PORT, MIRROR_PORT, PROXY_PORT
from ..core.channel import Channel
from ..core.loop import Loop
from .relay import Relay

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .routes import Routes


class Loopback:
    """The ports are taken before any user code runs, so that it cannot pose as a service."""

    def __init__(self, loop: Loop, channel: Channel) -> None:
        self.relay = Relay(loop, channel)
        self.relay.listen("proxy", PROXY_PORT)
        self.relay.listen("mirror", MIRROR_PORT)
        self._routes: Routes | None = None
        self._resolver = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self._resolver.bind(("127.0.0.1", DNS_PORT))
        self._resolver.setblocking(False)
        loop.on_readable(self._resolver.fileno(), self._resolve)

    @property
    def routes(self) -> Routes:
        if self._routes is None:
            from .routes import Routes

            self._routes = Routes(self.relay)
        return self._routes

    def _resolve(self) -> None:
        try:
            packet, sender = self._resolver.recvfrom(1024)
            if answer := self.routes.hear(packet):
                self._resolver.sendto(answer, sender)
        except OSError:
            pass
