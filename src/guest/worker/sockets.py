"""Tells the supervisor which host and port code wants, so that a refusal can name the entry that would allow it."""

from __future__ import annotations

import errno
import functools

from ..shared.cpython import socket as bare
from ..shared.layout import ANNOUNCEMENT, DNS_PORT, REACHED
from ..shared.typing_lite import Any

_NO_WAY = (errno.ENETUNREACH, errno.EHOSTUNREACH, errno.ECONNREFUSED, errno.EADDRNOTAVAIL)
_OWN_HOSTS = ("127.0.0.1", "::1", "localhost", "sandbox", "0.0.0.0", "")


def announce_connections(module: Any) -> None:
    look_up, connect = module.getaddrinfo, module.socket.connect
    # Ports of loopback. Code that polls for a server of its own is refused at first, and again once it has ended it.
    refused: set[object] = set()
    reached: set[object] = set()

    def note_reached(port: object) -> None:
        reached.add(port)
        if port in refused:
            refused.discard(port)
            _announce(REACHED, port)

    @functools.wraps(look_up)
    def getaddrinfo(host: Any, port: Any, *rest: Any, **named: Any) -> Any:
        if _is_name(host):
            _announce(host, port)
        return look_up(host, port, *rest, **named)

    @functools.wraps(connect)
    def announced(self: Any, address: Any, /) -> None:
        host, port = address[:2] if isinstance(address, tuple) and len(address) > 1 else (None, None)
        if _is_name(host):
            _announce(host, port)
        is_own = host in _OWN_HOSTS
        try:
            connect(self, address)
        except OSError as error:
            if is_own and error.errno == errno.EINPROGRESS:
                note_reached(port)
            elif error.errno in _NO_WAY and not _is_name(host) and self.type == bare.SOCK_STREAM:
                if is_own and port not in reached:
                    refused.add(port)
                if not is_own or port not in reached:
                    _announce("localhost" if host in ("", "0.0.0.0", "sandbox") else host, port)
            raise
        if is_own:
            note_reached(port)

    module.getaddrinfo, module.socket.connect = getaddrinfo, announced


def _is_name(host: object) -> bool:
    return isinstance(host, str) and host not in ("localhost", "sandbox") and ":" not in host and host[-1:].isalpha()


def _announce(host: object, port: object) -> None:
    try:
        sender = bare.socket(bare.AF_INET, bare.SOCK_DGRAM)
        try:
            text = f"{host} {port.decode() if isinstance(port, bytes) else port}"
            sender.sendto(ANNOUNCEMENT + text.encode()[:300], ("127.0.0.1", DNS_PORT))
        finally:
            sender.close()
    except (OSError, ValueError):
        pass
