"""What the cells' code names. From that a save tells what they can have changed, and what it cannot keep."""

from __future__ import annotations

import sys
from types import ModuleType

from ..shared.cpython import ast
from ..shared.typing_lite import Any, Json


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# With one of these, code can reach a variable that it does not name.
REFLECTION = _words(
    "exec eval globals locals __main__ __globals__ f_globals f_locals get_objects get_referrers getclosurevars"
)
# Calling these changes nothing in the process, except for its folder, environment and the like.
STATELESS = _words(
    "base64 binascii bisect cmath collections datetime glob hashlib heapq itertools json math os os.path pathlib "
    "posixpath pprint re shutil string struct textwrap time unicodedata"
)
_NOT_SIMPLE = REFLECTION | _words(
    "getattr setattr delattr vars compile id help sys builtins warnings random gi_frame tb_frame ag_frame attrgetter"
)
_DEFINITIONS = _words("FunctionDef AsyncFunctionDef ClassDef TypeAlias")
_RUNS_LATER = _DEFINITIONS | _words("Lambda GeneratorExp")
_NOT_SIMPLE_NODES = _DEFINITIONS | _words("AnnAssign AsyncFor AsyncWith Await Match")
MUTATORS = _words("add append clear discard extend insert pop remove setdefault update")
_PUNCTUATION = {code: " " for code in range(128) if not chr(code).isalnum() and chr(code) != "_"}
# Stands for an attribute whose name is worked out as the code runs.
ANY = "*"
# Among the words, it stands for code that was put together as a cell ran.
UNREAD = "exec()"


