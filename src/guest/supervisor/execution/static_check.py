"""Looks for code that deletes a file or starts a program.

This is a guard-rail against accidents. Code that wants to hide from it can; the sandbox and undo do not depend on it.
"""

from __future__ import annotations

import ast
import re

from ...shared.typing_lite import Json
from . import routine

_MODULES = {
    "os",
    "posix",
    "shutil",
    "subprocess",
    "pty",
    "asyncio",
    "importlib",
    "builtins",
    "multiprocessing",
    "tempfile",
    "pathlib",
}
_EFFECTS = {
    "deletes": re.compile(r"(os|posix)\.(remove|unlink|rmdir|removedirs)|shutil\.rmtree"),
    "starts": re.compile(
        r"(os|posix)\.(system|popen|exec[lv]p?e?|spawn[lv]p?e?|posix_spawnp?)|pty\.spawn"
        r"|subprocess\.(run|call|check_call|check_output|Popen|getoutput|getstatusoutput)"
        r"|asyncio\.(subprocess\.)?create_subprocess_(exec|shell)"
    ),
}
_TAKES_A_COMMAND = re.compile(r"os\.(system|popen)|subprocess\.\w+")
# On any object, as these names belong to pathlib. `remove` and `drop` belong to lists and tables too.
_DELETING_METHODS = {"unlink", "rmdir", "rmtree"}
_SHARED_MEMORY = "multiprocessing.shared_memory"
_STAR = "*"
# The meaning of a path that the code has made for itself in /tmp.
_TEMPORARY = "tempfile.<own>"
_MAKERS = re.compile(r"tempfile\.(mkdtemp|mkstemp|TemporaryDirectory|NamedTemporaryFile)")
_JOINERS = ("os.path.join", "pathlib.Path", "builtins.str")


