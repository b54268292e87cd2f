"""`python -m tests.support.conda NAME` prints the folder of a program from conda-forge."""

import asyncio
import os
import subprocess
import sys
from pathlib import Path

from tests.support.servers import CACHE, CHECKOUT


def install(folder, package):
    """Install the newest build that `package` allows, unless that was done before."""
    if not (folder / "installed").exists():
        subprocess.run(
            [sys.executable, "-m", __spec__.name, folder, package], cwd=CHECKOUT, check=True
        )
        (folder / "installed").touch()
    return folder / "bin"


async def _install(folder, package):
    import rattler

    cache = CACHE / "conda" / folder.name
    records = await rattler.solve(
        ["conda-forge"],
        [package],
        gateway=rattler.Gateway(cache_dir=cache),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, folder, cache_dir=cache, show_progress=False)


if __name__ == "__main__":
    match sys.argv[1:]:
        case [name]:
            print(install(CACHE / name, name))
        case [folder, package]:
            asyncio.run(_install(Path(folder), package))
            os._exit(0)  # rattler's threads can abort a Python that shuts down normally
