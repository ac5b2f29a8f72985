"""Gives each allowed host an address on loopback, at which its ports lead to the host's gateway.

This is only so that clients need no proxy setting. The gateway checks every connection again.
"""

from __future__ import annotations

import struct
import time

from ...shared.cpython import socket
from ...shared.layout import ANNOUNCEMENT, REACHED
from ...shared.typing_lite import Json
from . import dns
from .relay import Relay

# Each port of a name holds a descriptor. The name that was looked up longest ago gives way.
_MAX_NAMES = 100
_OWN_NAMES = ("localhost", "sandbox", "")
_REPORTED_SECS = 2


class Routes:
    def __init__(self, relay: Relay) -> None:
        self._relay = relay
        # Each has `host`, `wildcard` and `ports`: src/policy/host-rules.ts.
        self._rules: list[Json] = []
        # The address of each name that was looked up, and the descriptor that listens for each port of a host.
        self._named: dict[str, str] = {}
        self._listening: dict[str, dict[int, int]] = {}
        self._count = 0
        self._reported = ("", 0.0)

    def allow(self, rules: list[Json]) -> None:
        """In place of the earlier rules. Addresses are listened on at once. A name waits for its first lookup."""
        self._rules = rules
        for host in list(self._listening):
            self._stop_listening(host, self._ports_of(host))
        for name, address in self._named.items():
            self._listen(name, address)
        for host in dict.fromkeys(rule["host"] for rule in rules if not rule["wildcard"]):
            if host == "localhost":
                self._listen(host, "127.0.0.1")
            elif _is_address(host):
                if not _is_loopback(host):
                    _add_to_loopback(host)
                self._listen(host, host)

    def hear(self, packet: bytes) -> bytes | None:
        """A datagram from user code, and its answer if it has one."""
        try:
            if packet.startswith(ANNOUNCEMENT):
                host, _, port = packet[len(ANNOUNCEMENT) :].decode("ascii").lower().rpartition(" ")
                if host != REACHED:
                    self._check(host.removesuffix("."), int(port))
                elif 0 < int(port) < 65536:
                    self._relay.report_own(int(port))
                return None
            query = dns.Query(packet)
        except ValueError:
            return None
        address = self._address_of(query.name)
        just_reported = self._reported[0] == query.name and time.monotonic() < self._reported[1]
        if not address and query.type in (dns.A, dns.AAAA) and query.name not in _OWN_NAMES and not just_reported:
            self._refuse(query.name, query.name)
        return query.answer(address)

    def _check(self, host: str, port: int) -> None:
        """A lookup does not tell the port. So Python's `socket` does, in worker/sockets.py."""
        host = next((name for name, address in self._named.items() if address == host), host)
        known = dns.is_name(host.encode()) or _is_address(host)
        if known and 0 < port < 65536 and port not in self._ports_of(host):
            self._refuse(host, _target(host, port))

    def _refuse(self, host: str, target: str) -> None:
        self._reported = (host, time.monotonic() + _REPORTED_SECS)
        self._relay.report_refusal(target)

    def _ports_of(self, host: str) -> set[int]:
        rules = (r for r in self._rules if (host.endswith(f".{r['host']}") if r["wildcard"] else host == r["host"]))
        return {port for rule in rules for port in rule["ports"]}

    def _address_of(self, name: str) -> str | None:
        if not self._ports_of(name):
            return None
        if name not in self._named:
            if len(self._named) >= _MAX_NAMES:
                oldest = next(iter(self._named))
                del self._named[oldest]
                self._stop_listening(oldest, set())
            self._count += 1
            self._named[name] = f"127.77.{self._count // 250 % 250}.{self._count % 250 + 1}"
            self._listen(name, self._named[name])
        self._named[name] = self._named.pop(name)
        return self._named[name]

    def _listen(self, host: str, address: str) -> None:
        listening = self._listening.setdefault(host, {})
        for port in self._ports_of(host) - listening.keys():
            try:
                listening[port] = self._relay.listen(f"tcp {_target(host, port)}", port, address)
            except OSError:
                # Code has the port for a server of its own. The proxy still leads to the host.
                continue

    def _stop_listening(self, host: str, kept: set[int]) -> None:
        listening = self._listening.pop(host, {})
        for port in listening.keys() - kept:
            self._relay.stop_listening(listening.pop(port))
        if listening:
            self._listening[host] = listening


def _target(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _family(address: str) -> int:
    return socket.AF_INET6 if ":" in address else socket.AF_INET


def _is_address(host: str) -> bool:
    try:
        return bool(socket.inet_pton(_family(host), host))
    except (OSError, ValueError):
        return False


def _is_loopback(address: str) -> bool:
    return address.startswith("127.") or address == "::1"


def _add_to_loopback(address: str) -> None:
    """`ip address add`, for which such a sandbox's supervisor has CAP_NET_ADMIN."""
    new_address, request_to_create, local, family = 20, 0x401, 2, _family(address)
    packed = socket.inet_pton(family, address)
    body = struct.pack("BBBBI", family, 8 * len(packed), 0, 0, socket.if_nameindex()[0][0])
    body += struct.pack("HH", 4 + len(packed), local) + packed
    link = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW)
    try:
        link.sendto(struct.pack("IHHII", 16 + len(body), new_address, request_to_create, 1, 0) + body, (0, 0))
    finally:
        link.close()
