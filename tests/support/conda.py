"""`python -m tests.support.conda NAME` prints the folder of a program from conda-forge."""

import asyncio
import sys

from tests.support.servers import CACHE


def install(folder, package):
    """Install the newest build that `package` allows, unless that was done before."""
    if not (folder / "installed").exists():
        asyncio.run(_install(folder, package))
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
    print(install(CACHE / sys.argv[1], sys.argv[1]))
