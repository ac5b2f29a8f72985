"""A sheet as text, whatever its file was. Rows keep their numbers, so that the empty ones can be left out."""

from __future__ import annotations

import bisect
import collections

from . import numbers
from .numbers import Number
from .reading import ABOVE, LEFT, MAX_CHARACTERS, STRUCK, Reading, marked, row

# A row and a column, from 1.
Place = tuple[int, int]


class Sheet:
    def __init__(self, name: str, *, hidden: bool = False) -> None:
        self.name, self.hidden = name, hidden
        self.cells: dict[Place, str | Number] = {}
        self.struck: set[Place] = set()
        # Comments and links.
        self.comments: dict[Place, str] = collections.defaultdict(str)
        self.hidden_rows: set[int] = set()
        self.hidden_columns: set[int] = set()
        self.merged: list[tuple[Place, Place]] = []
        # What lies over the cells, or around them on paper.
        self.others: list[str] = []
        self.from_1904 = False
        # Whether the places of its cells are known.
        self.is_placed = True

    def text(self, reading: Reading) -> str:
        rows: dict[int, dict[int, str]] = collections.defaultdict(dict)
        for (number, column), text in sorted(self._texts().items()):
            rows[number][column] = text
        columns = sorted({column for cells in rows.values() for column in cells})
        self._fill_merged(rows, columns)
        lines = [self.name + " [hidden sheet]" * self.hidden]
        if rows and self.is_placed:
            reading.notify("Each row begins with its number, under the columns' letters. Empty ones are left out.")
            lines.append(row([letters(each) + " [hidden]" * (each in self.hidden_columns) for each in columns]))
        size = 0
        for number, cells in rows.items():
            label = f"{number}{' [hidden]' * (number in self.hidden_rows)}" * self.is_placed
            lines.append(label + row([cells.get(each, "") for each in columns[: bisect.bisect(columns, max(cells))]]))
            if (size := size + len(lines[-1])) > MAX_CHARACTERS:
                break
        return "\n".join([*lines, *self.others])

    def _texts(self) -> dict[Place, str]:
        values = {place: value for place, value in self.cells.items() if not isinstance(value, str)}
        texts = {place: value for place, value in self.cells.items() if isinstance(value, str)}
        texts |= zip(values, numbers.shown([*values.values()], from_1904=self.from_1904), strict=True)
        texts |= {place: marked(texts[place], STRUCK) for place in self.struck & texts.keys()}
        texts |= {place: texts.get(place, "") + said for place, said in self.comments.items()}
        return {place: text for place, text in texts.items() if text.strip()}

    def _fill_merged(self, rows: dict[int, dict[int, str]], columns: list[int]) -> None:
        shown = list(rows)
        for (top, left), (bottom, right) in self.merged:
            if left in rows.get(top, ()):
                for number in shown[bisect.bisect_left(shown, top) : bisect.bisect(shown, bottom)]:
                    for column in columns[bisect.bisect_left(columns, left) : bisect.bisect(columns, right)]:
                        if (number, column) != (top, left):
                            rows[number][column] = LEFT if number == top else ABOVE


def letters(column: int) -> str:
    rest, last = divmod(column - 1, 26)
    return (letters(rest) if rest else "") + chr(ord("A") + last)
