"""Functions and classes that no import would bring back, and the instances of the user's classes."""

from __future__ import annotations

import abc
import collections
import functools
import importlib
import marshal
import sys
import types
from types import CellType, FunctionType, MemberDescriptorType, ModuleType
from typing import Any

from ...shared import cpython
from .reducing import Call, Notes, Reduction, attributes_of, is_from_a_cell, is_in_python, is_users, rebuilder, reduces

_ATTRIBUTES = ("__qualname__", "__module__", "__doc__", "__defaults__", "__kwdefaults__", "__dict__", "__type_params__")
_MADE_WITH_THE_CLASS = ("__dict__", "__weakref__", "__slotnames__", "_abc_impl")
_UNNAMED_TYPES = {kind: name for name, kind in vars(types).items() if type(kind) is type}
_DISPATCHER: Any = functools.singledispatch(abs)
_IMMUTABLE = (tuple, int, float, str, bytes)
_MAPPINGS = (dict, collections.OrderedDict, collections.Counter, collections.defaultdict)
_BASES = (object, list, set, *_IMMUTABLE, *_MAPPINGS)
_PICKLE_HOOKS = ("__reduce_ex__", "__reduce__", "__getstate__", "__setstate__")
_CALLED_BY_PICKLE = ("__new__", "__getattr__", "__getattribute__", "__setattr__")


def is_importable(definition: Any) -> bool:
    found: Any = None if is_from_a_cell(definition) else sys.modules.get(definition.__module__)
    for name in definition.__qualname__.split("."):
        found = getattr(found, name, None)
    return found is definition


def _by_cloudpickle(value: object) -> Reduction:
    """It takes long to import, so it is asked only for what is rare."""
    import io

    import cloudpickle  # type: ignore[import-not-found]

    pickler = cloudpickle.Pickler(io.BytesIO())
    reduced = pickler.reducer_override(value)
    if reduced is NotImplemented and type(value) in pickler.dispatch_table:
        reduced = pickler.dispatch_table[type(value)](value)
    return None if reduced is NotImplemented else tuple(reduced)


@reduces("typing.TypeVar")
def _type_variable(value: Any, _: Notes) -> Reduction:
    if not getattr(value, "__infer_variance__", False):
        return _by_cloudpickle(value)
    # As in `def first[T]`, which cloudpickle does not know.
    options = {name: getattr(value, f"__{name}__") for name in ("bound", "default") if hasattr(value, f"__{name}__")}
    kind: Any = type(value)
    return functools.partial(kind, infer_variance=True, **options), (value.__name__, *value.__constraints__)


@reduces("typing.TypeAliasType")
def _type_alias(alias: Any, _: Notes) -> Reduction:
    parts = type(alias), alias.__name__, alias.__value__, alias.__type_params__
    return (type_alias, parts) if is_from_a_cell(alias) else None


@rebuilder
def type_alias(*parts: object) -> object:
    """It takes its module from its caller."""
    return eval("parts[0](*parts[1:3], type_params=parts[3])", {"__name__": "__main__", "parts": parts})


@reduces("builtins.module")
def _module(module: ModuleType, _: Notes) -> Reduction:
    if sys.modules.get(module.__name__) is module:
        return importlib.import_module, (module.__name__,)
    return _by_cloudpickle(module)


@reduces("builtins.function")
def _function(function: FunctionType, notes: Notes) -> Reduction:
    """Its globals stay the very ones, so that it sees them change."""
    scope: object = function.__globals__
    if scope is not notes.namespace:
        if is_importable(function) and id(function) not in notes.patched:
            return None
        if is_generic(function):
            return _generic_function(function)
        module = sys.modules.get(function.__globals__.get("__name__", ""))
        if getattr(module, "__dict__", None) is not scope:
            return _by_cloudpickle(function)
        scope = Call(vars, module)
    # From 3.14 on they are worked out when asked for, and may name what does not exist.
    annotations = ["__annotate__" if getattr(function, "__annotate__", None) else "__annotations__"]
    attributes = {name: getattr(function, name) for name in (*_ATTRIBUTES, *annotations) if hasattr(function, name)}
    return FunctionType, (function.__code__, scope, function.__name__, None, function.__closure__), (None, attributes)


def is_generic(value: object) -> bool:
    return type(value) is FunctionType and value.__code__ is _DISPATCHER.__code__


