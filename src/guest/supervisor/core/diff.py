"""The lines in which two texts differ, as hunks of a unified diff."""

from __future__ import annotations

import difflib

_CONTEXT = 2
# The matcher is quadratic at worst. Between more lines than this, all count as replaced.
_MATCHED_LINES = 2000


def hunks(old: list[str], new: list[str]) -> list[str]:
    first = next((n for n, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), min(len(old), len(new)))
    most = min(len(old), len(new)) - first
    last = next((n for n in range(most) if old[-1 - n] != new[-1 - n]), most)
    start, kept = max(0, first - _CONTEXT), max(0, last - _CONTEXT)
    old, new = old[start : len(old) - kept], new[start : len(new) - kept]
    groups: list[list[tuple[str, int, int, int, int]]] = [[("replace", 0, len(old), 0, len(new))]]
    if old and max(len(old), len(new)) <= _MATCHED_LINES:
        groups = [[*group] for group in difflib.SequenceMatcher(None, old, new).get_grouped_opcodes(_CONTEXT)]
    lines = []
    for group in groups:
        top, bottom = group[0], group[-1]
        lines.append(f"@@ -{_span(start + top[1], start + bottom[2])} +{_span(start + top[3], start + bottom[4])} @@")
        for tag, old_from, old_to, new_from, new_to in group:
            lines += [f"{' ' if tag == 'equal' else '-'}{line}" for line in old[old_from:old_to]]
            lines += [] if tag == "equal" else [f"+{line}" for line in new[new_from:new_to]]
    return lines


def _span(start: int, end: int) -> str:
    return str(end) if end - start == 1 else f"{start + (end > start)},{end - start}"
