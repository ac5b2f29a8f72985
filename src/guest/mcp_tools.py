"""The tools of the operator's other MCP servers, as functions.

    mcp_tools.search("open issues")
    help(mcp_tools.SERVER)
    mcp_tools.SERVER.TOOL(name=value)

A call gives the tool's structured content, or else its text, or else its list of content blocks. Pictures and text
that come beside structured content are in the result's `.content`. The host makes the call, and only while an execution
runs. A tool that is not read-only needs that execution's `confirm`.
"""

from __future__ import annotations

import contextlib
import inspect
import json
import keyword
import os
import re
import socket
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

__all__ = ["ToolError", "search"]
# As a package, so that `from mcp_tools.SERVER import TOOL` works, and a saved variable finds its tool again.
__path__: list[str] = []

_PORT = 3129
_TYPES = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "object": "dict", "null": "None"}


class ToolError(Exception):
    """The tool answered with an error, or the call was refused or did not end."""


class Structured(dict[str, Any]):
    """Structured content. `content` has the blocks that came beside it and say more."""

    content: list[dict[str, Any]]


def search(words: str = "", limit: int = 10) -> list[str]:
    """The tools that fit the words best, each with its signature and the start of its description."""
    wanted, scored = set(_words(words)), []
    for server in _servers():
        try:
            module = __getattr__(server)
            names = module.__all__
        except ToolError as error:
            print(error, file=sys.stderr)
            continue
        for name in names:
            tool = getattr(module, name)
            score = 3 * len(wanted & set(_words(f"{server} {name}"))) + len(wanted & set(_words(tool.__doc__)))
            summary = tool.__doc__.partition("\n")[0][:200]
            scored += [(-score, f"{server}.{name}{inspect.signature(tool)}: {summary}")] if score or not wanted else []
    return [line for _, line in sorted(scored)[:limit]]


def __getattr__(name: str) -> ModuleType:
    if name not in _servers():
        raise AttributeError(f"There is no MCP server {name!r}. There are: {', '.join(_servers())}.")
    __import__(f"{__name__}.{name}")
    return sys.modules[f"{__name__}.{name}"]


def __dir__() -> list[str]:
    return [*__all__, *_servers()]


def _servers() -> dict[str, str]:
    return {_identifier(name): name for name in os.environ.get("PYMCP_MCP_SERVERS", "").split()}


def _words(text: str) -> list[str]:
    return [word.lower().removesuffix("s") for word in re.findall(r"[^\W_][^\W_A-Z]*", text)]


def _identifier(name: str, taken: Any = ()) -> str:
    plain = re.sub(r"\W|^(?=\d)|^$", "_", name, flags=re.ASCII)
    while keyword.iskeyword(plain) or plain in taken:
        plain += "_"
    return plain


def _plain(value: Any) -> Any:
    """For what numpy, pandas and pathlib hand out."""
    for method in ("tolist", "isoformat", "__fspath__"):
        if hasattr(value, method):
            return getattr(value, method)()
    raise TypeError(f"A {type(value).__name__} cannot be sent to a tool. Pass what JSON can hold.")


def _ask(request: dict[str, Any]) -> Any:
    ticket = os.environ.get("PYMCP_EXECUTION", "")
    # src/guest/worker/lineage.py knows, in the interpreter that lasts. Any other process serves one execution.
    is_own = getattr(sys, "_pymcp_execution", lambda: ticket)() == ticket
    data = json.dumps({**request, "ticket": ticket, "is_own": is_own}, default=_plain, allow_nan=False)
    with socket.socket() as host:
        if host.connect_ex(("127.0.0.1", _PORT)):
            raise ToolError("A dry run makes no call to an MCP server.")
        try:
            host.sendall(data.encode())
            host.shutdown(socket.SHUT_WR)
            with host.makefile("rb") as file:
                answer = json.load(file)
        except (ConnectionError, ValueError):
            raise ToolError("The host broke off the call.") from None
    if "error" in answer:
        raise ToolError(answer["error"])
    value = answer["value"]
    if "content" in answer:
        value = Structured(value if isinstance(value, dict) else {"result": value})
        value.content = answer["content"]
    return value


class _Shown(str):
    """In a signature, without quotes."""

    def __repr__(self) -> str:
        return str(self)


