"""Has matplotlib draw every major script, whatever font a style or the code names."""

from __future__ import annotations

from ..shared.typing_lite import Any

_GENERIC = {"serif", "sans", "sans serif", "sans-serif", "cursive", "fantasy", "monospace"}
_SCRIPTS = (
    "Arabic Hebrew Devanagari Bengali Tamil Telugu Gujarati Gurmukhi Kannada Malayalam Thai Myanmar Khmer Ethiopic"
)
_FALLBACKS = ["DejaVu Sans", "Noto Sans CJK JP", *(f"Noto Sans {script}" for script in _SCRIPTS.split())]


def add_fallbacks(font_manager: Any) -> None:
    """matplotlib has no setting for this that outlasts a change of style. So a private method is wrapped."""
    manager = font_manager.FontManager
    original: Any = getattr(manager, "_find_fonts_by_props", None)

    def find(self: Any, wanted: Any, *args: object, **options: object) -> Any:
        if isinstance(wanted, font_manager.FontProperties) and not wanted.get_file():
            installed = _installed(self, seen)
            # One that is missing would get a warning for each piece of text.
            families = [name for name in (*wanted.get_family(), *_FALLBACKS) if _is_usable(name.lower(), installed)]
            wanted = wanted.copy()
            wanted.set_family(list(dict.fromkeys(families)))
        return original(self, wanted, *args, **options)

    def _is_usable(name: str, installed: set[str]) -> bool:
        if name not in _GENERIC:
            return name in installed
        listed = font_manager.mpl.rcParams["font.sans-serif" if name.startswith("sans") else f"font.{name}"]
        return any(each.lower() in installed for each in listed)

    seen: dict[int, set[str]] = {}
    if original:
        manager._find_fonts_by_props = find  # noqa: SLF001


def _installed(manager: Any, seen: dict[int, set[str]]) -> set[str]:
    """Code can add a font of its own."""
    if len(manager.ttflist) not in seen:
        seen[len(manager.ttflist)] = {font.name.lower() for font in manager.ttflist}
    return seen[len(manager.ttflist)]
