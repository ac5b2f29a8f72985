"""The state that cells set inside libraries. To cover another, add an entry to `STATES`."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from .definitions import is_importable
from .reducing import is_from_a_cell


class State(NamedTuple):
    """Both take the module, which is the entry's key. `covers` has the library's calls that set this state."""

    read: Callable[[Any], object]
    write: Callable[[Any, Any], object]
    covers: str = ""


def _by_calls(getter: str, setter: str, covers: str = "") -> State:
    """The setter takes what the getter gives."""
    return State(lambda m: getattr(m, getter)(), lambda m, saved: getattr(m, setter)(saved), f"{setter} {covers}")


def _by_options(getter: str, setter: str, covers: str = "") -> State:
    """The setter takes it as named arguments."""
    return State(lambda m: getattr(m, getter)(), lambda m, saved: getattr(m, setter)(**saved), f"{setter} {covers}")


def _all_of(*states: State) -> State:
    return State(
        lambda m: [state.read(m) for state in states],
        lambda m, saved: [state.write(m, each) for state, each in zip(states, saved, strict=True)],
        " ".join(state.covers for state in states),
    )


def _read_warnings(warnings: Any) -> object:
    """With those that were shown, and so are not shown again. A library that is only preloaded adds its own again."""
    version = _filters_version(warnings)
    registries = {name: getattr(module, "__dict__", {}).get("__warningregistry__") for name, module in _modules()}
    shown = {name: each for name, each in registries.items() if type(each) is dict and each.get("version") == version}
    return [each for each in warnings.filters if _is_known(each[2])], shown


def _write_warnings(warnings: Any, saved: Any) -> None:
    preloaded = [each for each in warnings.filters if not _is_known(each[2])]
    warnings.resetwarnings()
    warnings.filters[:] = [*preloaded, *saved[0]]
    for name, registry in saved[1].items():
        if name in sys.modules:
            vars(sys.modules[name])["__warningregistry__"] = {**registry, "version": _filters_version(warnings)}


def _filters_version(warnings: Any) -> object:
    registry: dict[str, object] = {}
    warnings.filters.insert(0, ("ignore", None, Warning, None, 0))
    warnings.warn_explicit("", Warning, "", 0, registry=registry)
    del warnings.filters[0]
    return registry["version"]


def _is_known(category: type) -> bool:
    return is_from_a_cell(category) or is_importable(category)


def _modules() -> list[tuple[str, object]]:
    return [item for item in sys.modules.items() if type(item[1]) is type(sys)]


def _read_logging(logging: Any) -> object:
    loggers = [logging.root, *(each for each in logging.root.manager.loggerDict.values() if hasattr(each, "handlers"))]
    settings = {
        each: (each.level, {name: getattr(each, name) for name in ("handlers", "filters", "propagate", "disabled")})
        for each in loggers
        if any([each.level, each.filters, each.disabled, not each.propagate, each is logging.root])
        or any(type(handler) is not logging.NullHandler for handler in each.handlers)
    }
    captures = getattr(sys.modules["warnings"].showwarning, "__module__", "") == "logging"
    return settings, logging.root.manager.disable, dict(vars(logging)["_levelToName"]), captures


def _write_logging(logging: Any, saved: Any) -> None:
    settings, disabled, levels, captures = saved
    for logger, (level, attributes) in settings.items():
        vars(logger).update(attributes)
        logger.setLevel(level)
    for level, name in levels.items():
        logging.addLevelName(level, name)
    logging.disable(disabled)
    logging.captureWarnings(captures)


def _read_pandas(pandas: Any) -> object:
    config = sys.modules["pandas._config.config"]
    names = vars(config)["_registered_options"].keys() - vars(config)["_deprecated_options"].keys()
    return {name: pandas.get_option(name) for name in sorted(names)}


def _write_pandas(pandas: Any, saved: Any) -> None:
    for name, value in saved.items():
        if pandas.get_option(name) != value:
            pandas.set_option(name, value)


def _read_matplotlib(matplotlib: Any) -> object:
    """seaborn gives the colours of one letter other values. A list may be changed in place, in the defaults too."""
    now, first, colours = matplotlib.rcParams, matplotlib.rcParamsOrig, matplotlib.colors.get_named_colors_mapping()
    changed = {name: now[name] for name in now if name != "backend" and now[name] != first[name]}
    lists = {name: list(first[name]) for name in first if name != "backend" and type(first[name]) is list}
    return changed, {letter: colours[letter] for letter in "bgrcmyk"}, lists


def _write_matplotlib(matplotlib: Any, saved: Any) -> None:
    for name in saved[2].keys() & matplotlib.rcParamsOrig.keys():
        matplotlib.rcParamsOrig[name][:] = saved[2][name]
    matplotlib.rcParams.update(saved[0])
    for letter, colour in saved[1].items():
        matplotlib.colors.get_named_colors_mapping()[letter] = colour


def _read_plotly(io: Any) -> object:
    """A template of its own that was never loaded cannot have been changed."""
    loaded = {name: each for name, each in vars(io.templates)["_templates"].items() if hasattr(each, "to_plotly_json")}
    return loaded, io.templates.default


def _write_plotly(io: Any, saved: Any) -> None:
    vars(io.templates)["_templates"].update(saved[0])
    io.templates.default = saved[1]


def _attributes(path: str, *names: str) -> State:
    """Those of one of the module's objects: the named ones, or all of its slots."""

    def write(module: Any, saved: Any) -> None:
        for name, value in saved.items():
            setattr(getattr(module, path), name, value)

    def read(module: Any) -> object:
        return {name: getattr(getattr(module, path), name) for name in names or getattr(module, path).__slots__}

    return State(read, write)


