"""An exception, as the user should see it: their frames only."""

from __future__ import annotations

import sys

from ..shared.typing_lite import Any, Json
from .importing import StandardLibrary
from .values import clipped

_MAX_TRACEBACK = 4000
_MAX_MESSAGE = 1000
_SAMPLE_BYTES = 16_000


def report(error: BaseException, stdlib: StandardLibrary, missing: dict[str, str], *, to_stderr: bool) -> Json:
    """`missing` has why, for the variables that did not come back."""
    with stdlib.only():
        import traceback

        summary = traceback.TracebackException.from_exception(error)
        _drop_our_frames(summary, set())
        text = "".join(summary.format())
    if to_stderr:
        print(text, end="", file=sys.__stderr__)
    details = {"type": type(error).__name__, "message": clipped(str(summary), _MAX_MESSAGE)}
    if type(error) is NameError and (why := missing.get(str(error.name))):
        cause = f"`{error.name}` did not come back when the interpreter started anew: it {why}"
        text, details["message"] = f"{text}{cause}.\n", f"{details['message']}. {cause}"
    if isinstance(error, ModuleNotFoundError) and error.name:
        details["module"] = str(error.name)[:200]
    if isinstance(error, FileNotFoundError) and isinstance(error.filename, str) and not error.filename.isascii():
        with stdlib.only():
            from ..shared.names import as_stored

            if (stored := as_stored(error.filename)) != error.filename:
                text += f"The name is stored in another Unicode form, which is {stored!a}.\n"
    code = 130 if isinstance(error, KeyboardInterrupt) else 1
    report: Json = {"exception": {**details, "traceback": clipped(text, _MAX_TRACEBACK)}, "exit_code": code}
    if isinstance(error, UnicodeDecodeError):
        with stdlib.only():
            import binascii

        # From the start of its line, so that no character is cut.
        start = error.object.rfind(b"\n", 0, error.start) + 1 if error.start > _SAMPLE_BYTES // 2 else 0
        start = start if error.start - start <= _SAMPLE_BYTES // 2 else error.start
        report["undecodable"] = binascii.b2a_base64(error.object[start : start + _SAMPLE_BYTES]).decode()
    return report


def _drop_our_frames(summary: Any, seen: set[int]) -> None:
    if summary is None or id(summary) in seen:
        return
    seen.add(id(summary))
    frames = list(summary.stack)
    if frames and _is_ours(frames[0]):
        # The event loop's frames lie between ours and those of a cell that awaits.
        while frames and (_is_ours(frames[0]) or frames[0].filename.endswith(_LOOP_FILES)):
            frames.pop(0)
    summary.stack[:] = [frame for frame in frames if not _is_ours(frame)]
    for other in (summary.__cause__, summary.__context__, *(getattr(summary, "exceptions", None) or ())):
        _drop_our_frames(other, seen)


_LOOP_FILES = ("/asyncio/base_events.py", "/asyncio/events.py", "/selectors.py")


def _is_ours(frame: Any) -> bool:
    return bool(frame.filename.startswith("<pymcp>"))
