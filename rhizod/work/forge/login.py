"""The person's login at the forge, for `gh` and for the git commands that reach a remote."""

from rhizod.core.daemon.runtime import Daemon
from rhizod.work.workspace.trusted_settings import TrustedSettings


async def environment(daemon: Daemon, team: TrustedSettings) -> dict[str, str]:
    """Return git's trusted variables with those of the login. It may hold a token."""
    return dict(team.git_env)
