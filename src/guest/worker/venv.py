"""The session's virtual environment, entered in two steps.

Its `.pth` files and `usercustomize` are code that a caller can write. So a worker starts as the image's own Python, and
runs them only as part of its first cell: inside the view if that is a dry run, and never ahead of a person's yes.
"""

from __future__ import annotations

import os
import site
import sys

from ..shared import cpython
from ..shared.layout import ENVIRONMENT, NO_USER_BASE, SITE

SITE_PACKAGES = f"{ENVIRONMENT}/{SITE}"


class Venv:
    def __init__(self) -> None:
        # A run whose variables are read at start gets the environment's own Python.
        self.active = sys.prefix == ENVIRONMENT
        self._image_sites = site.getsitepackages()
        if not self.active:
            sys.executable = f"{ENVIRONMENT}/bin/python"
            sys.prefix = sys.exec_prefix = ENVIRONMENT
            site.PREFIXES.insert(0, ENVIRONMENT)
        if os.environ.get("PYTHONUSERBASE") == NO_USER_BASE:
            del os.environ["PYTHONUSERBASE"]
            site.USER_BASE = site.USER_SITE = None

    def activate(self) -> None:
        """What `site` does at start. The session's packages come before the image's."""
        if self.active:
            return
        self.active = True
        cut = next((index for index, entry in enumerate(sys.path) if entry in self._image_sites), len(sys.path))
        images, sys.path[:] = sys.path[cut:], filter(None, sys.path[:cut])
        site.addsitedir(SITE_PACKAGES)
        cpython.add_user_site(site)
        sys.path += [entry for entry in images if entry not in sys.path]
        cpython.run_customize_modules(site)
        sys.path.insert(0, "")
