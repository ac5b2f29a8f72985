"""Imports the public modules of the distributions in `names`, and gives the failures."""

import importlib
import importlib.metadata as metadata

wanted = {metadata.distribution(name).name for name in globals()["names"]}
failures = {}
for module, owners in metadata.packages_distributions().items():
    if wanted & set(owners) and module.isidentifier() and not module.startswith("_"):
        try:
            importlib.import_module(module)
        except Exception as error:
            failures[module] = repr(error)
dict(failures)
