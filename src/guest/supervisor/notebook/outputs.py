"""What a call showed, in the form of a notebook's outputs."""

from __future__ import annotations

import binascii
import html
import json
import re

from ...shared.layout import MB, WORKSPACE
from ...shared.typing_lite import Callable, Iterator, Json
from ..core.errors import Refusal
from ..files.guard import PathGuard

_PICTURES = {"png": "image/png", "jpg": "image/jpeg", "gif": "image/gif", "webp": "image/webp"}
_READ_BYTES, _PAGE_BYTES = 32 * MB, 2 * MB
# worker/values.py writes a DataFrame so.
_TABLE = re.compile(r"(\|.*\|)\n(?:\|-)+\|\n((?:\|.*\|\n)+)(\[\d+ rows x \d+ columns\])")
_EXCEPTION = re.compile(r"^([A-Za-z_][\w.]*)(?:: (.*)|$)", re.MULTILINE)


class Outputs:
    def __init__(self, guard: PathGuard, masked: Callable[[str], str]) -> None:
        self._guard, self._masked = guard, masked
        # Outputs whose file is gone or too large, and calls whose output did not reach the record.
        self.lost = 0

    def of(self, row: Json, count: int) -> Iterator[Json]:
        output, story = row["output"], row["story"]
        self.lost += "stdout" not in output
        for name in ("stdout", "stderr"):
            if output.get(name):
                yield {"output_type": "stream", "name": name, "text": self._masked(output[name])}
        if output.get("result"):
            data = _value(self._masked(output["result"]))
            yield {"output_type": "execute_result", "execution_count": count, "data": data, "metadata": {}}
        for path in [*story.get("images", ()), *(each["path"] for each in story.get("outputs", ()))]:
            if shown := self._displayed(path):
                yield {"output_type": "display_data", "data": shown, "metadata": {}}
        if traceback := self._masked(output.get("problem", "")):
            found = _EXCEPTION.search(traceback, max(0, traceback.rfind("\n  File ")))
            name, value = found.groups("") if found else ("Exception", "")
            yield {"output_type": "error", "ename": name, "evalue": value, "traceback": traceback.splitlines()}

    def _displayed(self, path: str) -> Json | None:
        extension = path.rpartition(".")[2]
        if extension not in (*_PICTURES, "html"):
            return None
        try:
            content = self._guard.read_whole(f"{WORKSPACE}/{path}", _READ_BYTES)
        except (OSError, Refusal):
            return self._gone()
        if extension in _PICTURES:
            return {_PICTURES[extension]: binascii.b2a_base64(content, newline=False).decode()}
        page = self._masked(content.decode(errors="replace"))
        if figure := _plotly_figure(page):
            return {"application/vnd.plotly.v1+json": figure}
        return {"text/html": page} if len(content) <= _PAGE_BYTES else self._gone()

    def _gone(self) -> Json:
        self.lost += 1
        return {"text/plain": "[This output is not included. Run the cell to see it.]"}


def _value(text: str) -> Json:
    if not (table := _TABLE.fullmatch(text)):
        return {"text/plain": text}

    def row(line: str, tag: str) -> str:
        cells = (html.escape(cell.replace("\\|", "|")) for cell in re.split(r"(?<!\\)\|", line)[1:-1])
        return f"<tr>{''.join(f'<{tag}>{cell}</{tag}>' for cell in cells)}</tr>"

    body = "".join(row(line, "td") for line in table[2].splitlines())
    page = f"<table><thead>{row(table[1], 'th')}</thead><tbody>{body}</tbody></table><p>{table[3]}</p>"
    return {"text/plain": text, "text/html": page}


def _plotly_figure(page: str) -> Json | None:
    """Jupyter draws it from its data, so the megabytes of plotly's own script stay out."""
    call = re.match(r'Plotly\.newPlot\(\s*"[^"]*",\s*', page[max(0, start := page.rfind("Plotly.newPlot(")) :])
    if not call or "Plotly.addFrames(" in page[start:]:
        return None
    try:
        data, end = json.JSONDecoder().raw_decode(page, start + call.end())
        return {"data": data, "layout": json.JSONDecoder().raw_decode(page, page.index("{", end))[0]}
    except ValueError:
        return None
