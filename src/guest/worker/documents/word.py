"""Word's docx. Each step rewrites, as ordinary runs of text, something that anydoc would drop or misread."""

from __future__ import annotations

from xml.etree.ElementTree import Element

from . import drawings, numbering
from .markup import Markup
from .package import Package, attribute, become, everywhere, like, link_of, tag, with_parents, words_of
from .reading import DELETED, HIDDEN, INSERTED, LOWERED, RAISED, Reading, comment, in_font, tick

_POSITIONS = {"superscript": RAISED, "subscript": LOWERED}
# A few characters that are moved by this much were raised or lowered by hand.
_LEAST_HALF_POINTS = 4


def read(reading: Reading) -> None:
    package = Package(reading.content)
    main = package.main_part("word/document.xml")
    steps = _Steps(reading, package, main)
    body = package.tree(main).find("{*}body")
    if body is not None:
        headers = steps.margins("header")
        steps.rewrite(main)
        numbering.prepare(reading, package, main, steps.list_of)
        body[:] = [*headers, *body, *steps.margins("footer")]
    for part in package.related(main, "footnotes", "endnotes"):
        steps.rewrite(part)
    reading.pages = [numbering.formatted(Markup(reading, package.packed(".xml", ".rels"), "docx").text())]


class _Steps:
    def __init__(self, reading: Reading, package: Package, main: str) -> None:
        self._reading, self._package, self._main = reading, package, main
        self._model = package.tree(main)
        parts = {kind: [package.tree(part) for part in package.related(main, kind)] for kind in ("styles", "comments")}
        self._styles = {attribute(each, "styleId"): each for root in parts["styles"] for each in root}
        self._comments = {attribute(each, "id"): each for root in parts["comments"] for each in root}
        self._sections = everywhere(self._model, "sectPr")

    def _run(self, text: str) -> Element:
        return like(self._model, "r", self._text(text))

    def _text(self, text: str) -> Element:
        return like(self._model, "t", text=text)

    def margins(self, which: str) -> list[Element]:
        """Each header or footer that a page shows, once."""
        package, found = self._package, {}
        settings = [package.tree(part) for part in package.related(self._main, "settings")]
        has_even = any(_is_on(each.find("{*}evenAndOddHeaders")) for each in settings)
        for section in self._sections:
            used = {"first": _is_on(section.find("{*}titlePg")), "even": has_even}
            for reference in section.iterfind(f"{{*}}{which}Reference"):
                part = package.targets(self._main).get(link_of(reference), ("", ""))[1]
                if used.get(attribute(reference, "type") or "", True) and package.has(part):
                    found[part] = package.tree(part)
        blocks = {}
        for part, root in found.items():
            self.rewrite(part)
            # The ids of its links mean something else in the body.
            for link in everywhere(root, "hyperlink"):
                link.attrib.clear()
            if words := words_of(root).strip():
                blocks[words] = [
                    like(root, "p", self._run(f"[{which}]")),
                    *root,
                    like(root, "p", self._run(f"[/{which}]")),
                ]
        return [block for each in blocks.values() for block in each]

    def rewrite(self, part: str) -> None:
        root = self._package.tree(part)
        for parent, control in with_parents(root, "sdt", "customXml"):
            self._unwrap(parent, control)
        self._drawings(root, part)
        for run in root.iter(like(root, "r").tag):
            self._mark(run)
        for change in everywhere(root, "ins", "del"):
            if any(each.text for each in change.iter(self._text("").tag)):
                before, after = INSERTED if tag(change) == "ins" else DELETED
                become(change, like(root, "smartTag", self._run(before), *change, self._run(after)))
            elif tag(change) == "del":
                # A part of an equation.
                change.clear()
        for each in everywhere(root, "altChunk"):
            become(each, like(root, "p", self._run("[an embedded document, which is not read]")))

    def list_of(self, paragraph: Element) -> Element | None:
        return self._property(paragraph, "pPr/{*}numPr/{*}numId", "pPr/{*}pStyle")

    def _unwrap(self, parent: Element, control: Element) -> None:
        content = control.find("{*}sdtContent") if tag(control) == "sdt" else control
        texts = everywhere(control, "t")
        if texts and _is_on(control.find("{*}sdtPr/{*}showingPlcHdr")):
            texts[0].text = f"[not filled in: {texts[0].text or ''}"
            texts[-1].text = f"{texts[-1].text or ''}]"
        # anydoc looks into any but those around a table's rows.
        if tag(parent) == "tbl" and content is not None:
            at = list(parent).index(control)
            parent[at : at + 1] = list(content)

    def _drawings(self, root: Element, part: str) -> None:
        """anydoc reads the first thing in a group alone. Text boxes are left to it, and all else becomes text."""
        for drawing in everywhere(root, "drawing", "pict", "object"):
            boxes = [like(box, "txbxContent", *box) for box in _outermost(drawing, "txbxContent")]
            for box in _outermost(drawing, "txbxContent"):
                box.clear()
            marks = " ".join(drawings.marks_in(drawing, self._reading, self._package, part))
            shapes = " ".join(filter(None, map(words_of, everywhere(drawing, "txBody"))))
            said = f"{marks} {shapes}".strip()
            first = [like(root, "txbxContent", like(root, "p", self._run(said)))] if said else []
            become(drawing, like(root, "pict", *first, *boxes) if boxes else self._text(said))

    def _mark(self, run: Element) -> None:
        font = attribute(self._property(run, "rPr/{*}rFonts"), "ascii") or ""
        for each in list(run):
            name = tag(each)
            if name in ("t", "delText"):
                become(each, self._text(in_font(each.text or "", font)))
            elif text := self._in_words(name, each):
                # A field's own marks must stay in order.
                run.insert(0, self._text(text)) if name == "fldChar" else become(each, self._text(text))
        texts = [each for each in run if tag(each) == "t" and (each.text or "").strip()]
        position = _POSITIONS.get(attribute(self._property(run, "rPr/{*}vertAlign"), "val") or "")
        height = float((attribute(run.find("{*}rPr/{*}position"), "val") or "0").rstrip("pt"))
        if not position and abs(height) >= _LEAST_HALF_POINTS and sum(len(each.text or "") for each in texts) < 10:
            position = RAISED if height > 0 else LOWERED
        for marks in [position, _is_on(self._property(run, "rPr/{*}vanish")) and HIDDEN] if texts else ():
            if marks:
                texts[0].text = marks[0] + (texts[0].text or "")
                texts[-1].text = (texts[-1].text or "") + marks[1]

    def _in_words(self, name: str, each: Element) -> str:
        if name == "sym":
            return in_font(chr(int(attribute(each, "char") or "3F", 16)), attribute(each, "font") or "")
        if name == "commentReference" and (found := self._comments.get(attribute(each, "id"))) is not None:
            return comment(attribute(found, "author"), words_of(found))
        if name == "ruby":
            reading, base = (
                "".join(t.text or "" for t in each.iterfind(f"{{*}}{part}//{{*}}t")) for part in ("rt", "rubyBase")
            )
            return f"{base}({reading})"
        if (box := each.find("{*}ffData/{*}checkBox")) is not None:
            return tick(_is_on(box.find("{*}checked" if box.find("{*}checked") is not None else "{*}default")))
        if (choices := each.find("{*}ffData/{*}ddList")) is not None:
            chosen = attribute(choices.find("{*}result"), "val") or attribute(choices.find("{*}default"), "val") or 0
            return "".join(
                attribute(entry, "val") or "" for entry in choices.findall("{*}listEntry")[int(chosen) :][:1]
            )
        return "-" if name == "noBreakHyphen" else ""

    def _property(self, element: Element, path: str, styled_by: str = "rPr/{*}rStyle") -> Element | None:
        """Its own, or its style's."""
        holder: Element | None = element
        style = attribute(element.find(f"{{*}}{styled_by}"), "val")
        for _ in range(20):
            if holder is None or (found := holder.find(f"{{*}}{path}")) is not None:
                return None if holder is None else found
            holder = self._styles.get(style) if style else None
            style = attribute(holder.find("{*}basedOn"), "val") if holder is not None else None
        return None


def _is_on(switch: Element | None) -> bool:
    return switch is not None and attribute(switch, "val") not in ("0", "false", "off")


def _outermost(root: Element, name: str) -> list[Element]:
    return [found for child in root for found in ([child] if tag(child) == name else _outermost(child, name))]
