"""The person's login at the forge, for `gh` and for the git commands that reach a remote.

It comes from the shell that trusted `land.upstream`. It is kept apart from the trusted settings,
whose variables reach hooks and the gate. Tokens are stored only in the vault.
"""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path

from rhizod.base import children
from rhizod.base.rpc.errors import Refused
from rhizod.base.rpc.registry import Model
from rhizod.core.daemon.runtime import Daemon
from rhizod.work.workspace.trusted_settings import TrustedSettings

TOKENS = ("GH_TOKEN", "GITHUB_TOKEN", "GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN")
_SOCKETS = ("SSH_AUTH_SOCK", "DBUS_SESSION_BUS_ADDRESS")
"""The variables that change each time the person logs in to this machine."""
_VARIABLES = (
    *("GH_CONFIG_DIR", "GH_HOST", "XDG_*", "GIT_ASKPASS", *_SOCKETS),
    *("GCM_CREDENTIAL_STORE", "PASSWORD_STORE_DIR"),
)
"""The variables by which gh and git's credential helpers find a login. None holds a secret."""
_NO_DIALOG = {"GCM_INTERACTIVE": "never"}


class Login(Model):
    """The part of a repository's login that is no secret."""

    variables: dict[str, str] = {}


class Logins:
    """The login of each repository that has an upstream, by shared git folder."""

    def __init__(self, daemon: Daemon) -> None:
        self._vault = daemon.vault
        self._table = daemon.database.table("logins", Login)
        self._tokens: dict[Path, dict[str, str]] = {}
        """What the vault holds, so that a keyring is not asked at every poll."""

    async def replace(self, team: TrustedSettings, shell: Mapping[str, str]) -> None:
        """Keep the login of the shell that trusts `team`, or none if that has no upstream."""
        await self._store(team, _given(shell, TOKENS) if team.upstream else {})
        if team.upstream:
            self._table[str(team.repository)] = Login(variables=_variables(shell))
        else:
            self._table.pop(str(team.repository), None)

    async def refresh(self, team: TrustedSettings, shell: Mapping[str, str]) -> None:
        """Take the tokens and sockets that a shell of the person's has, and keep all the rest."""
        if tokens := _given(shell, TOKENS):
            await self._store(team, tokens)
        variables = self.variables(team) | _given(shell, _SOCKETS)
        self._table[str(team.repository)] = Login(variables=variables)

    def variables(self, team: TrustedSettings) -> dict[str, str]:
        return self._table.get(str(team.repository), Login()).variables

    async def tokens(self, team: TrustedSettings) -> dict[str, str]:
        if team.repository in self._tokens:
            return self._tokens[team.repository]
        try:
            stored = json.loads(await self._vault.get(_secret_name(team)) or "{}")
        except Refused as error:
            message = f"The token for {team.upstream} is in a keyring that is locked or absent."
            hint = "Unlock it, or run `rhizoctl land sync` in a shell that has the token."
            raise Refused(error.code, message, hint) from None
        return self._tokens.setdefault(team.repository, stored)

    async def _store(self, team: TrustedSettings, tokens: dict[str, str]) -> None:
        if tokens:
            await self._vault.put(_secret_name(team), json.dumps(tokens))
        else:
            await self._vault.delete(_secret_name(team))
        self._tokens[team.repository] = tokens


async def environment(daemon: Daemon, team: TrustedSettings) -> dict[str, str]:
    """Return git's trusted variables with those of the login. It may hold a token.

    Give it to no command that runs a hook. Raises `keyring_unavailable`.
    """
    logins = daemon.service(Logins)
    return team.git_env | logins.variables(team) | _NO_DIALOG | await logins.tokens(team)


def _secret_name(team: TrustedSettings) -> str:
    return f"forge-{hashlib.sha256(bytes(team.repository)).hexdigest()[:16]}"


def _given(shell: Mapping[str, str], names: tuple[str, ...]) -> dict[str, str]:
    return {name: shell[name] for name in names if shell.get(name)}


def _variables(shell: Mapping[str, str]) -> dict[str, str]:
    found = children.select(shell, *_VARIABLES)
    # The one that VS Code gives its terminals asks in its window.
    editors = shell.get("VSCODE_GIT_ASKPASS_MAIN")
    if editors and Path(editors).parent == Path(found.get("GIT_ASKPASS", "")).parent:
        found.pop("GIT_ASKPASS", None)
    return found
