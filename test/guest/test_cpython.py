"""Each private API against what the public one does. pythons.test.ts runs this on the oldest and newest Python."""

import ast
import collections.abc
import heapq
import importlib.machinery
import json
import linecache
import marshal
import signal
import socket
import sqlite3
import subprocess
import sys
import threading
from pathlib import Path

import cloudpickle
import pytest

from guest.shared import cpython
from guest.shared.typing_lite import NamedTuple

GUEST = Path(__file__).parents[2] / "src/guest"
SOURCES = {str(path.relative_to(GUEST)): path.read_text() for path in GUEST.rglob("*.py")}
PUBLIC = {"ast": ast, "heapq": heapq, "signal": signal, "socket": socket}


def printed(code, *args):
    """For what changes the whole interpreter. The guest is loaded from memory, as in a sandbox."""
    boot = (
        "import marshal, sys; files = marshal.loads(sys.stdin.buffer.read()); loader = {}\n"
        "exec(files['loader.py'], loader); sys.meta_path.append(loader['Bundle'](files))\n"
        "from _pymcp.shared import cpython\n"
    )
    files = marshal.dumps(SOURCES)
    argv = [sys.executable, "-I", "-S", "-c", boot + code, *map(str, args)]
    return subprocess.run(argv, input=files, stdout=subprocess.PIPE, check=True).stdout.decode().strip()


def imports(text):
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Import):
            yield from (name.name for name in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module


def test_no_other_file_imports_a_private_module():
    found = {(file, name) for file, text in SOURCES.items() for name in imports(text) if name.startswith("_")}
    others = {(file, name) for file, name in found if name != "__future__" and file != "shared/cpython.py"}
    assert others == {("pod.py", "_signal"), ("pod.py", "_socket")}


def test_the_c_modules_have_all_that_the_guest_takes_from_them():
    """The type checker sees the public modules, which have more."""
    used = set()
    for file, text in SOURCES.items():
        nodes = list(ast.walk(ast.parse(text)))
        ours = [node for node in nodes if isinstance(node, ast.ImportFrom) and (node.module or "").endswith("cpython")]
        names = {"_signal", "_socket"} if file == "pod.py" else {name.name for node in ours for name in node.names}
        for node in nodes:
            if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name) and node.value.id in names:
                used.add((node.value.id.lstrip("_"), node.attr))
    assert {module for module, _ in used} >= PUBLIC.keys()
    assert [(module, name) for module, name in used if not hasattr(getattr(cpython, module), name)] == []


def test_the_classes_are_the_public_ones():
    machinery = importlib.machinery
    assert (cpython.PathFinder, cpython.SourceFileLoader) == (machinery.PathFinder, machinery.SourceFileLoader)
    assert (cpython.deque, cpython.abc.Callable) == (collections.deque, collections.abc.Callable)


def test_a_named_tuple_has_its_fields():
    class Pair(NamedTuple):
        __annotations__ = {"left": "int", "right": "int"}

    assert (Pair(1, 2).left, Pair(1, 2).right, Pair(1, 2)) == (1, 2, (1, 2))


def test_json():
    value = {"é": [1, 2.5, None, True, ("\udce9",)]}
    text = "".join(cpython.json_encoder()(value, 0))
    assert text == json.dumps(value, separators=(",", ":"))
    assert cpython.json_scanner()(text, 0) == (json.loads(text), len(text))
    assert cpython.json_scanner()("[NaN,-Infinity]", 0)[0] == [None, None]
    with pytest.raises(ValueError):
        cpython.json_encoder()(float("nan"), 0)


def test_bad_json_is_a_value_error_where_json_is_not_loaded():
    code = "from _pymcp.shared import codec\ntry: codec.decode(b'{1')\nexcept ValueError: print('refused')"
    assert printed(code) == "refused"


def test_accept():
    server = cpython.socket.socket()
    server.bind(("127.0.0.1", 0))
    server.listen()
    with socket.create_connection(server.getsockname()) as client, socket.socket(fileno=cpython.accept(server)) as peer:
        client.sendall(b"!")
        assert peer.recv(1) == b"!"
    server.close()


