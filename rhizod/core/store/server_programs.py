"""The programs that can be the private server: those on PATH, and one that is fetched."""

import os
import re
import shutil
from collections.abc import AsyncGenerator
from pathlib import Path

from rhizoctl.common import platforms
from rhizod.base import children
from rhizod.base.conda import fetch
from rhizod.base.progress import Progress
from rhizod.base.rpc.errors import Unavailable

OLDEST = (6, 2)
VERSION_TIMEOUT = 60
_PACKAGE = platforms.current.install_server
INSTALL_HINT = f"Install one (`{_PACKAGE}`) and run `rhizoctl daemon restart`, or set redis_url."


def environment() -> dict[str, str]:
    return children.own_environment("LD_LIBRARY_PATH")


async def candidates(
    fetched: Path, oldest: tuple[int, int], progress: Progress, *, may_fetch: bool
) -> AsyncGenerator[Path, None]:
    """Yield the server programs of version `oldest` or later: from `fetched`, then from PATH.

    If there is none, Valkey is downloaded into the folder `fetched`.
    """
    own, found = fetched / "bin" / "valkey-server", False
    names, folders = ("valkey-server", "redis-server"), os.get_exec_path()
    on_path = [shutil.which(name, path=each) for name in names for each in folders]
    distinct: dict[Path, Path] = {}
    for program in (own, *(Path(each) for each in on_path if each)):
        distinct.setdefault(program.resolve(), program)
    for program in distinct.values():
        if program.exists() and await _version(program) >= oldest:
            found = True
            yield program
    if found:
        return
    missing = f"No valkey-server or redis-server {oldest[0]}.{oldest[1]}+ is on PATH"
    if not may_fetch:
        raise Unavailable("no_server", f"{missing}, and fetch_server is off.", INSTALL_HINT)
    progress.announce(f"{missing}: fetching Valkey from conda-forge, this once.")
    if problem := await fetch("valkey-server >=7.2", fetched, progress):
        raise Unavailable("no_server", f"{missing}, and fetching failed: {problem}", INSTALL_HINT)
    yield own


async def _version(program: Path) -> tuple[int, int]:
    ran = await children.run([program, "--version"], env=environment(), timeout=VERSION_TIMEOUT)
    found = re.search(rb"v=(\d+)\.(\d+)", ran.stdout)
    return (int(found[1]), int(found[2])) if found else (0, 0)
