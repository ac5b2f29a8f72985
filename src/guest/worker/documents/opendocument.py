"""OpenDocument's text, slides and sheets. What anydoc would drop or misread is first rewritten as ordinary text."""

from __future__ import annotations

import functools
from xml.etree.ElementTree import Element

from .markup import Markup
from .package import Package, attribute, become, everywhere, like, tag, with_parents
from .reading import (
    ABOVE,
    DELETED,
    HIDDEN,
    INSERTED,
    LEFT,
    LOWERED,
    NEW_LINE,
    NEW_PAGE,
    PLAIN_NUMBERS,
    RAISED,
    Reading,
    Unreadable,
    comment,
    in_font,
    row,
    tick,
)
from .sheets import Sheet
from .slides import HIDDEN_SLIDE, into_slides

_TEXT, _DRAW, _TABLE = (
    Element(f"{{urn:oasis:names:tc:opendocument:xmlns:{name}:1.0}}_") for name in ("text", "drawing", "table")
)
_SHAPES = (
    "custom-shape",
    "rect",
    "ellipse",
    "circle",
    "polygon",
    "regular-polygon",
    "path",
    "line",
    "connector",
    "caption",
)
_LEVELS, _FORMATS = ("-level-style-number", "outline-level-style"), (None, "", "1", "a", "A", "i", "I")
_INDEXES = ("table-index", "object-index", "user-index", "numbered-paragraph")


def read(reading: Reading) -> None:
    package = Package(reading.content)
    if package.has("META-INF/manifest.xml") and everywhere(package.tree("META-INF/manifest.xml"), "encryption-data"):
        raise Unreadable("encrypted", "")
    content = package.tree("content.xml")
    common = package.tree("styles.xml") if package.has("styles.xml") else Element("styles")
    body = content.find("{*}body/*")
    if body is None:
        raise Unreadable("damaged", "it has no body")
    steps = _Steps(reading, package, content, common)
    if reading.kind == "odt":
        body[:] = [*steps.margins("header"), *body, *steps.margins("footer")]
    levels = [each for root in (common, content) for each in root.iter() if tag(each).endswith(_LEVELS)]
    if any(attribute(each, "num-format") not in _FORMATS or attribute(each, "is-legal") for each in levels):
        reading.notify(PLAIN_NUMBERS)
    steps.rewrite(body)
    sheets = [_prepared(table, steps) for table in body.iterfind("{*}table")] if reading.kind == "ods" else []
    for page in body.iterfind("{*}page"):
        steps.begin_slide(body, page)
    markup = Markup(reading, package.packed(".xml", "mimetype"), reading.kind)
    if reading.kind == "odp":
        into_slides(reading, markup)
    elif reading.kind == "odt":
        reading.pages = [markup.text()]
    tables = [block.table for block in markup.document.blocks if block.kind == "table"] if sheets else []
    for sheet, table in zip(sheets, tables, strict=True):
        reading.pages.append(functools.partial(_sheet_text, reading, markup, sheet, table))


def _span(text: str) -> Element:
    return like(_TEXT, "span", text=text)


def _frame(*blocks: Element) -> Element:
    return like(_DRAW, "frame", like(_DRAW, "text-box", *blocks))


def _paragraph(text: str) -> Element:
    return like(_TEXT, "p", text=text)


def _words(root: Element | None) -> str:
    """Of its paragraphs."""
    spaced = {"s", "tab", "line-break"}
    for each in root.iter() if root is not None else ():
        each.text = " " if tag(each) in spaced else each.text
    return " ".join("".join(each.itertext()) for each in everywhere(root, "p", "h")) if root is not None else ""


