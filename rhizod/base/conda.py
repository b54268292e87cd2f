"""Fetching a program that this machine lacks from conda-forge."""

import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import trio

from rhizod.base import children
from rhizod.base.progress import EVERYONE, Progress

TIMEOUT = 600


async def fetch(package: str, folder: Path, progress: Progress) -> str | None:
    """Install a conda-forge package into `folder`. Return None, or what went wrong.

    Every client is told how it is going, since any call may be waiting for the program.
    """
    command = [sys.executable, "-P", "-m", "rhizod.base._conda_fetch", str(folder), package]
    env = children.own_environment(*children.NETWORK, "CONDA_*", "RATTLER_*")
    line = "it took too long"
    with trio.move_on_after(TIMEOUT), progress.step(EVERYONE, f"Fetching {package.split()[0]}"):
        async with children.start(command, env=env, stderr=subprocess.PIPE, umask=0o077) as process:
            assert process.stdout and process.stderr
            async for data in process.stdout:
                for line in data.decode(errors="replace").splitlines():
                    progress.announce(line)
            line = (await process.stderr.receive_some()).decode(errors="replace").strip()
    return None if folder.exists() else line


@dataclass(frozen=True)
class Fetcher:
    """Fetches each package on first use, into a subfolder of `folder` that has its name."""

    folder: Path
    is_allowed: bool
    progress: Progress

    async def ensure(self, package: str, versions: str = "") -> str | None:
        """Return None once the package is there, or a clause that says why it is not."""
        async with children.exclusive(self.folder / f"{package}.lock"):
            if (self.folder / package).exists():
                return None
            if not self.is_allowed:
                return "fetch_server is off"
            self.progress.announce(
                f"{package} is not on PATH: fetching it from conda-forge, this once."
            )
            wanted = f"{package} {versions}".strip()
            problem = await fetch(wanted, self.folder / package, self.progress)
        return problem and f"fetching it failed: {problem}"
