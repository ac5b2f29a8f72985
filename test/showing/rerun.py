"""Validates notebooks with nbformat, runs each in a new kernel with nbclient, and gives the old and new outputs."""

import contextlib
import io
import os
import pathlib
import tempfile

import nbclient
import nbformat


def shown(cell):
    text, pictures, errors = "", 0, []
    for output in cell.outputs:
        data = output.get("data", {})
        if output.get("name") == "stdout":
            text += output.text
        elif output.output_type == "error":
            errors.append(output.ename)
        elif "image/png" in data:
            pictures += 1
        elif "text/plain" in data:
            text += data["text/plain"] + "\n"
    return {"source": cell.source, "text": text, "pictures": pictures, "errors": errors}


def rerun(path):
    notebook = nbformat.read(path, nbformat.NO_CONVERT)
    nbformat.validate(notebook)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    stored = [shown(cell) for cell in cells]
    folder = pathlib.Path(tempfile.mkdtemp())
    env = {name: value for name, value in os.environ.items() if name != "MPLBACKEND"}
    with contextlib.redirect_stderr(io.StringIO()):
        nbclient.NotebookClient(notebook, resources={"metadata": {"path": str(folder)}}).execute(env=env)
    files = {str(each.relative_to(folder)): each.read_text() for each in folder.rglob("*.txt")}
    return {"stored": stored, "again": [shown(cell) for cell in cells], "files": files}