class Usage:
    """A cell is simple if it can reach nothing but the variables that it names, and stateless modules."""

    def __init__(self) -> None:
        # By variable: the last cell that has named it in its code, and in a string.
        self.named: dict[str, int] = {}
        self.quoted: dict[str, int] = {}
        self.last_not_simple = 0
        # By name: the module and attribute that `from ... import` took it from. A star's name is its module's, starred.
        self.imported: dict[str, list[str]] = {}
        self.modules: set[str] = set()
        self.words: set[str] = set()
        # The variables that functions name, which any later call may run.
        self.deferred: set[str] = set()
        # The attributes that code sets: on `self`, and on anything else.
        self.own_attributes: set[str] = set()
        self.attributes: set[str] = set()
        # Each as `module:a.b`: what code calls in modules, what it sets there, and the containers that it changes.
        self.calls: set[str] = set()
        self.patches: set[str] = set()
        self.filled: set[str] = set()

    def facts(self) -> Json:
        """What outlasts the interpreter."""
        return {name: sorted(value) for name, value in vars(self).items() if type(value) is set}

    def recall(self, facts: Json) -> None:
        for name in self.facts().keys() & facts.keys():
            vars(self)[name].update(facts[name])

    def note(self, nodes: list[Any], count: int, namespace: dict[str, Any]) -> None:
        """After the cell has run, when its names stand for the modules that it has imported."""
        paths: list[tuple[set[str], list[str]]] = []
        aliases: dict[str, str] = {}
        words: set[str] = set()
        simple, waiting = True, [(node, False) for node in nodes]
        while waiting:
            node, later = waiting.pop()
            kind = type(node).__name__
            if kind == "Constant":
                quoted = node.value.translate(_PUNCTUATION).split() if type(node.value) is str else ()
                self._name([word for word in quoted if word in namespace], self.quoted, count, later)
                words.update(["__name__"] if "__main__" in quoted else ())
                continue
            if kind == "Name":
                self._name([node.id], self.named, count, later)
                words.add(node.id)
                continue
            if kind in ("Import", "ImportFrom"):
                simple &= self._note_import(node, count, aliases)
                continue
            if kind == "Attribute":
                # `model.eval()` is no reflection.
                words.update([node.attr] if node.attr not in ("eval", "exec", "compile", "id") else ())
                simple &= not node.attr.startswith("_") and type(node.ctx) is ast.Load
            elif kind == "keyword" and node.arg:
                self.words.add(f"{node.arg}=")
            elif kind == "Call" and _dotted(node.func) == ["vars"] and not node.args:
                words.add("globals")
            elif kind == "Call" and _dotted(node.func) in (["exec"], ["eval"]) and node.args:
                inner = _written_out(node)
                words.update([UNREAD] if inner is None else ())
                waiting += [(each, later) for each in inner or ()]
            elif type(name := getattr(node, "name", None)) is str:
                self._name([name], self.named, count, later=False)
                words.add(name)
            simple &= kind not in _NOT_SIMPLE_NODES
            paths += self._paths_of(kind, node)
            for value in map(vars(node).get, node._fields):
                for child in value if type(value) is list else [value]:
                    if isinstance(child, ast.AST):
                        waiting.append((child, later or kind in _RUNS_LATER))
        if "__name__" in words and not words.isdisjoint(("modules", "__import__", "import_module")):
            words.add("__main__")
        self.words |= words
        if not simple or not words.isdisjoint(_NOT_SIMPLE) or any(word.startswith("__") for word in words):
            self.last_not_simple = count
        for found, (root, *rest) in paths:
            if start := self._origin(root, namespace, aliases):
                found.add(target := f"{start[0]}:{'.'.join([*start[1:], *rest])}")
                if found is self.filled and rest and target != "os:environ":
                    self.last_not_simple = count

    def _name(self, names: list[str], table: dict[str, int], count: int, later: bool) -> None:
        for name in names:
            table[name] = count
        if later:
            self.deferred.update(names)

    def _note_import(self, node: Any, count: int, aliases: dict[str, str]) -> bool:
        """Says whether it is simple."""
        source = getattr(node, "module", None)
        for each in node.names:
            name = each.asname or each.name.partition(".")[0]
            self.named[name] = count
            self.words.add(each.name)
            if source:
                self.imported[name.replace("*", f"*{source}")] = [source, each.name]
            else:
                aliases[name] = each.name if each.asname else name
        modules = [source] if source else [each.name for each in node.names]
        self.modules.update(modules)
        self.words.update(modules)
        return not source and STATELESS.issuperset(modules)

    def _paths_of(self, kind: str, node: Any) -> list[tuple[set[str], list[str]]]:
        """The dotted names that a node calls, sets or fills, each with the set that is to have it."""
        if kind == "Attribute" and type(node.ctx) is not ast.Load:
            return self._setting(_dotted(node.value), node.attr)
        if kind == "Subscript" and type(node.ctx) is not ast.Load:
            return self._filling(node.value)
        if kind != "Call":
            return []
        called = _dotted(node.func)
        if called in (["setattr"], ["delattr"]) and len(node.args) > 1:
            name = getattr(node.args[1], "value", None)
            return self._setting(_dotted(node.args[0]), name if type(name) is str else ANY)
        is_mutator = type(node.func) is ast.Attribute and node.func.attr in MUTATORS
        return [(self.calls, called)] * bool(called) + (self._filling(node.func.value) if is_mutator else [])

    def _setting(self, owner: list[str], attribute: str) -> list[tuple[set[str], list[str]]]:
        (self.own_attributes if owner == ["self"] else self.attributes).add(attribute)
        return [(self.patches, [*owner, attribute])] if owner else []

    def _filling(self, container: Any) -> list[tuple[set[str], list[str]]]:
        while type(container) is ast.Subscript:
            container = container.value
        path = _dotted(container)
        if type(container) is ast.Call and _dotted(container.func) == ["vars"] and container.args:
            return self._setting(_dotted(container.args[0]), ANY)
        if path[-1:] == ["__dict__"]:
            return self._setting(path[:-1], ANY)
        return [(self.filled, path)] if path else []

    def _origin(self, name: str, namespace: dict[str, Any], aliases: dict[str, str]) -> list[str]:
        """The module that a name leads into, and the attributes on the way."""
        if name not in namespace:
            return [aliases[name]] if name in aliases else self.imported.get(name, ["builtins", name] * (name == "id"))
        value = namespace[name]
        if issubclass(type(value), ModuleType):
            return [str(object.__getattribute__(value, "__dict__").get("__name__"))]
        module, attribute = self.imported.get(name, ("", ""))
        is_its_own = type(sys.modules.get(module)) is ModuleType and vars(sys.modules[module]).get(attribute) is value
        return [module, attribute] if is_its_own else []


def _written_out(call: Any) -> list[Any] | None:
    """The statements that `exec` or `eval` is given, if they are a literal that runs with the cell's own names."""
    text = getattr(call.args[0], "value", None)
    if type(text) is not str or len(call.args) > 1 or call.keywords:
        return None
    try:
        return list(compile(text.strip(), "<exec>", "exec", ast.PyCF_ONLY_AST).body)  # type: ignore[attr-defined]
    except (SyntaxError, ValueError):
        return None


def _dotted(node: Any) -> list[str]:
    """Empty for anything but `a.b.c`."""
    names = []
    while type(node) is ast.Attribute:
        names.append(node.attr)
        node = node.value
    return [node.id, *reversed(names)] if type(node) is ast.Name else []