_SEABORN = "set_theme set_style set_context set_palette set_color_codes"

# They are written in this order, after all variables.
STATES: dict[str, State] = {
    "decimal": _by_calls("getcontext", "setcontext"),
    "duckdb": _by_calls("default_connection", "set_default_connection", "register"),
    "matplotlib": State(_read_matplotlib, _write_matplotlib, f"use set_cmap set_loglevel {_SEABORN}"),
    "mpmath": _attributes("mp", "prec", "pretty"),
    "numpy": _all_of(
        _by_options("get_printoptions", "set_printoptions"),
        _by_options("geterr", "seterr"),
        _by_calls("geterrcall", "seterrcall"),
    ),
    "pandas": State(_read_pandas, _write_pandas, "set_option"),
    "plotly.io._templates": State(_read_plotly, _write_plotly),
    "plotly.express._core": _attributes("defaults"),
    "polars": State(
        lambda m: m.Config.save(),
        lambda m, saved: m.Config.load(saved),
        "set_tbl_.* set_fmt_.* set_.*_separator set_(float_precision|ascii_tables|trim_decimal_zeros)",
    ),
    "sklearn": _by_options("get_config", "set_config"),
    "faker.generator": _all_of(
        State(lambda m: m.random.getstate(), lambda m, saved: m.random.setstate(saved), "seed"),
        _attributes("Generator", "_is_seeded", "_global_seed"),
    ),
    "numpy.random": _by_calls("get_state", "set_state", "seed"),
    "random": _by_calls("getstate", "setstate", "seed"),
    "torch": _all_of(
        _by_calls("get_rng_state", "set_rng_state", "seed manual_seed"),
        _by_calls("get_default_dtype", "set_default_dtype"),
        _by_calls("is_grad_enabled", "set_grad_enabled", "enable_grad"),
    ),
    "logging": State(_read_logging, _write_logging, "basicConfig dictConfig fileConfig disable"),
    "warnings": State(_read_warnings, _write_warnings),
}

# These keep nothing between calls but what the entries above cover, or `differences.py` sees being set.
STATELESS = {
    *("PIL", "attr", "attrs", "bs4", "dateutil", "jinja2", "mpl_toolkits", "networkx", "openpyxl", "packaging"),
    *("pyarrow", "pydantic", "pytz", "scipy", "seaborn", "shapely", "sortedcontainers", "statsmodels", "tabulate"),
}

# Objects that a variable may hold, and that stay the module's own.
SINGLETONS = {
    "argparse": ("SUPPRESS",),
    "math": ("nan",),
    "matplotlib": ("rcParams",),
    "numpy": ("nan",),
    "numpy.random.mtrand": ("_rand",),
    "faker.generator": ("random",),
    "mpmath": ("mp",),
    "optparse": ("SUPPRESS_HELP", "SUPPRESS_USAGE", "NO_DEFAULT"),
    "os": ("environ",),
    "random": ("_inst",),
    "sys": ("path", "modules"),
}
