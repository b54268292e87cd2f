"""Which of two installations is newer.

A build is the time of its source's last change, in UTC, as the number YYYYMMDDhhmmss. It does not
depend on when or where the source was installed, so any two installations agree on their order.
"""

# `rhizo-mcp` imports this, and stays small without pathlib.
# ruff: noqa: PTH110, PTH118, PTH120, PTH208

import os
import time
from functools import cache
from itertools import takewhile
from typing import Any

from rhizoctl.common import __version__

_ROOT = os.path.dirname(os.path.dirname(os.path.dirname(os.path.realpath(__file__))))
_PACKAGES = ("rhizod", "rhizoctl")


@cache
def current() -> int:
    """Return this installation's build, from a wheel's version, git's HEAD or file times."""
    ours = (name for name in os.listdir(_ROOT) if name.startswith("rhizod-"))
    builds = (name.partition("+")[2].removesuffix(".dist-info") for name in ours)
    installed = [int(each) for each in builds if each.isdecimal()]
    return max(installed, default=0) or _committed() or _modified()


def of(daemon: dict[str, Any]) -> tuple[str, int]:
    """Return the version and build in a daemon's welcome or status.

    Rhizo 0.1.0 gives no build, and its daemon must still be recognised in order to be replaced.
    """
    return daemon["version"], daemon.get("build", 0)


def is_newer_than(version: str, build: int) -> bool:
    """Return whether this installation is newer than the given version and build."""
    return (_numbers(__version__), current()) > (_numbers(version), build)


def describe(version: str, build: int) -> str:
    return f"{version}+{build}" if build else version


def package_version() -> str:
    """Return the version for a wheel made from this tree. Uncommitted changes count too."""
    is_clean = _git("status", "--porcelain", "--", *_PACKAGES) == ""
    return describe(__version__, _committed() if is_clean else max(_committed(), _modified()))


def _committed() -> int:
    seconds = _git("log", "-1", "--no-show-signature", "--format=%ct")
    return _build_at(int(seconds)) if seconds else 0


def _modified() -> int:
    times = (
        os.lstat(os.path.join(folder, name)).st_mtime
        for package in _PACKAGES
        for folder, _, names in os.walk(os.path.join(_ROOT, package))
        for name in names
        if name.endswith((".py", ".lua", ".js"))
    )
    return _build_at(max(times))


def _git(*arguments: str) -> str | None:
    """Return git's output for this source tree, or None if git fails or there is no checkout."""
    if not os.path.exists(git_dir := os.path.join(_ROOT, ".git")):
        return None
    import subprocess

    # In a git hook, these variables describe the user's repository.
    env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    command = ["git", "--no-optional-locks", "--git-dir", git_dir, *arguments]
    try:
        output = subprocess.check_output(command, cwd=_ROOT, env=env, stderr=subprocess.DEVNULL)
    except (OSError, subprocess.CalledProcessError):
        return None
    return os.fsdecode(output).strip()


def _build_at(seconds: float) -> int:
    return int(time.strftime("%Y%m%d%H%M%S", time.gmtime(seconds)))


def _numbers(version: str) -> list[int]:
    return [int("".join(takewhile(str.isdecimal, part)) or 0) for part in version.split(".")[:3]]
