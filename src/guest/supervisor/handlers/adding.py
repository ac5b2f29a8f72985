"""One file or empty folder from a person. The holder of an upload link may only add below one folder."""

from __future__ import annotations

import errno
import os

from ...shared.layout import MB, WORKSPACE
from ...shared.typing_lite import Json
from ..core.channel import Request
from ..core.errors import Refusal, refusal_for
from ..core.stream import Reader
from ..core.users import AsUser
from ..files import tree
from ..history.activities import Activity
from ..history.recorder import Recorder
from ..services import Services
from .baseline import in_workspace

_STEP = 32 * MB


async def add(services: Services, request: Request) -> Json:
    args, recorder = request.args, services.recorder
    stream = services.channel.stream(args["stream"])
    services.tool_writes.uploads += 1
    path = args["name"]
    try:
        async with Activity(recorder, args["label"]) as activity:
            activity.label = _shared_label(recorder, activity.label)
            path = tree.join(in_workspace(services, args["path"]), args["name"].removesuffix("/"))
            if in_workspace(services, f"{WORKSPACE}/{path}") != path or tree.is_temporary(os.path.basename(path)):
                raise Refusal("invalid_path", f"{args['name']} leads through a link.")
            await services.disk.admit(args["size"])
            activity.mark_written(path)
            activity.record_in_background = True
            replaced = await _place(services, path, Reader(stream), args)
        stream.end()
    except OSError as error:
        raise refusal_for(error, args["name"]) from None
    finally:
        services.tool_writes.uploads -= 1
        stream.close()
    return {"path": path, "replaced": replaced, "ref": activity.label.rpartition("\0")[2]}


def _shared_label(recorder: Recorder, label: str) -> str:
    """Files that come together, or in a row, are one call in the record. So one undo takes them all back."""
    words = label.rpartition("\0")[0]
    first = next(each.label for each in recorder.activities if each.label.rpartition("\0")[0] == words)
    return recorder.calls.continued(first, recorder.database.facts.get("undo", [0, ""])[1])


async def _place(services: Services, path: str, reader: Reader, args: Json) -> bool:
    """Returns whether it took the place of a file."""
    *parents, name = (f"{path}/" if args["name"].endswith("/") else path).split("/")
    size, only_new = args["size"], not args.get("replace")
    folder = os.dup(services.recorder.scanner.root)
    try:
        for parent in parents:
            if not tree.lstat(folder, parent):
                with AsUser():
                    os.mkdir(parent, dir_fd=folder)
            above, folder = folder, tree.open_folder(folder, parent)
            os.close(above)
        if not name:
            return False
        if (present := tree.lstat(folder, name)) and only_new:
            raise FileExistsError(errno.EEXIST, "exists")
        services.tool_writes.note(f"{WORKSPACE}/{path}")
        with tree.Replacement(folder, name, 0o644, only_new=only_new) as file:
            for offset in range(0, size, _STEP):
                # Other uploads may be filling the disk too.
                await services.disk.admit(min(_STEP, size - offset))
                await reader.copy_to(file.fd, min(_STEP, size - offset))
        return present is not None
    finally:
        os.close(folder)
