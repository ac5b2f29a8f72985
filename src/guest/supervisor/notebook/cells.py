"""The code that repeats a call outside pymcp."""

from __future__ import annotations

from ...shared.layout import WORKSPACE
from ...shared.typing_lite import Iterator, Json
from .selection import Item

_START = """# These helpers do what pymcp's tools did.
import importlib as _importlib, io as _io, os as _os, pathlib as _pathlib, shutil as _shutil
import subprocess as _subprocess, sys as _sys

_WORKSPACE = _pathlib.Path.cwd()
_sys.dont_write_bytecode = True


def _forget_modules():
    # As in pymcp, an import after an edit or a reset loads the workspace's modules anew.
    own = []
    for name, module in list(_sys.modules.items()):
        fields = getattr(module, "__dict__", {})
        where = str(fields.get("__file__") or next(iter(fields.get("__path__") or ()), ""))
        if where.startswith(str(_WORKSPACE)) and "site-packages" not in where and name != "__main__":
            own.append(name)
    for name in own:
        del _sys.modules[name]"""
_HELPERS = {
    "_write": """def _write(name, text, mode="w"):
    path = _WORKSPACE / name
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, mode, encoding="utf-8", newline="") as file:
        file.write(text)
    if any(getattr(module, "__dict__", {}).get("__file__") == str(path) for module in list(_sys.modules.values())):
        _forget_modules()
    _importlib.invalidate_caches()""",
    "_delete": """def _delete(name):
    path = _WORKSPACE / name
    if path.is_dir() and not path.is_symlink():
        _shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)""",
    "_run": """def _run(*command, cwd=".", env={}, stdin=""):
    env = {**_os.environ, **env}
    done = _subprocess.run(command, cwd=_WORKSPACE / cwd, env=env, input=stdin, capture_output=True, text=True)
    print(done.stdout, end="")
    print(done.stderr, end="", file=_sys.stderr)""",
    "_enter": '''def _enter(cwd=None, env={}, stdin="", args=(), script=None):
    """Sets what one cell was given, and returns the function that takes it back."""
    folder, before, old_stdin = _os.getcwd(), {name: _os.environ.get(name) for name in env}, _sys.stdin
    _sys.argv, _sys.stdin = [script or "-c", *args], _io.TextIOWrapper(_io.BytesIO(stdin.encode()), "utf-8")
    _os.environ.update(env)
    _os.chdir(_WORKSPACE / cwd if cwd else folder)
    if script:
        globals()["__file__"] = str(_WORKSPACE / script)
        _sys.path.insert(0, str((_WORKSPACE / script).parent))

    def leave():
        _sys.stdin = old_stdin
        for name, value in before.items():
            _os.environ.pop(name, None) if value is None else _os.environ.update({name: value})
        if cwd:
            _os.chdir(folder)
        if script:
            _sys.path.remove(str((_WORKSPACE / script).parent))

    return leave''',
}


class Cell:
    def __init__(self, source: str, item: Item | None = None) -> None:
        """`item` is the call whose output it shows. A cell with none is pymcp's own."""
        self.source, self.item = source, item


def cells_of(items: list[Item]) -> list[Cell]:
    cells: list[Cell] = []
    bound: set[str] = set()
    for item in items:
        if item.kind == "reset":
            cells.append(Cell(_reset(bound)))
            bound.clear()
        elif item.kind:
            cells += _execution(item)
            bound |= item.effects.binds | item.effects.changes
        elif item.files and (lines := list(_file_changes(item.files))):
            cells.append(Cell("\n".join([f"# {_one_line(item.label)}", *lines])))
    own = "\n".join(cell.source for cell in cells if not cell.item or cell.item.kind != "inline")
    helpers = [source for name, source in _HELPERS.items() if f"{name}(" in own]
    return [Cell("\n\n\n".join([_START, *helpers])), *cells] if helpers or "_WORKSPACE" in own else cells


def literal(text: str) -> str:
    """A string's source, which keeps its lines where that is exact."""
    is_plain = "\n" in text and text.replace("\n", "").replace("\t", "").isprintable() and "\n# %%" not in text
    if is_plain and '"""' not in text and not text.endswith(('"', "\\")):
        return f'{"r" if chr(92) in text else ""}"""{text}"""'
    return repr(text)


def _execution(item: Item) -> Iterator[Cell]:
    inputs = item.inputs or {}
    script = _relative(inputs.get("script_path"))
    given = {"cwd": _relative(inputs.get("cwd")), "env": inputs.get("env"), "stdin": inputs.get("stdin")}
    values = "".join(f"globals()[{name!r}] = {value!r}\n" for name, value in inputs.get("globals", {}).items())
    if item.kind != "inline":
        python = [repr(script)] if script and not values else ['"-c"', literal(values + item.code)]
        command = ['"bash", "-c"', literal(item.code)] if item.kind == "shell" else ["_sys.executable", *python]
        yield Cell(f"_run({', '.join([*command, *map(repr, inputs.get('args', ())), *_keywords(given)])})", item)
        return
    keywords = _keywords({**given, "args": inputs.get("args"), "script": script})
    if values or keywords:
        entering = f"_leave = _enter({', '.join(keywords)})" if keywords else ""
        yield Cell(f"# The next cell was given this.\n{values}{entering}".rstrip())
    yield Cell(item.code, item)
    if keywords:
        yield Cell("_leave()")


def _file_changes(files: Json) -> Iterator[str]:
    yield from (f"_delete({path!r})" for path in files["deleted"])
    yield from (f"(_WORKSPACE / {path!r}).mkdir(parents=True, exist_ok=True)" for path in files["folders"])
    yield from (f"_write({path!r}, {literal(text)})" for path, text in files["written"].items())
    yield from (f'_write({path!r}, {literal(text)}, "a")' for path, text in files["appended"].items())


def _reset(names: set[str]) -> str:
    return (
        "# The session was reset here, which dropped its variables.\n"
        f"for _name in {sorted(name for name in names if name.isidentifier())!r}:\n"
        "    globals().pop(_name, None)\n"
        "_forget_modules()\n"
        "_os.chdir(_WORKSPACE)"
    )


def _keywords(given: Json) -> list[str]:
    return [f"{name}={value!r}" for name, value in given.items() if value]


def _relative(path: str | None) -> str | None:
    return path and ("." if path == WORKSPACE else path.removeprefix(f"{WORKSPACE}/"))


def _one_line(text: str) -> str:
    return "".join(char if char.isprintable() else " " for char in text)
