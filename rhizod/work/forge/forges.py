"""The choice of a forge for a repository. Only GitHub is built."""

from rhizod.core.daemon.runtime import Daemon
from rhizod.work.forge.interface import Forge
from rhizod.work.workspace.trusted_settings import TrustedSettings


async def of(daemon: Daemon, team: TrustedSettings) -> Forge:
    """Return the forge of `land.upstream`, with no request. Raises `forge_failed` if unknown."""
    from rhizod.work.forge._github.forge import GitHub

    return await GitHub.of(daemon, team)
