"""Tells the supervisor which host and port code wants, so that a refusal can name the entry that would allow it."""

from __future__ import annotations

import errno
import functools

from ..shared.cpython import socket as bare
from ..shared.layout import ANNOUNCEMENT, DNS_PORT
from ..shared.typing_lite import Any

_NO_WAY = (errno.ENETUNREACH, errno.EHOSTUNREACH, errno.ECONNREFUSED, errno.EADDRNOTAVAIL)


def announce_connections(module: Any) -> None:
    look_up, connect = module.getaddrinfo, module.socket.connect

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
        try:
            connect(self, address)
        except OSError as error:
            if error.errno in _NO_WAY and not _is_name(host) and self.type == bare.SOCK_STREAM:
                _announce(host, port)
            raise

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
