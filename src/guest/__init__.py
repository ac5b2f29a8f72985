"""The Python that runs inside the sandbox: standard library only, CPython 3.10 and later."""
