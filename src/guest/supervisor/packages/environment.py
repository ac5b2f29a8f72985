"""The session's virtual environment on the volume, and the variables that user processes get."""

from __future__ import annotations

import os
import sys

from ...shared.layout import ENVIRONMENT, HOME, LASTING_HOME, PROXY_PORT, SITE, USER
from ..core.config import Config
from ..core.text_files import read_text, write_text
from ..core.users import AsUser

# An image can offer files here for every sandbox's home, such as a font list that takes seconds to build.
_HOME_TEMPLATE = "/usr/share/pymcp/home"
_SYSTEM_ROOTS = "/etc/ssl/certs/ca-certificates.crt"
_PIP_SETTINGS = "/etc/pip.conf"
_CA_BUNDLE = "/tmp/.ca-bundle.pem"
# So that a commit needs no set-up. Any other setting of a name comes before this file's.
_GIT_SETTINGS = f"{HOME}/.config/git/config"
_COMMITTER = "[user]\n\tname = pymcp sandbox\n\temail = sandbox@pymcp.invalid\n"
_CA_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO")
_IMAGE_PREFIX = os.path.dirname(os.path.dirname(sys.executable))
_IMAGE_IS_VENV = os.path.exists(f"{_IMAGE_PREFIX}/pyvenv.cfg")


def image_sites() -> list[str]:
    import site

    folders = [*([f"{_IMAGE_PREFIX}/{SITE}"] if _IMAGE_IS_VENV else []), *site.getsitepackages([sys.base_prefix])]
    return [folder for folder in dict.fromkeys(folders) if os.path.isdir(folder)]


def default_index() -> str | None:
    """Where the image's pip would look. Only the image's own files are read, as the host will connect to it."""
    if "PIP_INDEX_URL" in os.environ:
        return os.environ["PIP_INDEX_URL"]
    for line in read_text(_PIP_SETTINGS).splitlines() if os.path.isfile(_PIP_SETTINGS) else ():
        if line.startswith(("index-url", "index_url")) and (address := line[len("index-url") :].strip(" \t=:")):
            return address
    for path in filter(os.path.isfile, (f"{site}/pip/_internal/models/index.py" for site in image_sites())):
        if quoted := read_text(path).partition("PyPI = PackageIndex(")[2].split('"')[1:]:
            return f"{quoted[0]}simple/"
    return None


def create(root: str, *, with_image: bool) -> None:
    """What `python -m venv` makes, in a few calls. The last link marks it as whole."""
    python = os.path.realpath(sys.executable)
    os.makedirs(f"{root}/{SITE}", exist_ok=True)
    os.makedirs(f"{root}/bin", exist_ok=True)
    lines = [f"home = {os.path.dirname(python)}", f"include-system-site-packages = {str(with_image).lower()}"]
    write_text(f"{root}/pyvenv.cfg", "\n".join([*lines, f"version = {sys.version.split()[0]}", ""]))
    if with_image and _IMAGE_IS_VENV:
        write_text(f"{root}/{SITE}/_image.pth", f"import site; site.addsitedir({image_sites()[0]!r})\n")
    for name in ("python3", "python"):
        if os.path.lexists(f"{root}/bin/{name}"):
            os.unlink(f"{root}/bin/{name}")
        os.symlink(python, f"{root}/bin/{name}")


def ensure(config: Config) -> None:
    """Also repairs what user code deleted, and a link to a Python that a newer image has moved."""
    for folder in (ENVIRONMENT, LASTING_HOME):
        if not os.path.exists(folder):
            os.mkdir(folder)
        if os.stat(folder).st_uid != USER:
            os.chown(folder, USER, USER)
    with AsUser():
        if not all(os.path.exists(f"{ENVIRONMENT}/{part}") for part in ("bin/python", "pyvenv.cfg", SITE)):
            create(ENVIRONMENT, with_image=True)
        if not os.path.lexists(HOME):
            _furnish_home(config)


def _furnish_home(config: Config) -> None:
    """At each start. What the user has put in the place of a file stays, and nothing of theirs can stop the start."""
    os.symlink(LASTING_HOME, HOME)
    for folder, _, names in os.walk(_HOME_TEMPLATE):
        here = HOME + folder.removeprefix(_HOME_TEMPLATE)
        for name in names:
            try:
                os.makedirs(here, exist_ok=True)
                os.symlink(f"{folder}/{name}", f"{here}/{name}")
            except OSError:
                continue
    if not os.path.lexists(_GIT_SETTINGS):
        _name_a_committer()
    if config.ca_certificates:
        write_roots(config)


def _name_a_committer() -> None:
    try:
        os.makedirs(os.path.dirname(_GIT_SETTINGS), exist_ok=True)
        write_text(_GIT_SETTINGS, _COMMITTER)
    except OSError:
        return


def write_roots(config: Config) -> None:
    with AsUser():
        write_text(_CA_BUNDLE, trusted_roots(config))


def trusted_roots(config: Config) -> str:
    return f"{read_text(_SYSTEM_ROOTS) if os.path.exists(_SYSTEM_ROOTS) else ''}\n{config.ca_certificates}"


def network_variables(config: Config, ca_bundle: str) -> dict[str, str]:
    proxy, local = f"http://127.0.0.1:{PROXY_PORT}", "localhost,127.0.0.1,::1"
    routes = {"http_proxy": proxy, "https_proxy": proxy, "no_proxy": local}
    roots = dict.fromkeys(_CA_VARIABLES, ca_bundle) if config.ca_certificates else {}
    return {**routes, **{name.upper(): value for name, value in routes.items()}, **roots}


def variables(config: Config) -> dict[str, str]:
    """The image's own variables, and ours. The host's come only through `config.env`, by the operator's choice."""
    return {
        "LANG": "C.UTF-8",
        # glibc would raise these so far by itself, in time. Each buffer that it maps again is costly under gVisor.
        "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
        "MALLOC_TRIM_THRESHOLD_": str(64 << 20),
        **os.environ,
        "HOME": HOME,
        "USER": "sandbox",
        "PATH": f"{ENVIRONMENT}/bin:{os.environ.get('PATH', os.defpath)}",
        "VIRTUAL_ENV": ENVIRONMENT,
        "PYTHONUNBUFFERED": "1",
        "MPLBACKEND": "Agg",
        "POLARS_FMT_MAX_COLS": "60",
        # A share belongs to another user, which git would take for a reason to refuse it.
        **(
            {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "safe.directory", "GIT_CONFIG_VALUE_0": "*"}
            if config.shares
            else {}
        ),
        **network_variables(config, _CA_BUNDLE),
        **config.env,
    }
