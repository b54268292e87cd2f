"""The real installers, each in a folder of .cache. Run this module to fetch them beforehand."""

import fcntl
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support import conda
from tests.support.servers import CACHE

FROM_PYPI = {"uv": "uv==0.14.*", "poetry": "poetry==2.5.*"}
FROM_NPM = {
    "pnpm": "pnpm@12",
    "pnpm-10": "pnpm@10",
    "yarn": "yarn@1",
    "berry": "@yarnpkg/cli-dist@4",
}
FROM_CONDA = {"go": "go-nocgo", "rust": "rust", "just": "just"}


def folder_of(name):
    """Return the entry for PATH that has a tool, which is fetched unless that was done before."""
    if name not in FROM_PYPI | FROM_NPM | FROM_CONDA:
        return Path(shutil.which(name)).parent
    folder = CACHE / name
    with (CACHE / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if name in FROM_CONDA:
            return conda.install(folder, FROM_CONDA[name])
        if not (folder / "installed").exists():
            for command in _install_commands(name, folder):
                subprocess.run(command, check=True)
            (folder / "installed").touch()
    return folder / ("node_modules/.bin" if name in FROM_NPM else "programs")


def _install_commands(name, folder):
    if name in FROM_NPM:
        return [["npm", "install", "--silent", "--prefix", folder, FROM_NPM[name]]]
    # As pipx does, so that the tool's own virtualenv is not on PATH.
    return [
        [sys.executable, "-m", "venv", "--clear", folder],
        [folder / "bin/pip", "install", "--quiet", FROM_PYPI[name]],
        ["mkdir", folder / "programs"],
        ["ln", "-s", folder / "bin" / name, folder / "programs"],
    ]


if __name__ == "__main__":
    for each in FROM_PYPI | FROM_NPM | FROM_CONDA:
        folder_of(each)
