"""The little of DNS that a stub resolver needs (RFC 1035)."""

from __future__ import annotations

A, AAAA = 1, 28
_HEADER = 12
_NAME_BYTES = frozenset(b"abcdefghijklmnopqrstuvwxyz0123456789-_.")


def is_name(name: bytes) -> bool:
    return 0 < len(name) <= 253 and _NAME_BYTES.issuperset(name) and all(name.split(b"."))


class Query:
    """Raises ValueError for anything but one plain question."""

    def __init__(self, packet: bytes) -> None:
        if len(packet) <= _HEADER or packet[2] & 0xF8 or packet[4:6] != b"\0\1":
            raise ValueError("not a query")
        labels, at = [], _HEADER
        while at < len(packet) and 0 < packet[at] < 64:
            labels.append(packet[at + 1 : at + 1 + packet[at]])
            at += 1 + packet[at]
        if at + 5 > len(packet) or packet[at]:
            raise ValueError("cut short")
        name = b".".join(labels).lower()
        # Empty if no host can have it.
        self.name = name.decode() if is_name(name) else ""
        self.type = int.from_bytes(packet[at + 1 : at + 3], "big")
        self._id, self._question = packet[:2], packet[_HEADER : at + 5]

    def answer(self, address: str | None) -> bytes:
        """With no address, there is no such name. An answer may not be cached."""
        record = b""
        if address and self.type == A:
            record = b"\xc0\x0c\0\1\0\1\0\0\0\0\0\4" + bytes(map(int, address.split(".")))
        flags = b"\x85\x80" if address else b"\x85\x83"
        return self._id + flags + bytes([0, 1, 0, bool(record), 0, 0, 0, 0]) + self._question + record
