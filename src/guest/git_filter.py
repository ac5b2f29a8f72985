"""Stands in for the host's git filters in an imported repository, where it is `.git/filter.py`.

`filter.json` beside it lists the files that arrived unchanged: the id of what git has stored, the SHA-256 of the real
content, and where the share has that. For Git LFS, new content is stored as git-lfs would. For any other filter, it
goes into git as it is. The protocol is that of "Long Running Filter Process" in gitattributes(5).
"""

from __future__ import annotations

import contextlib
import hashlib
import io
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from typing import IO

_PACKET_BYTES = 65516
_POINTER = re.compile(rb"version https://\S+/spec/v1\r?\n(?:.*\n)*?oid sha256:([0-9a-f]{64})\r?\n")
_FOLDER = os.path.dirname(os.path.abspath(sys.argv[0]))


class Filter:
    def __init__(self, is_lfs: bool) -> None:
        with open(f"{_FOLDER}/filter.json", "rb") as file:
            known = json.load(file)
        self._is_lfs, self._hosts_store = is_lfs, known["store"]
        self._stored = {digest: blob for blob, digest, _ in known["files"]}
        self._real = {blob: (digest, path) for blob, digest, path in known["files"]}
        self._objects: subprocess.Popen[bytes] | None = None

    def clean(self, content: IO[bytes], _: dict[str, str]) -> IO[bytes]:
        digest, size = _digest(content), content.tell()
        if digest in self._stored and (blob := self._blob(self._stored[digest])) is not None:
            return io.BytesIO(blob)
        if not self._is_lfs or not size or _pointed_to(content):
            return content
        self._keep(content, digest)
        return io.BytesIO(f"version https://git-lfs.github.com/spec/v1\noid sha256:{digest}\nsize {size}\n".encode())

    def smudge(self, content: IO[bytes], request: dict[str, str]) -> IO[bytes]:
        digest, imported = self._real.get(request.get("blob", ""), (None, None))
        digest = digest or (_pointed_to(content) if self._is_lfs else None)
        stores = [_in_store(store, digest) for store in (f"{_FOLDER}/lfs/objects", self._hosts_store) if digest]
        for path in filter(None, [*stores, imported]):
            with contextlib.suppress(OSError):
                file = open(path, "rb")  # noqa: SIM115
                if _digest(file) == digest:
                    return file
                file.close()
        if digest or not self._is_lfs:
            print(
                f"warning: {request['pathname']} is written as git stores it: its filter is on the host",
                file=sys.stderr,
            )
        return content

    def _keep(self, content: IO[bytes], digest: str) -> None:
        path = _in_store(f"{_FOLDER}/lfs/objects", digest)
        if not os.path.exists(path):
            os.makedirs(os.path.dirname(path), exist_ok=True)
            content.seek(0)
            with tempfile.NamedTemporaryFile(dir=f"{_FOLDER}/lfs", delete=False) as file:
                shutil.copyfileobj(content, file)
            os.rename(file.name, path)

    def _blob(self, name: str) -> bytes | None:
        pipe = subprocess.PIPE
        git = self._objects = self._objects or subprocess.Popen(["git", "cat-file", "--batch"], stdin=pipe, stdout=pipe)
        assert git.stdin and git.stdout
        git.stdin.write(f"{name}\n".encode())
        git.stdin.flush()
        size = git.stdout.readline().split()[-1]
        return git.stdout.read(int(size) + 1)[:-1] if size.isdigit() else None


def _in_store(store: str, digest: str) -> str:
    return f"{store}/{digest[:2]}/{digest[2:4]}/{digest}"


def _digest(content: IO[bytes]) -> str:
    content.seek(0)
    digest = hashlib.sha256()
    while chunk := content.read(1 << 20):
        digest.update(chunk)
    return digest.hexdigest()


def _pointed_to(content: IO[bytes]) -> str | None:
    content.seek(0)
    found = _POINTER.match(content.read(1024))
    return found[1].decode() if found else None


def _packets() -> Iterator[bytes]:
    """Up to the next empty one."""
    while length := int(sys.stdin.buffer.read(4) or b"0", 16):
        yield sys.stdin.buffer.read(length - 4)


def _send(packets: Iterator[bytes] | list[bytes]) -> None:
    for packet in packets:
        sys.stdout.buffer.write(b"%04x%b" % (len(packet) + 4, packet))
    sys.stdout.buffer.write(b"0000")
    sys.stdout.buffer.flush()


def _pieces(content: IO[bytes]) -> Iterator[bytes]:
    with content:
        content.seek(0)
        while piece := content.read(_PACKET_BYTES):
            yield piece


def main() -> None:
    stand_in = Filter(sys.argv[1] == "lfs")
    for greeting in [b"git-filter-server\n", b"version=2\n"], [b"capability=clean\n", b"capability=smudge\n"]:
        list(_packets())
        _send(greeting)
    while request := dict(os.fsdecode(line).removesuffix("\n").split("=", 1) for line in _packets()):
        with tempfile.SpooledTemporaryFile(32 << 20, dir=_FOLDER) as content:
            for packet in _packets():
                content.write(packet)
            result = (stand_in.clean if request["command"] == "clean" else stand_in.smudge)(content, request)
            _send([b"status=success\n"])
            _send(_pieces(result))
            _send([])


if __name__ == "__main__":
    main()