class _Steps:
    def __init__(self, reading: Reading, package: Package, content: Element, common: Element) -> None:
        self._reading, self._package, self._common = reading, package, common
        self._styles = {
            attribute(each, "name"): each for root in (common, content) for each in everywhere(root, "style")
        }
        self._controls = {attribute(each, "id"): each for form in everywhere(content, "form") for each in form}
        self._masters = {attribute(each, "name"): each for each in everywhere(common, "master-page")}
        self._changes = {attribute(each, "id"): each for each in everywhere(content, "changed-region")}

    def style(self, element: Element, name: str) -> str:
        style = self._styles.get(attribute(element, "style-name") or "")
        for _ in range(20):
            if style is None or (value := next(filter(None, (attribute(each, name) for each in style)), "")):
                return "" if style is None else value
            style = self._styles.get(attribute(style, "parent-style-name") or "")
        return ""

    def margins(self, which: str) -> list[Element]:
        found = everywhere(self._common, which, f"{which}-left", f"{which}-first")
        shown = {_words(each): each for each in found if attribute(each, "display") != "false"}
        marked = (
            [_paragraph(f"[{which}]"), *each, _paragraph(f"[/{which}]")]
            for words, each in shown.items()
            if words.strip()
        )
        return [block for blocks in marked for block in blocks]

    def begin_slide(self, body: Element, page: Element) -> None:
        start = _frame(_paragraph(NEW_PAGE + HIDDEN_SLIDE * (self.style(page, "visibility") == "hidden")))
        # anydoc puts titles first.
        start.set("{urn:oasis:names:tc:opendocument:xmlns:presentation:1.0}class", "title")
        used = {attribute(page, f"use-{which}-name") for which in ("header", "footer")}
        margins = [each.text or "" for each in body if tag(each).endswith("-decl") and attribute(each, "name") in used]
        comments = [each.text or "" for each in page if tag(each) == "span"]
        master = self._masters.pop(attribute(page, "master-page-name"), ())
        fixed = [_words(each) for each in master if tag(each) != "notes" and not attribute(each, "class")]
        margins += [f"[on each slide of this layout: {words}]" for words in fixed if words.strip() and "<" not in words]
        page[:] = [start, *page, *(_frame(_paragraph(text)) for text in [*margins, *comments])]

    def rewrite(self, body: Element) -> None:
        for each in list(body.iter()):
            if (text := self._in_words(each)) is not None:
                become(each, _span(text))
            elif tag(each) in ("span", "p"):
                self._mark(each)
        for parent, each in with_parents(body, "frame", "g", "a", "control", *_SHAPES, *_INDEXES):
            if tag(each) in _INDEXES:
                each.tag = like(_TEXT, "section").tag
            elif "drawing" in each.tag:
                self._drawing(parent, each)

    def _drawing(self, parent: Element, shape: Element) -> None:
        if tag(shape) == "frame" and attribute(shape, "class") in ("page-number", "notes"):
            for number in everywhere(shape, "page-number"):
                number.text = ""
        if tag(shape) in ("g", "a"):
            blocks = [block for box in shape.iterfind("{*}frame/{*}text-box") for block in box]
            new = _frame(*blocks, *shape.iterfind("{*}p"))
        elif tag(shape) == "control":
            new = _frame(_paragraph(_control(self._controls.get(attribute(shape, "control")))))
        elif tag(shape) != "frame":
            new = _frame(*(each for each in shape if "text" in each.tag))
        elif (mark := self._framed(shape)) is not None:
            new = _frame(_paragraph(mark))
        else:
            new = like(_DRAW, "frame", *shape)
            new.attrib = shape.attrib
        lone = new.find("{*}text-box/{*}p") if len(new.findall("{*}text-box/*")) == 1 else None
        if tag(parent) in ("p", "h", "span") and lone is not None and not len(lone):
            new = _span(f" {lone.text or ''} ")
        become(shape, new if tag(parent) not in ("text", "section", "table-cell") else like(_TEXT, "p", new))

    def _framed(self, frame: Element) -> str | None:
        """None for what anydoc reads: text, a table or a formula."""
        package, part = self._package, f"{attribute(frame.find('{*}object'), 'href')}/content.xml".removeprefix("./")
        if package.has(part) and (charts := everywhere(package.tree(part), "chart")):
            titles = filter(None, map(_words, everywhere(charts[0], "title", "subtitle")))
            rows = [[_words(cell.find("{*}p")) for cell in each] for each in everywhere(charts[0], "table-row")]
            lines = [row([cell.replace("NaN", "") for cell in cells]) for cells in rows]
            return NEW_LINE.join(["", f"[chart: {'; '.join(titles)}]".replace(": ]", "]"), *lines, ""])
        if package.has(part) and tag(package.tree(part)) == "math":
            return None
        if (image := frame.find("{*}image")) is None or frame.find("{*}table") is not None:
            return None
        content = functools.partial(package.picture, (attribute(image, "href") or "").removeprefix("./"))
        return self._reading.picture(content, frame.findtext("{*}desc") or frame.findtext("{*}title"))

    def _in_words(self, each: Element) -> str | None:
        name = tag(each)
        if name == "annotation":
            return comment(each.findtext("{*}creator"), _words(each))
        if name in ("change", "change-start", "change-end"):
            region = self._changes.get(attribute(each, "change-id"), Element(""))
            if (deleted := region.find("{*}deletion")) is not None:
                return (
                    (_words(deleted).join(DELETED) if _words(deleted).strip() else "")
                    if name == "change"
                    else DELETED[name == "change-end"]
                )
            return INSERTED[name == "change-end"] if region.find("{*}insertion") is not None else ""
        if name == "fieldmark":
            given = [(attribute(one, "name"), attribute(one, "value") or "") for one in each]
            choices = [value for key, value in given if key == "Dropdown_ListEntry"]
            chosen = int(dict(given).get("Dropdown_Selected", 0))
            return "".join(choices[chosen : chosen + 1]) if choices else tick(("Checkbox_Checked", "true") in given)
        if name == "ruby":
            base, reading = (
                "".join("".join(e.itertext()) for e in everywhere(each, f"ruby-{part}")) for part in ("base", "text")
            )
            return f"{base}({reading})"
        return None

    def _mark(self, each: Element) -> None:
        if not "".join(each.itertext()).strip() or everywhere(each, "note"):
            return
        each.text = in_font(each.text or "", self.style(each, "font-name").rstrip("0123456789"))
        position = (self.style(each, "text-position").split() or ["0%"])[0]
        raised = position not in ("0%", "0") and (LOWERED if position.startswith(("sub", "-")) else RAISED)
        for marks in (raised, self.style(each, "display") == "none" and HIDDEN):
            if marks:
                each.text = marks[0] + each.text
                each.append(_span(marks[1]))


