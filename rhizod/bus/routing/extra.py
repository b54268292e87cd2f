"""How to install the `route` extra into the environment that Rhizo runs in."""

import shlex
import sys
from importlib import metadata, util


def install_command() -> str:
    """Return the shell command. It lists the extra's packages, as Rhizo is not on PyPI."""
    requirements = (each.partition(";") for each in metadata.requires("rhizod") or [])
    packages = [package.strip() for package, _, marker in requirements if "route" in marker]
    if util.find_spec("pip"):  # pipx's environments have it too, and uv's do not
        return shlex.join([sys.executable, "-m", "pip", "install", "--upgrade", *packages])
    return shlex.join(["uv", "pip", "install", "--python", sys.executable, "--upgrade", *packages])
