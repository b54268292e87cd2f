"""`python -m tests.week.downloads [--full]` fetches what the weeks need, since they run offline.

It also builds a wheel of this checkout, and installs it in a virtualenv of its own, as pipx would.
"""

import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import venv
from pathlib import Path

from tests.real import programs
from tests.support.servers import CHECKOUT
from tests.week.projects import DOWNLOADS, PROJECTS, PythonProject

WHEELS, NPM_CACHE = DOWNLOADS / "wheels", DOWNLOADS / "npm"
RHIZO, UV = DOWNLOADS / "rhizo", DOWNLOADS / "uv-0.14.0"


def fetch(project):
    if project.source.exists():
        return
    with tempfile.TemporaryDirectory(dir=DOWNLOADS) as scratch:
        fetch_into = _from_pypi if isinstance(project, PythonProject) else _from_npm
        fetch_into(project, Path(scratch))
        _unpacked(Path(scratch), "source").rename(project.source)


def _from_pypi(project, scratch):
    release = f"{project.name}=={project.version}"
    _pip("download", "--no-deps", "--no-binary", project.name, "--dest", scratch, release)
    with tempfile.TemporaryDirectory(dir=DOWNLOADS) as other:
        requirements = project.requirements(_unpacked(scratch, other))
        wanted = [*requirements, *project.build_requirements, project.dependency]
        _pip("download", "--no-deps", "--only-binary", ":all:", "--dest", WHEELS, *wanted)


def _from_npm(project, scratch):
    """Install its packages once, which leaves the registry's answers in npm's cache."""
    _npm("pack", f"{project.name}@{project.version}", cwd=scratch)
    _npm("install", "--ignore-scripts", project.dependency, cwd=_unpacked(scratch, "installed"))


def _unpacked(scratch, name):
    with tarfile.open(next(scratch.glob("*gz"))) as archive:
        archive.extractall(scratch / name)
    return next((scratch / name).iterdir())


def install_rhizo():
    with tempfile.TemporaryDirectory() as scratch:
        _pip("wheel", "--no-deps", "--wheel-dir", scratch, CHECKOUT)
        wheel = next(Path(scratch).iterdir())
        venv.create(RHIZO, symlinks=True)
        _pip("--python", RHIZO / "bin/python", "install", "--force-reinstall", "--no-deps", wheel)
        _pip("--python", RHIZO / "bin/python", "install", wheel)


def _pip(*arguments):
    subprocess.run([sys.executable, "-m", "pip", "--quiet", *map(str, arguments)], check=True)


def _npm(*arguments, cwd):
    path = f"{programs.NODE / 'bin'}{os.pathsep}{os.environ['PATH']}"
    options = ["--cache", NPM_CACHE, "--no-audit", "--no-fund", "--loglevel=error"]
    npm = [shutil.which("npm", path=path), *arguments, *options]
    subprocess.run(npm, cwd=cwd, env=os.environ | {"PATH": path}, check=True)


if __name__ == "__main__":
    programs.install(["claude", "codex", "opencode2", "pi"])
    DOWNLOADS.mkdir(exist_ok=True)
    if not UV.exists():
        _pip("install", "--target", UV, UV.name.replace("-", "=="))
    for each in PROJECTS.values() if "--full" in sys.argv else [PROJECTS["uv"]]:
        fetch(each)
    install_rhizo()
