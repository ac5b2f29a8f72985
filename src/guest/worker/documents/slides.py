"""PowerPoint's pptx. What anydoc would drop or misread is first rewritten as ordinary text boxes."""

from __future__ import annotations

from xml.etree.ElementTree import Element

from . import drawings
from .markup import Markup
from .package import Package, become, everywhere, like, link_of, tag, with_parents, words_of
from .reading import LOWERED, NEW_PAGE, RAISED, Reading, comment, in_font, marked

_DRAWING = Element("{http://schemas.openxmlformats.org/drawingml/2006/main}p")
HIDDEN_SLIDE, SPEAKER_NOTES = "[hidden slide]", "[speaker notes] "


def read(reading: Reading) -> None:
    package = Package(reading.content)
    main = package.main_part("ppt/presentation.xml")
    lists = package.related(main, "commentAuthors", "authors")
    authors = {each.get("id"): each.get("name") for part in lists for each in package.tree(part)}
    backgrounds: set[str] = set()
    targets = package.targets(main)
    for listed in package.tree(main).iterfind("{*}sldIdLst/{*}sldId"):
        part = targets[link_of(listed)][1]
        root = package.tree(part)
        for each in (part, *package.related(part, "notesSlide")):
            _rewrite(reading, package, each)
        start = NEW_PAGE + (HIDDEN_SLIDE if root.get("show") in ("0", "false") else "")
        after = [*_of_its_layout(package, part, backgrounds), *_comments(package, part, authors)]
        if (background := root.find("{*}cSld/{*}bg")) is not None:
            after += drawings.marks_in(background, reading, package, part)
        for shapes in root.iterfind("{*}cSld/{*}spTree"):
            shapes[:] = [_box(root, start), *shapes, *(_box(root, text) for text in after)]
    into_slides(reading, Markup(reading, package.packed(".xml", ".rels"), "pptx"))


def into_slides(reading: Reading, markup: Markup) -> None:
    markup.quote = SPEAKER_NOTES
    reading.pages = [*markup.text().replace(f"## {NEW_PAGE}", NEW_PAGE).split(NEW_PAGE)[1:]]


def _box(model: Element, text: str) -> Element:
    run = like(_DRAWING, "r", like(_DRAWING, "t", text=text))
    return like(
        model, "sp", like(model, "txBody", like(_DRAWING, "p", like(_DRAWING, "pPr", like(_DRAWING, "buNone")), run))
    )


def _rewrite(reading: Reading, package: Package, part: str) -> None:
    root = package.tree(part)
    for shape in everywhere(root, "pic", "graphicFrame", "sp") if tag(root) == "sld" else ():
        marks = [_box(root, mark) for mark in drawings.marks_in(shape, reading, package, part)]
        if marks:
            is_text = tag(shape) == "sp" or bool(everywhere(shape, "tbl"))
            become(shape, like(root, "grpSp", *[like(shape, tag(shape), *shape)] * is_text, *marks))
    for parent, placeholder in with_parents(root, "ph"):
        if placeholder.get("type") in ("ftr", "dt") and tag(root) == "sld":
            parent.remove(placeholder)
    for run in everywhere(root, "r"):
        if (text := run.find("{*}t")) is not None and (properties := run.find("{*}rPr")) is not None:
            fonts = {tag(each): each.get("typeface", "") for each in properties}
            is_symbol = any("\uf000" <= char <= "\uf0ff" for char in text.text or "")
            text.text = in_font(text.text or "", fonts.get("sym" if is_symbol else "latin", ""))
            if height := float(properties.get("baseline", "0").rstrip("%")):
                text.text = marked(text.text, RAISED if height > 0 else LOWERED)


def _of_its_layout(package: Package, slide: str, reported: set[str]) -> list[str]:
    """Fixed words of the layout and the master, on the first slide that shows them."""
    found, part = [], slide
    for kind in ("slideLayout", "slideMaster"):
        if package.tree(part).get("showMasterSp") in ("0", "false") or not (parts := package.related(part, kind)):
            break
        part = parts[0]
        shapes = [shape for shape in everywhere(package.tree(part), "sp") if not everywhere(shape, "ph", "fld")]
        found += [words for words in map(words_of, shapes) if words.strip() and words not in reported]
        reported.update(found)
    return [f"[on each slide of this layout: {words}]" for words in found]


def _comments(package: Package, slide: str, authors: dict[str | None, str | None]) -> list[str]:
    found = [
        each for part in package.related(slide, "comments") for each in everywhere(package.tree(part), "cm", "reply")
    ]
    texts = [each.findtext("{*}text") or words_of(each.find("{*}txBody")) for each in found]
    return [comment(authors.get(each.get("authorId")), text).strip() for each, text in zip(found, texts, strict=True)]
