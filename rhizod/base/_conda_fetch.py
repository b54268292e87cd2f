"""`_conda_fetch FOLDER PACKAGE`: install a conda-forge package into a folder, printing progress.

This runs as a child process because rattler needs asyncio and is large to import.
"""

import asyncio
import os
import sys
import tempfile
from pathlib import Path

from rattler import Gateway, VirtualPackage, install, solve


async def fetch(folder: Path, package: str) -> None:
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix="fetch-") as scratch:
        cache, draft = Path(scratch, "cache"), Path(scratch, "draft")
        print("Reading the package index...", flush=True)
        records = await solve(
            ["conda-forge"],
            [package],
            gateway=Gateway(cache_dir=cache),
            virtual_packages=VirtualPackage.detect(),
        )
        megabytes = sum(record.size or 0 for record in records) / 1e6
        print(f"Downloading {len(records)} packages, {megabytes:.0f} MB...", flush=True)
        await install(records, draft, cache_dir=cache, show_progress=False)
        draft.rename(folder)  # so that an interrupted fetch leaves nothing that looks whole
    print(f"It is in {folder}.", flush=True)


if __name__ == "__main__":
    try:
        asyncio.run(fetch(Path(sys.argv[1]), sys.argv[2]))
    except Exception as error:  # noqa: BLE001 - rattler's errors share no base class
        sys.exit(" ".join(str(error).split())[:300])
    os._exit(0)  # rattler's threads can abort a Python that shuts down normally