class StaticCheck(ast.NodeVisitor):
    """`aliases` maps a name to the dotted name that it stands for, and carries over from cell to cell."""

    def __init__(self, aliases: dict[str, str]) -> None:
        self.aliases = dict(aliases)
        self.findings: list[Json] = []
        # The names that are given a value once, and otherwise only handed to a call that starts a program.
        self._commands: dict[str, ast.expr] = {}

    def visit_Module(self, node: ast.Module) -> None:
        # A function may use a name that is imported further down.
        for inner in ast.walk(node):
            if isinstance(inner, (ast.Import, ast.ImportFrom)):
                self.visit(inner)
        self._commands = self._commands_in(node)
        self.generic_visit(node)

    def visit_Import(self, node: ast.Import) -> None:
        for name in node.names:
            top = name.name.partition(".")[0]
            self._bind(name.asname or top, name.name if name.asname else top)

    def visit_ImportFrom(self, node: ast.ImportFrom) -> None:
        for name in node.names:
            if name.name != _STAR:
                self._bind(name.asname or name.name, f"{node.module}.{name.name}")
            elif node.module in _MODULES:
                for word in getattr(__import__(node.module), "__all__", ()):
                    if _effect(f"{node.module}.{word}"):
                        self._bind(word, f"{node.module}.{word}")

    def visit_Assign(self, node: ast.Assign) -> None:
        meaning = _TEMPORARY if self._is_temporary(node.value) else self._meaning(node.value)
        self.generic_visit(node)
        for target in node.targets:
            # mkstemp gives a descriptor and a path.
            named = (
                target.elts[-1] if isinstance(target, ast.Tuple) and target.elts and meaning == _TEMPORARY else target
            )
            if isinstance(named, ast.Name) and meaning and meaning != "builtins.str":
                self._bind(named.id, meaning)

    def visit_Name(self, node: ast.Name) -> None:
        if isinstance(node.ctx, ast.Load):
            self._judge(node, self._meaning(node))
        elif self.aliases.get(node.id) == _TEMPORARY:
            del self.aliases[node.id]

    def visit_arg(self, node: ast.arg) -> None:
        if self.aliases.get(node.arg) == _TEMPORARY:
            del self.aliases[node.arg]
        self.generic_visit(node)

    def visit_withitem(self, node: ast.withitem) -> None:
        self.generic_visit(node)
        if isinstance(node.optional_vars, ast.Name) and self._is_temporary(node.context_expr):
            self._bind(node.optional_vars.id, _TEMPORARY)

    def visit_Attribute(self, node: ast.Attribute) -> None:
        meaning = self._meaning(node)
        in_memory = (meaning or "").startswith(_SHARED_MEMORY)
        harmless = in_memory or self._is_temporary(node.value)
        if not self._judge(node, meaning) and node.attr in _DELETING_METHODS and not harmless:
            self._report(node, "deletes", f".{node.attr}")
        self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> None:
        called = self._meaning(node.func)
        if _effect(called or "") == "deletes" and node.args and self._is_temporary(node.args[0]):
            for argument in (*node.args, *node.keywords):
                self.visit(argument)
            return
        if called and _effect(called) == "starts" and self._is_routine(called, node):
            self._report(node.func, "starts", called, routine=True)
            for argument in (*node.args, *node.keywords):
                self.visit(argument)
            return
        if called == "builtins.getattr":
            self._judge(node, self._meaning(node))
        elif called in ("builtins.exec", "builtins.eval") and (text := _text(node, 0)):
            self._visit_text(text, node)
        self.generic_visit(node)

    def _commands_in(self, module: ast.Module) -> dict[str, ast.expr]:
        values: dict[str, ast.expr] = {}
        uses: dict[str, int] = {}
        for node in ast.walk(module):
            if isinstance(node, ast.Assign) and isinstance(target := node.targets[0], ast.Name):
                values[target.id] = node.value
            elif isinstance(node, (ast.Name, ast.arg)):
                name = node.id if isinstance(node, ast.Name) else node.arg
                uses[name] = uses.get(name, 0) + 1
            elif isinstance(node, ast.Call) and node.args and isinstance(first := node.args[0], ast.Name):
                uses[first.id] = uses.get(first.id, 0) - (_effect(self._meaning(node.func) or "") == "starts")
        return {name: value for name, value in values.items() if uses[name] == 1}

    def _is_routine(self, called: str, call: ast.Call) -> bool:
        if not call.args or not _TAKES_A_COMMAND.fullmatch(called):
            return False
        if any(keyword.arg in ("executable", None) for keyword in call.keywords):
            return False
        command = call.args[0]
        command = self._commands.get(command.id, command) if isinstance(command, ast.Name) else command
        if isinstance(command, (ast.List, ast.Tuple)):
            return routine.is_routine([_word(each) for each in command.elts])
        if isinstance(command, ast.Call) and isinstance(command.func, ast.Attribute) and command.func.attr == "split":
            command = command.args[0] if command.args else command.func.value
        return routine.is_routine_line(_word(command))

    def _visit_text(self, text: str, call: ast.Call) -> None:
        try:
            tree = ast.parse(text.strip())
        except (SyntaxError, ValueError):
            return
        self.visit(ast.increment_lineno(tree, call.lineno - 1))

    def _is_temporary(self, node: ast.expr) -> bool:
        if isinstance(node, ast.Constant):
            return isinstance(node.value, str) and bool(re.fullmatch(r"/tmp/(?!home\b)(?!.*\.\.)[^/.].*", node.value))
        if isinstance(node, ast.Attribute):
            return node.attr == "name" and self._is_temporary(node.value)
        if isinstance(node, ast.BinOp):
            return isinstance(node.op, ast.Div) and self._is_temporary(node.left) and _stays_below(node.right)
        if not isinstance(node, ast.Call):
            return isinstance(node, ast.Name) and self.aliases.get(node.id) == _TEMPORARY
        called = self._meaning(node.func) or ""
        if _MAKERS.fullmatch(called):
            return len(node.args) < 3 and all(keyword.arg not in ("dir", None) for keyword in node.keywords)
        first, *rest = node.args or [node.func]
        return called in _JOINERS and self._is_temporary(first) and all(map(_stays_below, rest))

    def _bind(self, name: str, meaning: str) -> None:
        if meaning.partition(".")[0] in _MODULES:
            self.aliases[name] = meaning

    def _meaning(self, node: ast.expr) -> str | None:
        if isinstance(node, ast.Name):
            builtin = f"builtins.{node.id}" if node.id in ("getattr", "exec", "eval", "__import__", "str") else None
            return self.aliases.get(node.id, node.id if node.id in _MODULES else builtin)
        if isinstance(node, ast.Attribute):
            owner = self._meaning(node.value)
            return owner and f"{owner}.{node.attr}"
        if not isinstance(node, ast.Call):
            return None
        called = self._meaning(node.func) or ""
        if called in ("builtins.__import__", "importlib.import_module"):
            return _text(node, 0)
        if called == "builtins.getattr" and (attribute := _text(node, 1)):
            owner = self._meaning(node.args[0])
            return owner and f"{owner}.{attribute}"
        return _SHARED_MEMORY if called.startswith(_SHARED_MEMORY) else None

    def _judge(self, node: ast.expr, meaning: str | None) -> bool:
        effect = _effect(meaning or "")
        if effect and meaning:
            self._report(node, effect, meaning)
        return bool(effect)

    def _report(self, node: ast.expr, effect: str, call: str, **more: bool) -> None:
        finding = {"line": node.lineno, "effect": effect, "call": call, **more}
        if finding not in self.findings[-20:]:
            self.findings.append(finding)


def _effect(meaning: str) -> str | None:
    return next((effect for effect, pattern in _EFFECTS.items() if pattern.fullmatch(meaning)), None)


def _word(node: ast.expr) -> str:
    if isinstance(node, ast.JoinedStr):
        return "".join(_word(each.value if isinstance(each, ast.FormattedValue) else each) for each in node.values)
    if isinstance(node, ast.Attribute) and node.attr == "executable":
        return routine.PYTHON
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else routine.UNKNOWN


def _stays_below(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and isinstance(node.value, str) and not re.match(r"/|.*\.\.", node.value)


def _text(call: ast.Call, position: int) -> str | None:
    argument = call.args[position] if position < len(call.args) else None
    return argument.value if isinstance(argument, ast.Constant) and isinstance(argument.value, str) else None
