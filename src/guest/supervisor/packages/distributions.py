"""What is installed, read from the packages' own records. Nothing of theirs is imported."""

from __future__ import annotations

import csv
import os
import re
from functools import cache

from ...shared.layout import ENVIRONMENT, SITE
from ...shared.typing_lite import Callable
from ..core.text_files import read_text
from ..core.users import AsUser
from .environment import image_sites

_HEADERS = ("Metadata-Version:", "Name:", "Version:", "Requires-Dist:", "Requires-Python:", "Provides-Extra:")


def normalize(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


class Distribution:
    def __init__(self, folder: str) -> None:
        self.folder = folder
        path = f"{folder}/METADATA"
        if folder.endswith(".egg-info"):
            path = f"{folder}/PKG-INFO" if os.path.isdir(folder) else folder
        head = read_text(path).replace("\r\n", "\n").partition("\n\n")[0]
        # All that a resolver reads.
        self.headers = [line for line in head.split("\n") if line.startswith(_HEADERS)]
        fields = dict(line.split(":", 1) for line in self.headers)
        self.name = normalize(fields["Name"].strip())[:200]
        self.version = fields["Version"].strip()[:100]

    def read(self, name: str) -> str:
        return read_text(f"{self.folder}/{name}") if os.path.isfile(f"{self.folder}/{name}") else ""

    def files(self) -> list[str]:
        """Relative to the environment. A record that points outside it is ignored."""
        rows = csv.reader(self.read("RECORD").splitlines())
        paths = {os.path.normpath(f"{SITE}/{row[0]}") for row in rows if row and not row[0].startswith("/")}
        own = f"{SITE}/{os.path.basename(self.folder)}/METADATA"
        return sorted(path for path in {*paths, own} if not path.startswith((".", "/")))


def found_in(site: str, wanted: Callable[[str], bool] = bool) -> dict[str, Distribution]:
    found = {}
    for name in sorted(os.listdir(site)) if os.path.isdir(site) else []:
        if name.endswith((".dist-info", ".egg-info")) and wanted(f"{site}/{name}"):
            try:
                distribution = Distribution(f"{site}/{name}")
            except (OSError, KeyError):
                continue
            found[distribution.name] = distribution
    return found


@cache
def of_image() -> dict[str, Distribution]:
    return {name: each for site in reversed(image_sites()) for name, each in found_in(site).items()}


def of_session() -> dict[str, Distribution]:
    with AsUser():
        return found_in(f"{ENVIRONMENT}/{SITE}")


def visible() -> dict[str, Distribution]:
    return {**of_image(), **of_session()}
