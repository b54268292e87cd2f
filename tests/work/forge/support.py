"""A clone whose forge is called directly, with no poller between."""

import pytest

from rhizod.base.rpc.errors import Refused
from rhizod.core.agents.checkout import Checkout as Facts
from rhizod.work.forge import forges
from rhizod.work.forge.login import Logins
from rhizod.work.workspace.trusted_settings import TrustedSettings
from tests.work.landing.support import Checkout


class Clone(Checkout):
    def __init__(self, host, daemon):
        super().__init__(host, host.cwd / "shop")
        self.daemon = daemon
        self.path.mkdir()
        self.git("init", "--quiet")

    async def forge(self, url="https://github.com/acme/shop.git", repo=None, **env):
        """Return the forge as it is once a shell with the variables `env` has trusted it."""
        self.git("config", "remote.origin.url", url)
        values = {"land.upstream": "origin/main", "land.via": "pull-request", "github.repo": repo}
        shell = self.host.env | env
        team = await TrustedSettings.read(Facts.around(self.path), values, shell)
        await self.daemon.service(Logins).replace(team, shell)
        return await forges.of(self.daemon, team)


def opened(github, branch="rhizo/orders", files=None):
    github.colleague_pushes(files or {branch.replace("/", "-"): "new\n"}, branch=branch)
    return github.open_pull(branch)


async def refusal(code, call):
    with pytest.raises(Refused) as caught:
        await call
    assert caught.value.code == code, caught.value
    assert caught.value.hint
    return caught.value
