"""Many small chunks in one file, since under gVisor making a file costs more than filling it.

A pack is its chunks, then each one's digest and size, then their number. It is written whole, and never changed.
"""

from __future__ import annotations

import os
import struct

from ..core import pipes

_RECORD = struct.Struct(">32sI")
_COUNT = struct.Struct(">I")


class Packs:
    def __init__(self, path: str) -> None:
        self._path = path
        # By chunk: its pack, offset and size.
        self.places: dict[str, tuple[str, int, int]] = {}
        # By pack: the chunks that are still wanted, and the bytes that may go before it is written anew.
        self._members: dict[str, set[str]] = {}
        self._slack: dict[str, int] = {}
        for pack in os.listdir(path) if os.path.isdir(path) else ():
            self._load(pack)

    def _load(self, pack: str) -> None:
        with open(f"{self._path}/{pack}", "rb") as file:
            end = file.seek(0, os.SEEK_END) - _COUNT.size
            size = _COUNT.unpack(os.pread(file.fileno(), _COUNT.size, end))[0] * _RECORD.size if end > 0 else 0
            index = os.pread(file.fileno(), size, end - size) if size <= end and "." not in pack else b""
        self._note(pack, [(name.hex(), length) for name, length in _RECORD.iter_unpack(index)])

    def _note(self, pack: str, sizes: list[tuple[str, int]]) -> None:
        """After a crash while a pack was written anew, two can have a chunk. The first keeps it."""
        offset, members = 0, set()
        for name, size in sizes:
            if self.places.setdefault(name, (pack, offset, size))[0] == pack:
                members.add(name)
            offset += size
        self._members[pack], self._slack[pack] = members, offset // 2
        if not members:
            self._drop(pack)

    def add(self, chunks: dict[str, bytes]) -> None:
        self._note(self._write(chunks), [(name, len(chunk)) for name, chunk in chunks.items()])

    def _write(self, chunks: dict[str, bytes]) -> str:
        pack = os.urandom(8).hex()
        index = [_RECORD.pack(bytes.fromhex(name), len(chunk)) for name, chunk in chunks.items()]
        os.makedirs(self._path, 0o700, exist_ok=True)
        fd = os.open(f"{self._path}/.new", os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
        try:
            pipes.write_file(fd, b"".join([*chunks.values(), *index, _COUNT.pack(len(chunks))]))
        finally:
            os.close(fd)
        os.rename(f"{self._path}/.new", f"{self._path}/{pack}")
        return pack

    def read(self, name: str) -> bytes:
        pack, offset, size = self.places[name]
        with open(f"{self._path}/{pack}", "rb", buffering=0) as file:
            return os.pread(file.fileno(), size, offset)

    def remove(self, name: str) -> None:
        pack, _, size = self.places.pop(name)
        self._members[pack].remove(name)
        self._slack[pack] -= size
        if not self._members[pack]:
            self._drop(pack)
        elif self._slack[pack] < 0:
            self._rewrite(pack)

    def _rewrite(self, pack: str) -> None:
        try:
            with open(f"{self._path}/{pack}", "rb") as file:
                whole = file.read()
            places = {name: self.places[name] for name in self._members[pack]}
            chunks = {name: whole[offset : offset + size] for name, (_, offset, size) in places.items()}
            fresh = self._write(chunks)
        except OSError:
            # On a full disk it waits until all of it can go.
            self._slack[pack] = 1 << 62
            return
        for name in chunks:
            del self.places[name]
        self._note(fresh, [(name, len(chunk)) for name, chunk in chunks.items()])
        self._drop(pack)

    def _drop(self, pack: str) -> None:
        del self._members[pack], self._slack[pack]
        os.unlink(f"{self._path}/{pack}")
