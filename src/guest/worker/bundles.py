"""Jupyter's display protocol: the forms in which a value offers itself, by media type."""

from __future__ import annotations

import sys

from ..shared.typing_lite import Any, Callable
from .values import is_a

Bundle = dict[str, Any]

_METHODS = {
    "_repr_png_": "image/png",
    "_repr_jpeg_": "image/jpeg",
    "_repr_svg_": "image/svg+xml",
    "_repr_html_": "text/html",
    "_repr_pdf_": "application/pdf",
    "_repr_markdown_": "text/markdown",
    "_repr_latex_": "text/latex",
    "_repr_json_": "application/json",
    "_repr_javascript_": "application/javascript",
}
# Their text says all that their HTML or LaTeX does.
_TEXT_SUFFICES = ("pandas", "polars", "sklearn", "sympy", "xarray", "dask", "geopandas", "astropy", "pint")


def has_own_text(value: object) -> bool:
    """Whether its repr says more than its class and address."""
    method: object = type(value).__repr__
    return method is not object.__repr__ and not is_a(value, "IPython.core.display", "DisplayObject")


def bundle_of(value: Any) -> Bundle:
    """Empty for a value that has only its text. A form that fails is reported, and does not affect the others."""
    kind = type(value)
    if isinstance(value, type):
        return {}
    for (module, name), forms in _ADAPTERS.items():
        if is_a(value, module, name):
            return _gathered(value, forms)
    if str(kind.__module__).partition(".")[0] in _TEXT_SUFFICES and has_own_text(value):
        return {}
    bundle = {}
    if hasattr(kind, "_repr_mimebundle_"):
        bundle = dict(_tried(value, lambda each: each._repr_mimebundle_(include=None, exclude=None)) or {})
    wanted = {form: method for method, form in _METHODS.items() if form not in bundle and hasattr(kind, method)}
    return bundle | _gathered(value, {form: _calling(method) for form, method in wanted.items()})


def _calling(method: str) -> Callable[[Any], object]:
    return lambda value: getattr(value, method)()


def _gathered(value: object, forms: dict[str, Callable[[Any], object]]) -> Bundle:
    return {form: content for form, make in forms.items() if (content := _tried(value, make)) is not None}


def _tried(value: object, make: Callable[[Any], object]) -> Any:
    try:
        content = make(value)
    except NotImplementedError:
        return None
    except Exception as error:
        print(f"A {type(value).__name__} could not be drawn: {type(error).__name__}: {error}", file=sys.stderr)
        return None
    # The second is metadata.
    return content[0] if isinstance(content, tuple) and len(content) == 2 else content


def _written(write: Callable[[Any], object]) -> bytes:
    import io

    buffer = io.BytesIO()
    write(buffer)
    return buffer.getvalue()


def _figure_png(figure: Any) -> bytes:
    return _written(lambda to: figure.savefig(to, format="png", bbox_inches="tight", pil_kwargs={"compress_level": 3}))


def _image_png(image: Any) -> bytes:
    fit = image if image.mode in ("1", "L", "LA", "P", "RGB", "RGBA", "I;16") else image.convert("RGB")
    return _written(lambda to: fit.save(to, "PNG"))


def _plotly_png(figure: Any) -> bytes | None:
    from .browser import screenshot

    return screenshot(figure.to_html, figure.layout.width, figure.layout.height)


def _plotly_text(figure: Any) -> str:
    layout = figure.layout
    titles = {"title": layout.title.text, "x": layout.xaxis.title.text, "y": layout.yaxis.title.text}
    lines = [", ".join(["plotly figure", *(f"{name}: {text}" for name, text in titles.items() if text)])]
    for trace in figure.data[:20]:
        columns = {name: trace[name] for name in ("x", "y", "z", "labels", "values", "lat", "lon") if name in trace}
        shown = [f"{name} {_sample(values)}" for name, values in columns.items() if hasattr(values, "__len__")]
        lines.append(f"- {trace.type}{f' {trace.name!r}' if trace.name else ''}: {'; '.join(shown)}")
    return "\n".join([*lines, *([f"and {len(figure.data) - 20} more traces"] if figure.data[20:] else [])])


def _sample(values: Any) -> str:
    first = ", ".join(str(values[index])[:40] for index in range(min(6, len(values))))
    return f"[{first}]" if len(values) <= 6 else f"[{first}, … {len(values)} in all]"


def _altair_png(chart: Any) -> bytes:
    return _written(lambda to: chart.save(to, format="png"))


def _altair_html(chart: Any) -> object:
    from importlib.util import find_spec

    return chart.to_html(inline=find_spec("vl_convert") is not None)


def _bokeh_html(model: Any) -> Any:
    from bokeh.embed import file_html  # type: ignore[import-not-found]

    return file_html(model, "inline")


def _bokeh_png(model: Any) -> bytes | None:
    from .browser import screenshot

    return screenshot(lambda: _bokeh_html(model), model.width or 1240, model.height or 1240)


def _folium_html(chart: Any) -> str:
    from .leaflet import with_own_copy

    return with_own_copy(chart.get_root().render())


def _bokeh_text(model: Any) -> str:
    title = getattr(getattr(model, "title", None), "text", "")
    glyphs = [type(each.glyph).__name__ for each in getattr(model, "renderers", ()) if hasattr(each, "glyph")]
    return ", ".join(filter(None, [f"Bokeh {type(model).__name__}", title and f"title: {title}", *glyphs[:20]]))


# In a notebook these leave the drawing to the kernel, or to scripts that the page fetches.
_ADAPTERS: dict[tuple[str, str], dict[str, Callable[[Any], object]]] = {
    ("matplotlib.figure", "Figure"): {"image/png": _figure_png},
    ("PIL.Image", "Image"): {"image/png": _image_png},
    ("plotly.basedatatypes", "BaseFigure"): {
        "image/png": _plotly_png,
        "text/plain": _plotly_text,
        "text/html": lambda figure: figure.to_html(),
    },
    ("altair", "TopLevelMixin"): {"image/png": _altair_png, "text/html": _altair_html},
    ("bokeh.models.layouts", "LayoutDOM"): {
        "image/png": _bokeh_png,
        "text/plain": _bokeh_text,
        "text/html": _bokeh_html,
    },
    ("folium.folium", "Map"): {"text/plain": lambda each: f"folium map at {each.location}", "text/html": _folium_html},
}
