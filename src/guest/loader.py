"""Imports the guest from memory, so that an image needs nothing of ours and no path can shadow it."""

from __future__ import annotations

import marshal
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import CodeType, ModuleType
else:
    # Importing it by name would load `importlib` and `warnings`.
    ModuleSpec = type(sys.__spec__)

PACKAGE = "_pymcp"


class Bundle:
    """A finder over modules by relative file name, each as source or as marshalled code."""

    def __init__(self, files: dict[str, str | bytes]) -> None:
        self.files = files

    def _file(self, name: str) -> str | None:
        stem = "/".join(name.split(".")[1:])
        candidates = (f"{stem}.py", f"{stem}/__init__.py".lstrip("/"))
        return next((file for file in candidates if file in self.files), None)

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        file = self._file(name) if name.partition(".")[0] == PACKAGE else None
        if file is None:
            return None
        return ModuleSpec(name, self, origin=file, is_package=file.endswith("__init__.py"))  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ and module.__spec__.origin
        code: CodeType = marshal.loads(self.compiled(module.__spec__.origin))
        exec(code, module.__dict__)

    def compiled(self, file: str) -> bytes:
        content = self.files[file]
        if isinstance(content, str):
            code = compile(content, f"<pymcp>/{file}", "exec", dont_inherit=True, optimize=2)
            content = self.files[file] = marshal.dumps(code)
        return content

    def for_worker(self) -> bytes:
        return marshal.dumps({file: self.compiled(file) for file in self.files if _is_for_worker(file)})

    def whole(self) -> bytes:
        return marshal.dumps({file: self.compiled(file) for file in self.files})

    def forget_imported(self) -> None:
        for file in filter(None, [self._file(name) for name in sys.modules if name.startswith(PACKAGE)]):
            if not _is_for_worker(file):
                del self.files[file]


def _is_for_worker(file: str) -> bool:
    return file.startswith(("worker/", "shared/")) or file in ("__init__.py", "loader.py")


def start(files: dict[str, str | bytes], entry: str) -> None:
    bundle = Bundle(files)
    sys.meta_path.append(bundle)
    __import__(f"{PACKAGE}.{entry}", fromlist=["main"]).main(bundle)