def test_thread_count():
    before, seen = cpython.thread_count(), []
    thread = threading.Thread(target=lambda: seen.append(cpython.thread_count()))
    thread.start()
    thread.join()
    assert seen == [before + 1]
    assert printed("print(cpython.thread_count())") == "0"


def test_the_fork_lists_are_the_interpreters_own():
    code = """
import os
lists, calls = cpython.at_fork_lists(), []
for when in ("before", "after_in_parent", "after_in_child"):
    os.register_at_fork(**{when: lambda when=when: calls.append(when)})
for each in lists: each[-1]()
for each in lists: each.clear()
os.waitpid(os.fork() or os._exit(0), 0)
print(*calls)"""
    assert printed(code) == "before after_in_parent after_in_child"


def test_a_namespace_package_finds_a_folder_that_came_later(tmp_path):
    (tmp_path / "one/space").mkdir(parents=True)
    (tmp_path / "two").mkdir()
    code = """
import os
from _pymcp.worker.importing import forget_listings
sys.path += [f"{sys.argv[1]}/one", f"{sys.argv[1]}/two"]
import space
os.mkdir(f"{sys.argv[1]}/two/space")
forget_listings()
print(len(space.__path__))"""
    assert printed(code, tmp_path) == "2"


def test_fork_is_the_default_and_the_user_can_still_choose():
    start = "import multiprocessing as m; cpython.fork_by_default(m.context)\n"
    assert printed(f"{start}print(m.get_start_method())") == "fork"
    assert printed(f"{start}m.set_start_method('spawn'); print(m.get_start_method())") == "spawn"


def test_sqlite_is_seen_once_it_is_loaded():
    assert cpython.loaded_sqlite().Connection is sqlite3.Connection
    assert printed("print(cpython.loaded_sqlite())") == "None"


def test_remembered_source_outlives_a_check_of_the_cache():
    cpython.remember_source(linecache, "<cell 1>", "one\ntwo")
    linecache.checkcache()
    assert linecache.getline("<cell 1>", 2) == "two\n"
    cpython.forget_source(linecache, "<cell 1>")
    assert linecache.getline("<cell 1>", 2) == ""


def test_the_steps_of_site(tmp_path):
    (tmp_path / "user").mkdir()
    (tmp_path / "a.pth").write_text("import sys; print('pth')\n")
    for name in ("sitecustomize", "usercustomize"):
        (tmp_path / f"user/{name}.py").write_text(f"print({name!r})")
    code = """
import site
site.ENABLE_USER_SITE, site.USER_SITE = True, f"{sys.argv[1]}/user"
cpython.run_pth_file(site, sys.argv[1], "a.pth")
cpython.add_user_site(site)
sys.path.insert(0, sys.path.pop(sys.path.index(site.USER_SITE)))
cpython.run_customize_modules(site)"""
    assert printed(code, tmp_path).split() == ["pth", "sitecustomize", "usercustomize"]


def test_every_module_loads():
    modules = [file.removesuffix(".py").removesuffix("/__init__").replace("/", ".") for file in SOURCES]
    code = "sys.path.append(sys.argv[1])\nfor name in sys.argv[2:]: __import__(f'_pymcp.{name}')\nprint('loaded')"
    assert printed(code, Path(cloudpickle.__file__).parents[1], *modules) == "loaded"


@pytest.mark.parametrize("entry", ["worker.main", "supervisor.main, _pymcp.supervisor.handlers.execute"])
def test_a_start_loads_none_of_the_heavy_modules(entry):
    loaded = set(printed(f"import _pymcp.{entry}; print(*sys.modules)").split())
    # Before 3.13, `linecache` itself loads `tokenize`, and with it `re`.
    spared = {"re"} if entry == "worker.main" and sys.version_info < (3, 13) else set()
    assert loaded & {"ast", "asyncio", "hashlib", "json", "re", "signal", "socket", "typing"} <= spared
