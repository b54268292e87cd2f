"""The choice of a forge for a repository. Only GitHub is built."""

from rhizod.base.rpc.errors import Refused
from rhizod.core.daemon.runtime import Daemon
from rhizod.work.forge.interface import Forge
from rhizod.work.workspace.trusted_settings import TrustedSettings


async def of(daemon: Daemon, team: TrustedSettings) -> Forge:
    """Return the forge of `land.upstream`, with no request. Raises `forge_failed` if unknown."""
    from rhizod.work.forge._github.forge import GitHub

    return await GitHub.of(daemon, team)


async def require_known(team: TrustedSettings) -> None:
    """Raise `forge_failed` unless the settings and the remote's URL name a forge's repository."""
    from rhizod.work.forge._github import address

    await address.of(team)


async def is_known(team: TrustedSettings) -> bool:
    try:
        await require_known(team)
    except Refused:
        return False
    return True