def _generic_function(function: Any) -> Reduction:
    return functools.singledispatch, (function.__wrapped__,), dict(function.registry), None, None, register_all


@rebuilder
def register_all(function: Any, registry: dict[type, object]) -> None:
    for kind, implementation in registry.items():
        function.register(kind, implementation)


@reduces("functools._lru_cache_wrapper")
def _cached_function(function: Any, notes: Notes) -> Reduction:
    is_copied = not is_importable(function) or id(function) in notes.patched
    if function.cache_info().currsize and (is_copied or is_users(function.__module__)):
        notes.differs(f"has lost what `{function.__name__}` had cached")
    if not is_copied:
        return None
    return cached, (function.__wrapped__, function.cache_parameters())


@rebuilder
def cached(function: Any, options: dict[str, Any]) -> object:
    return functools.lru_cache(**options)(function)


@reduces("builtins.builtin_function_or_method")
def _built_in(function: Any, _: Notes) -> Reduction:
    """One that a cell has put another in the place of. Modules are patched only after the variables are loaded."""
    module = sys.modules.get(function.__module__)
    if module and type(function.__self__) is ModuleType and getattr(module, function.__name__, None) is not function:
        return getattr, (module, function.__name__)
    return None


@reduces("builtins.code")
def _code(code: types.CodeType, notes: Notes) -> Reduction:
    notes.code_files.add(code.co_filename)
    return marshal.loads, (marshal.dumps(code),)


@reduces("builtins.cell")
def _cell(cell: CellType, _: Notes) -> Reduction:
    try:
        return CellType, (), (None, {"cell_contents": cell.cell_contents})
    except ValueError:
        return CellType, ()


@reduces("builtins.method")
def _method(method: types.MethodType, _: Notes) -> Reduction:
    return types.MethodType, (method.__func__, method.__self__)


@reduces("builtins.classmethod", "builtins.staticmethod")
def _wrapped_method(method: Any, _: Notes) -> Reduction:
    return type(method), (method.__func__,)


@reduces("builtins.property")
def _property(value: property, _: Notes) -> Reduction:
    return new_property, (type(value), value.fget, value.fset, value.fdel, value.__doc__), attributes_of(value) or None


@rebuilder
def new_property(kind: type[property], *parts: Any) -> property:
    made = property.__new__(kind)
    property.__init__(made, *parts)
    return made


@reduces("_abc._abc_data")
def _caches_of_a_class(*_: object) -> Reduction:
    """From 3.14 on, a method's annotations hold the whole body of its class."""
    return tuple, ()


@reduces("builtins.type")
def _class(kind: Any, notes: Notes) -> Reduction:
    if is_importable(kind):
        return None
    if kind in _UNNAMED_TYPES:
        return getattr, (types, _UNNAMED_TYPES[kind])
    if _maker_of(type(kind)) not in (type, abc.ABCMeta) or kind.__module__ == "builtins":
        return _of_a_librarys_metaclass(kind, notes)
    body = {
        name: value
        for name, value in vars(kind).items()
        if name not in _MADE_WITH_THE_CLASS and not (type(value) is MemberDescriptorType and value.__objclass__ is kind)
    }
    first = {name: body[name] for name in ("__module__", "__slots__", "__orig_bases__") if name in body}
    # An instance among its attributes needs the methods as it is loaded.
    methods = [Call(define, kind, {name: value}) for name, value in body.items() if type(value) is FunctionType]
    registered = [Call(abc.ABCMeta.register, kind, each) for each in cpython.virtual_subclasses(kind)]
    parts = type(kind), kind.__name__, kind.__bases__, {**first, "__qualname__": kind.__qualname__}
    return bare_class, parts, (methods, body, registered), None, None, complete_class


def _maker_of(metaclass: type) -> Any:
    return next(each for each in metaclass.__mro__ if not is_from_a_cell(each) and issubclass(each, type))


@rebuilder
def bare_class(metaclass: type, name: str, bases: tuple[type, ...], body: dict[str, Any]) -> type:
    """What the cells' metaclasses and `__init_subclass__` once did is in the saved values, so they do not run again."""
    ancestors = {each for base in bases for each in base.__mro__ if is_from_a_cell(each)}
    hooks = {each: vars(each)["__init_subclass__"] for each in ancestors if "__init_subclass__" in vars(each)}
    for each in hooks:
        passing_on: Any = lambda cls, own=each: super(own, cls).__init_subclass__()  # noqa: E731
        type.__setattr__(each, "__init_subclass__", classmethod(passing_on))
    try:
        return _maker_of(metaclass).__new__(metaclass, name, bases, body)  # type: ignore[no-any-return]
    finally:
        for each, hook in hooks.items():
            type.__setattr__(each, "__init_subclass__", hook)


