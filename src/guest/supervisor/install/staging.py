"""A scratch environment in which the installer works, so that the session's own is untouched until it has succeeded.

It holds a stand-in for each package that the session already sees: the metadata, and no files. The installer takes
those as installed, so it adds only what is missing, and what it replaces shows as a stand-in that has gone.
"""

from __future__ import annotations

import os
import stat

from ...shared.layout import ENVIRONMENT, INSTALLER_GROUP, PACKAGES, SITE, USER
from ...shared.typing_lite import Callable
from ..core.loop import Loop
from ..core.text_files import read_text, write_text
from ..core.users import AsUser
from ..files import tree
from ..packages import distributions, environment
from ..packages.distributions import Distribution

_GATE = f"{PACKAGES}/.staging"
ROOT = f"{_GATE}/work"
ENV = f"{ROOT}/env"
_SITE_DEPTH = SITE.count("/") + 1
_WHEEL = "Wheel-Version: 1.0\nGenerator: pymcp\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def as_installer() -> AsUser:
    return AsUser(INSTALLER_GROUP)


class Staging:
    def __init__(self, loop: Loop) -> None:
        self._loop = loop
        # What the environment stands in for, while no installer has changed it.
        self._ready_for: dict[str, Distribution] | None = None

    async def clear(self) -> None:
        self._ready_for = None
        await tree.remove_path(self._loop, _GATE)

    async def create_ahead(self) -> None:
        await self.create(distributions.of_image())
        self._ready_for = distributions.of_image()

    async def create(self, present: dict[str, Distribution]) -> None:
        ready, self._ready_for = self._ready_for == present, None
        if ready:
            return
        await self.clear()
        os.mkdir(_GATE, 0o750)
        os.chown(_GATE, 0, INSTALLER_GROUP)
        os.mkdir(ROOT)
        os.chown(ROOT, USER, INSTALLER_GROUP)
        with as_installer():
            os.mkdir(f"{ROOT}/tmp")
            environment.create(ENV, with_image=False)
            for each in present.values():
                _stand_in(each)


def _stand_in(real: Distribution) -> None:
    name = f"{real.name.replace('-', '_')}-{real.version}.dist-info"
    if "/" in name:
        return
    files = {
        "METADATA": "\n".join([*real.headers, ""]),
        "WHEEL": _WHEEL,
        "direct_url.json": real.read("direct_url.json"),
    }
    files = {file: text for file, text in files.items() if text}
    files["RECORD"] = "".join(f"{name}/{file},,\n" for file in (*files, "RECORD"))
    os.mkdir(f"{ENV}/{SITE}/{name}")
    for file, text in files.items():
        write_text(f"{ENV}/{SITE}/{name}/{file}", text)


def distributions_staged() -> dict[str, Distribution]:
    """What the installer has put there. It signs each with a file that no stand-in has."""
    with as_installer():
        return distributions.found_in(f"{ENV}/{SITE}", lambda folder: os.path.exists(f"{folder}/INSTALLER"))


async def copy_project(loop: Loop, path: str, index: int, is_stopped: Callable[[], bool]) -> str:
    """A build writes into its project, and a share is read-only."""
    import shutil

    copy = f"{ROOT}/projects/{index}/{os.path.basename(path)}"
    files: dict[str, str] = {}
    with as_installer():
        shutil.copytree(path, copy, symlinks=True, ignore=_not_for_a_build, copy_function=files.__setitem__)
        for folder, _, _ in os.walk(copy):
            os.chmod(folder, 0o755)
    for source, target in files.items():
        await loop.yield_if_due()
        if is_stopped():
            break
        with as_installer():
            shutil.copy2(source, target)
    return copy


def _not_for_a_build(folder: str, names: list[str]) -> list[str]:
    """Environments, sockets and pipes, and hidden files that are closed to us, such as `.env`."""

    def is_unwanted(name: str) -> bool:
        found = os.lstat(f"{folder}/{name}")
        hidden_file = name.startswith(".") and stat.S_ISREG(found.st_mode)
        closed = hidden_file and found.st_uid != USER and not found.st_mode & stat.S_IROTH
        special = stat.S_ISSOCK(found.st_mode) or stat.S_ISFIFO(found.st_mode)
        return closed or special or name in (".venv", "node_modules")

    return list(filter(is_unwanted, names))


def paths_to_move(staged: dict[str, Distribution], copies: dict[str, str]) -> list[str]:
    """Also points scripts at the session's Python, and editable installs at their real projects."""
    replacements = {ENV: ENVIRONMENT, **copies}
    tops = set()
    with as_installer():
        for path in (path for each in staged.values() for path in each.files()):
            tops.add(_piece_of(path))
            names_project = path.count("/") == _SITE_DEPTH or path.endswith("direct_url.json")
            if path.startswith("bin/") or (copies and names_project):
                _rewrite(f"{ENV}/{path}", replacements)
        protected = {"lib", "bin", "pyvenv.cfg", "bin/python", "bin/python3"}
        return sorted(top for top in tops - protected if os.path.lexists(f"{ENV}/{top}"))


def _piece_of(path: str) -> str:
    """What moves in one rename: an entry of site-packages, a command, or another folder of the environment."""
    depth = _SITE_DEPTH if path.startswith(f"{SITE}/") else 1 if path.startswith("bin/") else 0
    return "/".join(path.split("/")[: depth + 1])


def _rewrite(path: str, replacements: dict[str, str]) -> None:
    if not os.path.isfile(path) or os.path.getsize(path) > 1 << 20:
        return
    text = old = read_text(path)
    for staged, real in replacements.items():
        text = text.replace(staged, real)
    if text != old and "\ufffd" not in text:
        write_text(path, text)
