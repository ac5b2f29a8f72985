"""Runs `examples.json` in a Jupyter kernel, and writes each one's text, pictures and errors to `kernel.json`."""

import json
import os
import pathlib

from jupyter_client.manager import start_new_kernel

del os.environ["MPLBACKEND"]
manager, client = start_new_kernel()


def run(example):
    shown = {"text": "", "pictures": 0, "pages": 0, "errors": []}

    def note(message):
        content = message["content"]
        data = content.get("data", {})
        if content.get("name") == "stdout":
            shown["text"] += content["text"]
        elif "ename" in content:
            shown["errors"].append(content["ename"])
        elif "application/vnd.plotly.v1+json" in data:
            shown["pages"] += 1
        elif "image/png" in data and "text/latex" not in data:
            shown["pictures"] += 1
        elif "text/plain" in data:
            shown["text"] += data["text/plain"] + "\n"

    for cell in example["cells"]:
        client.execute_interactive(cell, output_hook=note, timeout=300)
    return shown


results = [run(example) for example in json.loads(pathlib.Path("examples.json").read_text())]
pathlib.Path("kernel.json").write_text(json.dumps(results))
manager.shutdown_kernel()