def _type_of(schema: Any) -> str:
    if not isinstance(schema, dict):
        return "Any"
    if isinstance(schema.get("enum"), list):
        return f"Literal[{', '.join(map(repr, schema['enum']))}]"
    kind, branches = schema.get("type"), schema.get("anyOf") or schema.get("oneOf")
    if isinstance(kind, list) or branches:
        return " | ".join(map(_type_of, branches or [{**schema, "type": each} for each in kind or ()]))
    return f"list[{_type_of(schema.get('items'))}]" if kind == "array" else _TYPES.get(str(kind), "Any")


def _function(server: str, tool: dict[str, Any]) -> Callable[..., Any]:
    schema = tool["inputSchema"]
    required = schema.get("required", [])
    properties = {**dict.fromkeys(required), **schema.get("properties", {})}
    names: dict[str, str] = {}
    parameters, lines = [], []
    for name, each in properties.items():
        about = each if isinstance(each, dict) else {}
        default = inspect.Parameter.empty if name in required else about.get("default", _Shown("..."))
        plain = _identifier(name, names)
        names[plain] = name
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        parameters.append(inspect.Parameter(plain, kind, default=default, annotation=_Shown(_type_of(each))))
        nested = "properties" in about or "properties" in str(about.get("items")) or "$ref" in str(about)
        lines.append(f"    {plain}: {json.dumps(about) if nested else about.get('description', '')}")
    rest = _identifier("more", names)
    if schema.get("additionalProperties") or "properties" not in schema:
        parameters.append(inspect.Parameter(rest, inspect.Parameter.VAR_KEYWORD))
    signature = inspect.Signature(parameters)

    def call(*values: Any, **named: Any) -> Any:
        given = signature.bind(*values, **named).arguments
        arguments = {**given.pop(rest, {}), **{names[name]: value for name, value in given.items()}}
        return _ask({"server": server, "tool": tool["name"], "arguments": arguments})

    paragraphs: list[Any] = [
        tool.get("description") or tool.get("title") or tool["name"],
        lines and "\n".join(["Args:", *lines]),
        "$defs" in schema and f"Definitions: {json.dumps(schema['$defs'])}",
        tool.get("outputSchema") and f"Returns: {json.dumps(tool['outputSchema'])}",
        "Read-only." if tool["read_only"] else "Needs the execution's `confirm`.",
    ]
    call.__doc__ = "\n\n".join(filter(None, paragraphs)).strip()
    call.__signature__ = signature  # type: ignore[attr-defined]
    return call


class _Tools:
    """A server's tools as its module's attributes. They are listed again in each execution, and when one is missing."""

    def __init__(self, module: str) -> None:
        self._module, self._server = module, _servers()[module.partition(".")[2]]
        self._functions: dict[str, Callable[..., Any]] = {}
        self._list()

    def names(self) -> list[str]:
        self._refresh()
        return list(dict.fromkeys(function.__name__ for function in self._functions.values()))

    def find(self, name: str) -> Any:
        if name == "__all__":
            return self.names()
        is_stale = name not in self._functions or self._listed_in != os.environ.get("PYMCP_EXECUTION")
        if is_stale and not name.startswith("__"):
            self._refresh()
        if name not in self._functions:
            raise AttributeError(f"{self._server} has no tool {name!r} that may be used. mcp_tools.search finds those.")
        return self._functions[name]

    def _refresh(self) -> None:
        # A dry run or a save cannot ask, and a call says itself why its server has failed.
        with contextlib.suppress(ToolError, OSError):
            self._list()

    def _list(self) -> None:
        self._listed_in = os.environ.get("PYMCP_EXECUTION")
        functions: dict[str, Callable[..., Any]] = {}
        for tool in _ask({"server": self._server}):
            # A variable that holds a tool is saved by its name, and only if that still leads to the same function.
            function: Any = self._functions.get(tool["name"])
            if getattr(function, "definition", None) != tool:
                function = _function(self._server, tool)
                function.definition, function.__module__ = tool, self._module
                function.__name__ = function.__qualname__ = _identifier(tool["name"], functions)
            functions[tool["name"]] = functions[function.__name__] = function
        self._functions = functions


class _Servers:
    """Imports a server as a module."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        package, _, server = name.partition(".")
        return ModuleSpec(name, self) if package == __name__ and server in _servers() else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        tools, about = _Tools(module.__name__), f"The tools of the MCP server {module.__name__.partition('.')[2]}."
        vars(module).update(__doc__=about, __getattr__=tools.find, __dir__=tools.names)


sys.meta_path.append(_Servers())
