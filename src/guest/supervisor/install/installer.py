"""Runs uv, or pip where the image has no uv, against the staging environment."""

from __future__ import annotations

import json
import os

from ...shared.layout import INSTALLER_GROUP, MIRROR_PORT
from ...shared.typing_lite import Json
from ..core import processes
from ..core.children import Children
from ..core.config import Config
from ..core.errors import Refusal
from ..core.text_files import read_text, write_text
from ..execution.run import Run
from ..execution.workers import Workers
from ..packages import distributions, environment
from . import staging
from .staging import ENV, ROOT

_REPORT = f"{ROOT}/report.json"
# pip has no switch that keeps it from building a project or an archive that is named directly.
_PIP_THAT_CANNOT_BUILD = (
    "import sys\n"
    "def refuse(event,args):\n"
    " if event=='subprocess.Popen' and 'python' in str(args[0]):\n"
    "  raise SystemExit('Building from source is disabled')\n"
    "sys.addaudithook(refuse)\n"
)
_PIP = (
    "import runpy,sys\n"
    "sys.path.append({site!r})\nimport pip\nsys.path.pop()\n"
    "runpy.run_module('pip',run_name='__main__')"
)


class Installer:
    def __init__(self, config: Config, children: Children, workers: Workers) -> None:
        self._config, self._children, self._workers = config, children, workers

    async def run(self, run: Run, args: Json, requirements: list[str], *, resolve_only: bool) -> int:
        """The caller's words go in files, one to a line, so none can be read as an option. Returns the exit code."""
        index = f"http://install:{args['token']}@127.0.0.1:{MIRROR_PORT}/simple/"
        uv = processes.which("uv")
        env = {
            "PATH": os.environ.get("PATH", os.defpath),
            "HOME": ROOT,
            "TMPDIR": f"{ROOT}/tmp",
            "LANG": "C.UTF-8",
            "NO_COLOR": "1",
            # The mirror answers only once it has verified a whole file.
            "UV_HTTP_TIMEOUT": "900",
            "PIP_TIMEOUT": "900",
            "GIT_TERMINAL_PROMPT": "0",
            **environment.network_variables(self._config, f"{ROOT}/ca.pem"),
        }
        with staging.as_installer():
            write_text(f"{ROOT}/requirements.txt", "\n".join(requirements))
            write_text(f"{ROOT}/constraints.txt", "\n".join(args["constraints"]))
            if self._config.ca_certificates:
                write_text(f"{ROOT}/ca.pem", environment.trusted_roots(self._config))
            argv = _uv(uv, index, args, resolve_only) if uv else _pip(index, args, resolve_only, env)
            report = os.open(_REPORT, os.O_WRONLY | os.O_CREAT, 0o600)
        argv += ["-r", "requirements.txt", *(["-c", "constraints.txt"] if args["constraints"] else [])]
        argv += ["--no-deps"] if args["exact"] else []
        sink, nothing = self._workers.new_sink(), os.open(os.devnull, os.O_RDONLY)
        sink.connect(run.output)
        log = sink.child_ends[0]
        run.mark_start()
        process = self._children.start(argv, env, ROOT, [nothing, report if uv else log, log], INSTALLER_GROUP)
        run.leader = process.pid
        for fd in (nothing, report):
            os.close(fd)
        sink.handed_over()
        self._workers.resolver = process.pid if resolve_only else 0
        code = await process.exit
        self._workers.resolver = 0
        sink.connect(None)
        return code

    async def warm_up(self) -> None:
        """uv spends a third of a small install on asking Python about itself. This leaves the answer in its cache."""
        if uv := processes.which("uv"):
            argv = [uv, "pip", "freeze", "--no-config", f"--cache-dir={ROOT}/cache", f"--python={ENV}/bin/python"]
            nothing = os.open(os.devnull, os.O_RDWR)
            process = self._children.start(argv, {"HOME": ROOT}, ROOT, [nothing] * 3, INSTALLER_GROUP)
            os.close(nothing)
            self._workers.helping.add(process.pid)
            await process.exit
            self._workers.helping.discard(process.pid)


def _uv(uv: str, index: str, args: Json, resolve_only: bool) -> list[str]:
    write_text(f"{ROOT}/uv.toml", f'index-url = "{index}"\ncache-dir = "{ROOT}/cache"\npython-downloads = "never"\n')
    argv = [
        uv,
        "pip",
        "install",
        "--config-file",
        "uv.toml",
        "--python",
        f"{ENV}/bin/python",
        "--no-sources",
        "--no-progress",
    ]
    argv += [f"--upgrade-package={name}" for name in args["upgrade"]]
    argv += [] if args["build"] else ["--no-build"]
    plan = ["--dry-run", "--output-format=json", "--preview-features=json-output"]
    return argv + (plan if resolve_only else ["--compile-bytecode"])


def _pip(index: str, args: Json, resolve_only: bool, env: dict[str, str]) -> list[str]:
    pip = distributions.of_image().get("pip")
    if not pip:
        raise Refusal("not_in_image", "This environment's image has neither uv nor pip, so it cannot install packages.")
    write_text(f"{ROOT}/pip.conf", f"[global]\nindex-url = {index}\n")
    env["PIP_CONFIG_FILE"] = f"{ROOT}/pip.conf"
    program = ("" if args["build"] else _PIP_THAT_CANNOT_BUILD) + _PIP.format(site=os.path.dirname(pip.folder))
    argv = [f"{ENV}/bin/python", "-I", "-c", program, "install", "--no-input", "--no-cache-dir"]
    argv += [
        "--disable-pip-version-check",
        "--no-warn-script-location",
        "--no-warn-conflicts",
        "--progress-bar=off",
        "--retries=1",
    ]
    argv += ["--upgrade"] if args["upgrade"] else []
    argv += [] if args["build"] else ["--only-binary=:all:"]
    return argv + (["--dry-run", f"--report={_REPORT}"] if resolve_only else [])


def read_plan() -> list[Json]:
    """What a run with `resolve_only` would install."""
    with staging.as_installer():
        report = json.loads(read_text(_REPORT))
    if "install" in report:
        found = [item["metadata"] for item in report["install"]]
    else:
        found = [item for item in report["changes"] if item["action"] == "installed"]
    return [{"name": distributions.normalize(item["name"]), "version": item.get("version") or ""} for item in found]
