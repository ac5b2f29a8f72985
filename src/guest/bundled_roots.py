"""Makes libraries that bring their own CA bundle, such as stripe and httplib2, trust the sandbox's roots too.

Every Python of the sandbox runs this as `sitecustomize`. A CA file of the user's own stays as narrow as it is.
"""

from __future__ import annotations

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# src/guest/supervisor/packages/environment.py has the same.
_ROOTS = "/tmp/.ca-bundle.pem"


def _widen(ssl: Any) -> None:
    load = ssl.SSLContext.load_verify_locations

    def load_verify_locations(self: Any, cafile: Any = None, capath: Any = None, cadata: Any = None) -> None:
        load(self, cafile, capath, cadata)
        is_bundled = cafile and any(part in os.fsdecode(cafile) for part in ("/site-packages/", "/dist-packages/"))
        if is_bundled and os.path.exists(_ROOTS):
            load(self, _ROOTS)

    ssl.SSLContext.load_verify_locations = load_verify_locations


class _AfterImport:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == "ssl" else None
        if spec:
            loader: Any = spec.loader
            execute = loader.exec_module

            def execute_then_widen(module: Any) -> None:
                execute(module)
                _widen(module)

            loader.exec_module = execute_then_widen
        return spec


def _run_hidden_namesake() -> None:
    """The image or the session may have a `sitecustomize` of its own."""
    spec = PathFinder.find_spec(__name__, [entry for entry in sys.path if entry != os.path.dirname(__file__)])
    if spec and spec.loader:
        spec.loader.exec_module(sys.modules[__name__])


if __name__ == "sitecustomize":
    if "ssl" in sys.modules:
        _widen(sys.modules["ssl"])
    else:
        sys.meta_path.insert(0, _AfterImport())
    _run_hidden_namesake()