def _control(control: Element | None) -> str:
    label, value = (attribute(control, name) or "" for name in ("label", "current-value"))
    if control is not None and tag(control) in ("checkbox", "radio"):
        is_set = attribute(control, "current-state") == "checked" or attribute(control, "current-selected") == "true"
        return f"{tick(is_set)} {label}"
    chosen = [attribute(each, "label") or "" for each in control or () if attribute(each, "current-selected") == "true"]
    return label or f"[{value or ', '.join(chosen) or 'not filled in'}]"


def _prepared(table: Element, steps: _Steps) -> Sheet:
    """Notes what anydoc does not, and adds a first row, so that it gives each sheet whole and with its margins."""
    sheet = Sheet(attribute(table, "name") or "", hidden=steps.style(table, "display") == "false")
    for which, hidden in (("row", sheet.hidden_rows), ("column", sheet.hidden_columns)):
        number = 1
        for each in everywhere(table, f"table-{which}"):
            count = int(attribute(each, f"number-{which}s-repeated") or 1)
            if attribute(each, "visibility") in ("collapse", "filter"):
                hidden.update(range(number, min(number + count, 1 << 20)))
            number += count
    for cell in everywhere(table, "table-cell"):
        if steps.style(cell, "text-line-through-style") not in ("", "none") and (words := _words(cell)):
            cell[:] = [_paragraph(f"~~{words}~~"), *(each for each in cell if tag(each) == "span")]
        if (formula := attribute(cell, "formula")) and not attribute(cell, "value-type") and not _words(cell):
            cell.append(_paragraph(f"[not calculated: {formula.removeprefix('of:')}]"))
        comments = [each for each in cell if tag(each) == "span"]
        cell[:] = [*(each for each in cell if tag(each) != "span"), *(like(_TEXT, "p", each) for each in comments)]
    sheet.others = [_words(each) for each in table.iterfind("{*}shapes/*")]
    table.insert(0, like(_TABLE, "table-row", like(_TABLE, "table-cell", _paragraph("-"))))
    return sheet


def _sheet_text(reading: Reading, markup: Markup, sheet: Sheet, table: object) -> str:
    grid = markup.grid(table)
    cells = {(r, c): text for r, texts in enumerate(grid) if r for c, text in enumerate(texts, 1) if text}
    rows, columns = ({place[axis] for place, text in cells.items() if text not in (LEFT, ABOVE)} for axis in (0, 1))
    sheet.cells = {place: text for place, text in cells.items() if place[0] in rows and place[1] in columns}
    return sheet.text(reading)
