"""Picks examples from the installed packages' docstrings, and from `galleries`. It runs in a sandbox."""

import doctest
import json
import pathlib
import pkgutil
import random
import re

PER_SOURCE = 20
# The modules whose docstrings are read, and what their own documentation imports first.
DOCSTRINGS = {
    "pandas": (["pandas.DataFrame", "pandas.Series", "pandas.plotting"], "import numpy as np, pandas as pd"),
    "scikit-learn": (["sklearn.metrics", "sklearn.preprocessing", "sklearn.linear_model", "sklearn.cluster"], "pass"),
    "sympy": (["sympy"], "pass"),
    "plotly": (["plotly.figure_factory", "plotly.subplots", "plotly.graph_objects.Figure"], "pass"),
}
# These need the network, a window, TeX, the clock or a file beside them.
UNFIT = re.compile(
    r"load_dataset|fetch_|urlopen|http\S+\.(csv|json)|__file__|usetex|widgets|[aA]nimation|\btime\(|now\(|read_csv|clipboard|to_sql"
)


def docstring_examples(paths, first):
    for path in paths:
        owner = pkgutil.resolve_name(path)
        for attribute in sorted(each for each in dir(owner) if not each.startswith("_")):
            text = getattr(getattr(owner, attribute, None), "__doc__", None)
            if isinstance(text, str) and ">>>" in text and not UNFIT.search(text):
                cells = [each.source for each in doctest.DocTestParser().get_examples(text)]
                yield {"name": f"{path}.{attribute}", "cells": [first, *cells]}


def gallery_examples(folder):
    for file in sorted(folder.rglob("*.py")):
        if not UNFIT.search(text := file.read_text()) and re.search(r"plt\.|sns\.", text) and len(text) < 5000:
            yield {"name": f"{folder.name}/{file.name}", "cells": [text]}


sources = {name: docstring_examples(*how) for name, how in DOCSTRINGS.items()}
sources |= {f"{each.name} gallery": gallery_examples(each) for each in sorted(pathlib.Path("galleries").iterdir())}
picked = []
for source, examples in sources.items():
    found = list(examples)
    picked += [{"source": source, **each} for each in random.Random(0).sample(found, min(len(found), PER_SOURCE))]
for example in picked:
    example["cells"].insert(0, "import numpy, random; numpy.random.seed(0); random.seed(0)")
pathlib.Path("examples.json").write_text(json.dumps(picked))
