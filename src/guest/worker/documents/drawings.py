"""The pictures and charts of Word, PowerPoint and Excel, as text. anydoc shifts a chart's numbers past a gap."""

from __future__ import annotations

import functools
from xml.etree.ElementTree import Element

from . import numbers
from .package import Package, everywhere, link_of, tag, words_of
from .reading import NEW_LINE, Reading, row

_COLUMNS = {"val": "", "yVal": "", "bubbleSize": " (size)"}


def marks_in(drawing: Element, reading: Reading, package: Package, part: str) -> list[str]:
    """For all in it but the words of its shapes and tables."""
    targets, marks, description = package.targets(part) if len(drawing) else {}, [], None
    for each in drawing.iter():
        name, target = tag(each), targets.get(link_of(each), ("", ""))[1]
        if name in ("docPr", "cNvPr"):
            description = each.get("descr") or each.get("title") or (description if name == "cNvPr" else None)
        elif name in ("blip", "imagedata") and target:
            marks.append(reading.picture(functools.partial(package.picture, target), description))
            description = None
        elif name == "chart" and package.has(target):
            marks.append(NEW_LINE.join(["", *_chart(package.tree(target)), ""]))
        elif name == "relIds" and package.has(target):
            points = filter(None, map(words_of, everywhere(package.tree(target), "pt")))
            marks.append(NEW_LINE.join(["", "[diagram]", *(f"- {point}" for point in points), ""]))
        elif name == "textpath" and each.get("string"):
            marks.append(f"[{each.get('string')}]")
        elif name in ("OLEObject", "oleObj"):
            marks.append(f"[embedded {each.get('ProgID') or each.get('progId') or 'file'}, which is not read]")
    return marks


def _chart(root: Element) -> list[str]:
    titles = (words_of(each) or _text(each) for each in everywhere(root, "title"))
    lines = [f"[chart: {'; '.join(filter(None, titles))}]".replace(": ]", "]")]
    # Series with the same categories share a table.
    tables: dict[tuple[tuple[int, str], ...], list[tuple[str, dict[int, str]]]] = {}
    for series in everywhere(root, "ser"):
        parts = {tag(each): each for each in series}
        categories = tuple(_points(parts.get("cat", parts.get("xVal"))).items())
        for key in (key for key in _COLUMNS if key in parts):
            tables.setdefault(categories, []).append((_text(parts.get("tx")) + _COLUMNS[key], _points(parts[key])))
    # The newer kinds, such as a waterfall, keep their data apart from the series.
    names = [_text(each.find("{*}tx")) for each in everywhere(root, "series")]
    for name, data in zip(names, everywhere(root, "data"), strict=False):
        columns = [(name, _points(each)) for each in data.iterfind("{*}numDim")]
        tables.setdefault(tuple(_points(data.find("{*}strDim")).items()), []).extend(columns)
    for categories, columns in tables.items():
        labels = dict(categories)
        places = sorted({*labels, *(place for _, values in columns for place in values)})
        lines.append(row(["", *(name for name, _ in columns)]))
        lines += [row([labels.get(at, str(at + 1)), *(values.get(at, "") for _, values in columns)]) for at in places]
    ranges = [each.text or "" for each in everywhere(root, "f")]
    has_numbers = any(values for columns in tables.values() for _, values in columns)
    return lines if has_numbers or not ranges else [lines[0], f"Its numbers are in {', '.join(ranges)}."]


def _text(element: Element | None) -> str:
    return " ".join(each.text or "" for each in everywhere(element, "v")) if element is not None else ""


def _points(data: Element | None) -> dict[int, str]:
    """By their places. Categories on several levels are joined."""
    points: dict[int, str] = {}
    if data is None:
        return points
    code = next((each.text for each in everywhere(data, "formatCode")), None) or "General"
    for order, each in list(enumerate(everywhere(data, "pt")))[::-1]:
        place = int(each.get("idx", order))
        points[place] = f"{points[place]} / {_value(each)}" if place in points else _value(each)
    if everywhere(data, "numCache", "numLit"):
        values = {place: float(text) for place, text in points.items() if numbers.is_number(text)}
        points |= zip(values, numbers.shown([(value, code) for value in values.values()]), strict=True)
    return dict(sorted(points.items()))


def _value(point: Element) -> str:
    return "".join(point.itertext()).strip()