@rebuilder
def define(kind: type, body: dict[str, Any]) -> None:
    for name, value in body.items():
        if type(vars(kind).get(name)) is FunctionType:
            # It takes its old place in the order.
            type.__delattr__(kind, name)
        type.__setattr__(kind, name, value)


@rebuilder
def complete_class(kind: type, state: tuple[object, dict[str, Any], object]) -> None:
    define(kind, state[1])


def _of_a_librarys_metaclass(kind: Any, notes: Notes) -> Reduction:
    reduced = _by_cloudpickle(kind)
    if vars(kind).get("__slots__"):
        notes.differs(f"has the class `{kind.__name__}`, whose `__slots__` no longer bar other attributes")
    if reduced and isinstance(kind, sys.modules["enum"].EnumMeta):
        # cloudpickle drops what `__init__` gave the members.
        own = [(member, *item) for member in kind for item in vars(member).items() if not item[0].startswith("_")]
        notes.afterwards += [Call(setattr, *each) for each in own]
    return reduced


def pickle_hooks(kind: type) -> list[type]:
    """Those of its classes that pickle in a way of their own."""
    return [each for each in kind.__mro__[:-1] if any(hook in vars(each) for hook in _PICKLE_HOOKS)]


def reducer_for_instances(kind: type) -> Any:
    """pickle would call the class's `__new__`, `__getattr__` and `__setitem__`, on an object that is half made."""
    base = next(each for each in kind.__mro__ if each in _BASES)
    own = [each for each in kind.__mro__ if each not in base.__mro__]
    if not own or not all(map(is_in_python, own)) or set(pickle_hooks(kind)) & set(own):
        return None
    # A library's `__new__` may give the one instance that there is to be. A mock answers for any attribute.
    if base in (object, *_IMMUTABLE) and not is_users(kind.__module__) and kind.__module__ != "unittest.mock":
        return None
    if base is object and not any(name in vars(each) for each in own for name in _CALLED_BY_PICKLE):
        return None
    slots = [each for c in own for each in vars(c).values() if type(each) is MemberDescriptorType]
    slots += [vars(base)["default_factory"]] if base is collections.defaultdict else []
    return functools.partial(_instance, base, slots)


def _instance(base: Any, slots: list[Any], value: Any, _: Notes) -> Reduction:
    held = {}
    for slot in slots:
        try:
            held[slot.__name__] = slot.__get__(value)
        except AttributeError:
            continue
    items = list(base.items(value) if base in _MAPPINGS else base.__iter__(value) if base in (list, set) else ())
    made = base, type(value), *(base.__getnewargs__(value) if base in _IMMUTABLE else ())
    return bare_instance, made, (base, attributes_of(value), held, items), None, None, complete_instance


@rebuilder
def bare_instance(base: Any, kind: type, *value: object) -> object:
    return base.__new__(kind, *value)


@rebuilder
def complete_instance(value: object, state: tuple[Any, dict[str, Any], dict[str, Any], list[Any]]) -> None:
    base, attributes, slots, items = state
    if attributes:
        object.__setattr__(value, "__dict__", attributes)
    for name, each in slots.items():
        object.__setattr__(value, name, each)
    for item in items:
        if base in _MAPPINGS:
            base.__setitem__(value, *item)
        else:
            (list.append if base is list else set.add)(value, item)  # type: ignore[arg-type]


@reduces("builtins.BaseException")
def _exception(error: BaseException, notes: Notes) -> Reduction:
    if error.__traceback__:
        notes.differs("has lost its traceback")
    chain = {name: getattr(error, name) for name in ("__cause__", "__context__", "__suppress_context__")}
    notes.afterwards += [Call(setattr, error, *item) for item in chain.items() if any(chain.values())]
    kind: Any = type(error)
    if kind.__reduce__ is not BaseException.__reduce__ or type(kind.__init__) is not FunctionType:
        return None
    # Its `__init__` would run again, on the message that it has made.
    return BaseException.__new__, (kind, *error.args), vars(error)
