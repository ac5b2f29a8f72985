"""Installs a version of CPython into a folder, with the default image's packages. It runs while an image is built."""

import asyncio
import os
import subprocess
import sys

import rattler

REQUIREMENTS = "/usr/share/pymcp/requirements.txt"


async def install_python(version: str, folder: str) -> None:
    channel = os.environ.get("PYMCP_CONDA_CHANNEL") or "conda-forge"
    system = rattler.VirtualPackage.detect()
    records = await rattler.solve([channel], [f"python {version}.*", "python-gil", "pip"], virtual_packages=system)
    await rattler.install(records, folder, cache_dir="/host/cache", show_progress=False)


def install_packages(folder: str) -> None:
    """The pinned versions need a recent Python. An older one gets the latest that it can run."""
    pip = [f"{folder}/bin/python", "-m", "pip", "install", "--quiet", "--no-cache-dir", "--no-compile"]
    pip += ["--only-binary=:all:", "--root-user-action=ignore", "--no-warn-script-location"]
    with open(REQUIREMENTS) as file:
        pins = [line.strip() for line in file if "==" in line]
    subprocess.run([*pip, *(pin.replace("==", "<=") for pin in pins)], check=True)


asyncio.run(install_python(sys.argv[1], sys.argv[2]))
install_packages(sys.argv[2])
