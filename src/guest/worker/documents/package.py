"""A document's zip archive, with some parts rewritten. Tags go by their local names, so strict files need no more."""

from __future__ import annotations

import io
import posixpath
import zipfile
from collections.abc import Iterator
from urllib.parse import unquote
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from ...shared.layout import MB
from .reading import Unreadable

_MOST_XML_BYTES = 64 * MB
_MOST_PARTS = 50_000
# As anydoc has them.
_DEEPEST, _MOST_TAGS = 256, 2_000_000
# What the libraries and the steps here can read. For any other choice, the file's own fallback is taken.
_UNDERSTOOD = {"wps", "wpg", "wpc", "wp14", "w14", "a14", "p14", "v", *(f"cx{n or ''}" for n in range(9))}


class Package:
    def __init__(self, content: bytes) -> None:
        self._archive = zipfile.ZipFile(io.BytesIO(content))
        if len(self._archive.infolist()) > _MOST_PARTS:
            raise Unreadable("too_large", f"it has over {_MOST_PARTS:,} parts")
        # Their case does not count.
        self.entries = {_key(each.filename): each for each in self._archive.infolist() if not each.is_dir()}
        self.changed: dict[str, Element | bytes] = {}
        self._room = _MOST_XML_BYTES

    def has(self, name: str) -> bool:
        return _key(name) in self.entries

    def open(self, name: str) -> io.BufferedIOBase:
        return self._archive.open(self.entries[_key(name)])  # type: ignore[return-value]

    def read(self, name: str) -> bytes:
        if not self.has(name):
            raise Unreadable("damaged", f"its part {name} is missing")
        self._room -= self.entries[_key(name)].file_size
        if self._room < 0:
            raise Unreadable("too_large", f"it unpacks to over {_MOST_XML_BYTES // MB} MB of XML")
        with self.open(name) as file:
            return file.read()

    def picture(self, name: str) -> bytes:
        with self.open(name) as file:
            return file.read(_MOST_XML_BYTES)

    def tree(self, name: str) -> Element:
        """Changes to it reach the library."""
        if not isinstance(root := self.changed.get(_key(name)), Element):
            content = self.read(name)
            if content.count(b"<") - content.count(b"</") > _MOST_TAGS:
                raise Unreadable("too_large", f"its part {name} has over {_MOST_TAGS:,} elements")
            root = self.changed[_key(name)] = ElementTree.fromstring(content)
            _require_shallow(root)
            _choose_alternatives(root)
        return root

    def replace(self, name: str, content: bytes) -> None:
        self.changed[_key(name)] = content

    def links(self, part: str) -> Element:
        folder, name = posixpath.split(part)
        listing = posixpath.join(folder, "_rels", f"{name}.rels")
        return self.tree(listing) if self.has(listing) else Element("Relationships")

    def targets(self, part: str) -> dict[str, tuple[str, str]]:
        """By id: the last word of each relationship's type, and the part that it leads to."""
        return {
            link.get("Id", ""): (
                link.get("Type", "").rpartition("/")[2],
                posixpath.normpath(posixpath.join("/", posixpath.dirname(part), link.get("Target", ""))).lstrip("/"),
            )
            for link in self.links(part)
        }

    def related(self, part: str, *kinds: str) -> list[str]:
        return [target for kind, target in self.targets(part).values() if kind in kinds and self.has(target)]

    def main_part(self, usual: str) -> str:
        return next(iter(self.related("", "officeDocument")), usual)

    def packed(self, *endings: str) -> bytes:
        """With the changed parts, and the others that have one of these endings."""
        with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
            for key, entry in self.entries.items():
                content = self.changed.get(key)
                if isinstance(content, Element):
                    content = ElementTree.tostring(content, "utf-8")
                if content is not None or key.endswith(endings):
                    # Some writers spell these as Windows would take them.
                    name = entry.filename.replace("\\", "/").replace("/SharedStrings.", "/sharedStrings.")
                    archive.writestr(name, self.read(key) if content is None else content)
        return packed.getvalue()


def _key(name: str) -> str:
    return unquote(name).replace("\\", "/").lstrip("/").lower()


def _require_shallow(root: Element) -> None:
    level = [root]
    for _ in range(_DEEPEST):
        level = [child for each in level for child in each]
    if level:
        raise Unreadable("too_large", f"its XML is nested over {_DEEPEST} deep")


def _choose_alternatives(root: Element) -> None:
    """Both say the same, and a choice names its needs by prefixes that writing the tree would change."""
    for parent in [each for each in root.iter() if each.find("{*}AlternateContent") is not None][::-1]:
        chosen = []
        for child in parent:
            ways = (way for way in child if _UNDERSTOOD.issuperset(way.get("Requires", "").split()))
            chosen += list(next(ways, ())) if tag(child) == "AlternateContent" else [child]
        parent[:] = chosen


def tag(element: Element) -> str:
    return element.tag.rpartition("}")[2]


def attribute(element: Element | None, name: str) -> str | None:
    found = element.items() if element is not None else ()
    return next((value for key, value in found if key.rpartition("}")[2] == name), None)


def link_of(element: Element | None) -> str:
    """The id of the relationship that it names."""
    found = element.items() if element is not None else ()
    return next((value for key, value in found if "relationships}" in key or key.endswith("}relid")), "")


def everywhere(root: Element, *names: str) -> list[Element]:
    return [each for each in root.iter() if tag(each) in names]


def with_parents(root: Element, *names: str) -> Iterator[tuple[Element, Element]]:
    """The innermost first, so that each may be replaced."""
    return iter([(parent, child) for parent in root.iter() for child in parent if tag(child) in names][::-1])


def like(model: Element, name: str, *children: Element, text: str | None = None) -> Element:
    """A new element in the model's namespace."""
    made = Element(f"{model.tag.rpartition('}')[0]}}}{name}".lstrip("}"))
    made.text, made[:] = text, children
    return made


def become(element: Element, other: Element) -> None:
    """Takes its place without a search of the parent."""
    element.tag, element.attrib, element.text, element[:] = other.tag, other.attrib, other.text, list(other)


def words_of(root: Element | None) -> str:
    """The paragraphs of Office's rich text, with nothing but their words."""
    paragraphs = everywhere(root, "p") if root is not None else []
    return " ".join(filter(None, ("".join(each.text or "" for each in everywhere(p, "t")) for p in paragraphs)))
