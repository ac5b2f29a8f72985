"""folium's pages fetch Leaflet. With the image's copy ahead of that, a map's own layers also draw with no network."""

from __future__ import annotations

import binascii
import os

_FOLDER = "/usr/share/javascript"
# The plain marker stands in for folium's coloured ones, whose script is on the web too.
_ICONS = """
L.Icon.Default.prototype._getIconUrl = L.Icon.prototype._getIconUrl;
L.Icon.Default.mergeOptions({iconUrl: 'data:image/png;base64,%s', iconRetinaUrl: null, shadowUrl: null});
L.AwesomeMarkers = {icon: () => new L.Icon.Default()};
"""


def with_own_copy(page: str) -> str:
    if not os.path.isdir(f"{_FOLDER}/leaflet"):
        return page
    icon = binascii.b2a_base64(_read("leaflet/images/marker-icon.png"), newline=False).decode()
    scripts = [_read("leaflet/leaflet.min.js").decode(), _read("jquery/jquery.min.js").decode(), _ICONS % icon]
    copy = f"<style>{_read('leaflet/leaflet.css').decode()}</style>" + "".join(f"<script>{s}</script>" for s in scripts)
    return page.replace("<head>", f'<head><meta charset="utf-8">{copy}', 1)


def _read(name: str) -> bytes:
    with open(f"{_FOLDER}/{name}", "rb") as file:
        return file.read()
