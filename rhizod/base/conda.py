"""Fetching a program that this machine lacks from conda-forge."""

import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import trio

from rhizod.base import children

TIMEOUT = 600


async def fetch(package: str, folder: Path, announce: Callable[[str], None]) -> str | None:
    """Install a conda-forge package into `folder`. Return None, or what went wrong.

    `announce` is called with each line of progress.
    """
    command = [sys.executable, "-P", "-m", "rhizod.base._conda_fetch", str(folder), package]
    env = children.own_environment(*children.NETWORK, "CONDA_*", "RATTLER_*")
    line = "it took too long"
    with trio.move_on_after(TIMEOUT):
        async with children.start(command, env=env, stderr=subprocess.PIPE, umask=0o077) as process:
            assert process.stdout and process.stderr
            async for data in process.stdout:
                for line in data.decode(errors="replace").splitlines():
                    announce(line)
            line = (await process.stderr.receive_some()).decode(errors="replace").strip()
    return None if folder.exists() else line
