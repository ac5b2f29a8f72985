"""What a cell reads and what it may change, judged from its code. In doubt, it changes something."""

from __future__ import annotations

import ast
import re

from ...shared.typing_lite import Iterable, Iterator

# As a change: a library's own state, which any later cell may depend on. As a read: any variable.
ANYTHING = "*"
_REFLECTIVE = {"globals", "locals", "vars", "dir", "eval", "exec"}
_HARMLESS_BUILTINS = {"print", "display", "len", "repr", "str", "int", "float", "round", "range", "type", "open"}
# A method of these names leaves its object as it is, unless a cell has defined it.
_READING = re.compile(
    r"(to|read|is|as)_\w+|save\w*|head|tail|describe|info|groupby|agg|sum|mean|median|min|max|count|value_counts|n?unique|"
    r"sort_(values|index)|merge|join|query|astype|plot|hist|get|keys|values|items|copy|format|split|strip|unlink|mkdir"
)
_WRITING = re.compile(r"write\w*")
_LIBRARY_STATE = re.compile(
    r"random|seed|sample|\bset|option|[cC]onfig|style|\brc|chdir|environ|putenv|^sys\.(?!std|exit)|filter|context|"
    r"register|enable|disable|\buse\b"
)
# What these make stays as it is when it is read. An iterator or a defaultdict does not.
_MAKING_DATA = {"pandas", "numpy", "polars", "json", "math", "list", "dict", "set", "tuple", "sorted", "sum", "range"}
_MAKING_ITERATORS = re.compile(r"iter|chunksize")
_WITHOUT_STATE = ("os", "shutil", "pathlib", "glob", "json", "subprocess", "time", "math", "re", "matplotlib")
_SIMPLE = (ast.Expr, ast.Assign, ast.AnnAssign, ast.Import, ast.ImportFrom, ast.Assert, ast.Raise)
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


class Effects:
    def __init__(self) -> None:
        self.reads: set[str] = set()
        self.binds: set[str] = set()
        # With all that it binds.
        self.changes: set[str] = set()
        self.imports: set[str] = set()


class Names:
    """Takes a session's cells in order. Names that may refer to the same objects are put in one group."""

    def __init__(self) -> None:
        # What each imported name stands for.
        self._imported: dict[str, str] = {}
        self._defined: set[str] = set()
        self._groups: dict[str, str] = {}
        # The groups that may change by being read.
        self._changing: set[str] = set()

    def add(self, code: str, failed_at: int | None = None, *, in_own_function: bool = False) -> Effects:
        """`failed_at` is the line at which it raised."""
        effects = Effects()
        try:
            statements = ast.parse(code).body
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return effects
        reached = [each for each in statements if failed_at is None or each.lineno <= failed_at]
        for statement in reached:
            # Of several statements on that line, any but the last may have run.
            has_failed = statement is reached[-1] and failed_at is not None and failed_at <= (statement.end_lineno or 0)
            self._add_statement(statement, effects, has_failed and isinstance(statement, _SIMPLE), in_own_function)
        return effects

    def groups_of(self, names: Iterable[str]) -> set[str]:
        return set(map(self._group_of, names))

    def _add_statement(self, statement: ast.stmt, effects: Effects, has_failed: bool, in_own_function: bool) -> None:
        nodes = list(ast.walk(statement))
        sources = dict(_temporaries(nodes))
        reads = _loaded(statement) - sources.keys() - _HARMLESS_BUILTINS
        effects.reads |= (reads - effects.binds) | ({ANYTHING} if reads & _REFLECTIVE else set())
        binds = set() if has_failed else self._bound(statement, nodes, effects)
        changed = {name for name in reads if self._group_of(name) in self._changing}
        # A library's call that has raised has done nothing.
        undone = getattr(statement, "value", None) if has_failed and not in_own_function else None
        for node in () if isinstance(statement, _DEFINITIONS) and not statement.decorator_list else nodes:
            if isinstance(node, ast.Call) and node is not undone:
                changed |= self._changed_by_call(node)
            elif isinstance(node, (ast.Attribute, ast.Subscript)) and not isinstance(node.ctx, ast.Load):
                changed |= {ANYTHING} if _root(node) in self._imported else _loaded(node.value)
        changed |= {name for temporary in changed & sources.keys() for name in sources[temporary]}
        effects.changes |= binds | changed
        if isinstance(statement, (*_SIMPLE, *_DEFINITIONS, ast.With)):
            effects.binds |= binds
        if related := (binds | changed) - sources.keys() - self._imported.keys() - {ANYTHING}:
            first, *others = self.groups_of(related | (reads - self._imported.keys()))
            self._groups |= dict.fromkeys(others, first)
            if not self._changing.isdisjoint(others) or not all(map(self._makes_only_data, nodes)):
                self._changing.add(first)

    def _makes_only_data(self, node: ast.AST) -> bool:
        if not isinstance(node, ast.Call):
            return not isinstance(node, ast.GeneratorExp)
        if _MAKING_ITERATORS.search(" ".join([*_attributes(node.func), *(each.arg or "" for each in node.keywords)])):
            return False
        root = _root(node.func)
        is_method = isinstance(node.func, ast.Attribute) and root not in self._imported
        return is_method or self._imported.get(root, root).partition(".")[0] in _MAKING_DATA

    def _bound(self, statement: ast.stmt, nodes: list[ast.AST], effects: Effects) -> set[str]:
        names: set[str] = set()
        for node in nodes:
            if isinstance(node, (ast.Import, ast.ImportFrom)):
                for alias in node.names:
                    whole = f"{node.module}.{alias.name}" if isinstance(node, ast.ImportFrom) else alias.name
                    names.add(name := alias.asname or alias.name.partition(".")[0])
                    self._imported[name] = whole
                    effects.imports.add(whole.partition(".")[0])
            elif isinstance(node, _DEFINITIONS):
                self._defined.add(node.name)
                names.add(node.name)
            elif isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
                names.add(node.id)
        return {statement.name} if isinstance(statement, _DEFINITIONS) else names

    def _changed_by_call(self, call: ast.Call) -> set[str]:
        root = _root(call.func)
        name = call.func.attr if isinstance(call.func, ast.Attribute) else root
        receiver = set() if root == "open" else _loaded(call.func) - self._imported.keys()
        given = {each for argument in (*call.args, *call.keywords) for each in _loaded(argument)}
        if name in self._defined or root in _REFLECTIVE or any(each.arg == "inplace" for each in call.keywords):
            # What a cell's own function does inside is not looked at.
            return {ANYTHING} if name in self._defined or root in _REFLECTIVE else receiver | given
        if root in self._imported:
            path = f"{self._imported[root]}.{'.'.join(_attributes(call.func))}"
            if _LIBRARY_STATE.search(path):
                return {ANYTHING}
            if path.partition(".")[0] in _WITHOUT_STATE:
                return set()
            return given if _READING.fullmatch(name) else {root, *given}
        if isinstance(call.func, ast.Name) and name in _HARMLESS_BUILTINS:
            return set()
        if name == "sample":
            return {ANYTHING}
        return receiver if _WRITING.fullmatch(name) else given if _READING.fullmatch(name) else receiver | given

    def _group_of(self, name: str) -> str:
        group = name
        while group in self._groups:
            group = self._groups[group]
        if group != name:
            self._groups[name] = group
        return group


def _loaded(tree: ast.AST) -> set[str]:
    targets = (node.target if isinstance(node, ast.AugAssign) else node for node in ast.walk(tree))
    augmented = {id(node.target) for node in ast.walk(tree) if isinstance(node, ast.AugAssign)}
    return {
        node.id
        for node in targets
        if isinstance(node, ast.Name) and (not isinstance(node.ctx, ast.Store) or id(node) in augmented)
    }


def _temporaries(nodes: list[ast.AST]) -> Iterator[tuple[str, set[str]]]:
    """The names that a statement binds before it uses them, each with the names that its value comes from."""
    for node in nodes:
        if isinstance(node, ast.arg):
            yield node.arg, set()
        elif isinstance(node, (ast.For, ast.comprehension, ast.withitem)):
            is_with = isinstance(node, ast.withitem)
            target, source = (
                (node.optional_vars, node.context_expr) if isinstance(node, ast.withitem) else (node.target, node.iter)
            )
            origins = set() if is_with and _root(source) == "open" else _loaded(source)
            bound = (each.id for each in (ast.walk(target) if target else ()) if isinstance(each, ast.Name))
            yield from ((name, origins) for name in bound if name not in origins)


def _root(node: ast.AST) -> str:
    """`a` of `a.b(c)[d]`."""
    while isinstance(node, (ast.Attribute, ast.Subscript, ast.Call)):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node.id if isinstance(node, ast.Name) else ""


def _attributes(node: ast.AST) -> list[str]:
    return [each.attr for each in ast.walk(node) if isinstance(each, ast.Attribute)]
