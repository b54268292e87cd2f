"""The one way to run `gh`, and the requests that are made through it."""

import shutil
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import trio

from rhizod.base import children
from rhizod.base.children import CommandResult
from rhizod.base.rpc.errors import Refused
from rhizod.core.daemon.runtime import Daemon
from rhizod.work.forge._github.address import Address
from rhizod.work.forge._github.allowances import Allowances
from rhizod.work.forge._github.failures import failure
from rhizod.work.forge._github.replies import Reply, malformed
from rhizod.work.workspace.confinement import fetcher_of
from rhizod.work.workspace.trusted_settings import TRUST_HINT

TIMEOUT = 60
OLDEST_VERSION = "2.23"
ABSENT = "absent"

_INSTALL_HINT = f"Install gh {OLDEST_VERSION} or later. If that changes PATH, {TRUST_HINT}"
_SETTINGS = {
    "GH_PROMPT_DISABLED": "1",
    "GH_NO_UPDATE_NOTIFIER": "1",
    "GH_NO_EXTENSION_UPDATE_NOTIFIER": "1",
    "GH_TELEMETRY": "0",
    "GH_DEBUG": "0",
    "GH_FORCE_TTY": "",
    "NO_COLOR": "1",
    "CLICOLOR_FORCE": "0",
    "LANGUAGE": "en",  # gh reads git's message that there is no repository
}
_SHORTEST_TOKEN = 8


@dataclass(frozen=True)
class Client:
    """`gh`, with the person's login, for one repository on GitHub."""

    daemon: Daemon
    address: Address
    env: dict[str, str] = field(repr=False)

    async def run(self, *arguments: str, stdin: str = "", **limits: Any) -> CommandResult:
        """Run `gh` outside any repository. The login's tokens are masked in what it prints."""
        program = await self._program()
        env = self.env | _SETTINGS | {"GH_HOST": self.address.host}
        try:
            ran = await children.run(
                [program, *arguments], env=env, timeout=TIMEOUT, stdin=stdin.encode(), **limits
            )
        except OSError as error:
            message = f"Rhizo cannot run {program}: {error.strerror}."
            raise Refused("forge_failed", message, _INSTALL_HINT) from None
        return replace(ran, stdout=self._masked(ran.stdout), stderr=self._masked(ran.stderr))

    async def query(self, query: str, **variables: str | int | None) -> dict[str, Any]:
        """Run a GraphQL query, which is also given `$owner` and `$name`, and return its data.

        A `node` or a field of the repository that does not exist is `ABSENT`, and not null.
        """
        given = {"query": query, "owner": self.address.owner, "name": self.address.name}
        # A raw field is never read as an @file or a {placeholder}, but is always a string.
        fields = [
            f"--{'field' if isinstance(value, int) else 'raw-field'}={name}={value}"
            for name, value in (given | variables).items()
            if value is not None
        ]
        ran, reply = await self._request("graphql", "graphql", *fields)
        data, errors = reply.json.get("data"), reply.json.get("errors") or []
        absent = [_absent_path(each) for each in errors] if isinstance(errors, list) else [()]
        if not (ran.ok or absent) or not all(absent):
            raise failure(self.address, ran)
        if not (isinstance(data, dict) and isinstance(data.get("repository"), dict)):
            raise malformed("it has no repository")
        for *parent, name in absent:
            (data["repository"] if parent else data)[name] = ABSENT
        return data

    async def get(self, path: str) -> dict[str, Any] | None:
        """Read one of the repository's REST resources. None if there is no such one."""
        ran, reply = await self._request("rest", self.path(path))
        if reply.status == 404:
            return None
        if not ran.ok:
            raise failure(self.address, ran)
        return reply.json

    def path(self, path: str) -> str:
        return f"repos/{self.address.owner}/{self.address.name}/{path}"

    async def _request(self, api: str, *arguments: str) -> tuple[CommandResult, Reply]:
        allowances = self.daemon.service(Allowances)
        allowances.require(self.address.host, api)
        ran = await self.run("api", "--include", *arguments)
        reply = Reply.parse(ran.stdout)
        if ran.ok:
            allowances.note(self.address.host, api, reply)
        return ran, reply

    async def _program(self) -> Path:
        path = self.env.get("PATH", "")
        if found := await trio.to_thread.run_sync(lambda: shutil.which("gh", path=path)):
            return Path(found)
        fetcher = fetcher_of(self.daemon)
        if problem := await fetcher.ensure("gh", f">={OLDEST_VERSION}"):
            raise Refused("forge_failed", f"gh is not on PATH, and {problem}.", _INSTALL_HINT)
        return fetcher.folder / "gh" / "bin" / "gh"

    def _masked(self, printed: bytes) -> bytes:
        for name, value in self.env.items():
            if name.endswith("_TOKEN") and len(value) >= _SHORTEST_TOKEN:
                printed = printed.replace(value.encode(errors="replace"), b"[REDACTED]")
        return printed


def _absent_path(error: Any) -> tuple[str, ...]:
    """Return the path of the field that a GraphQL error says does not exist, if it may not."""
    match error:
        case {"type": "NOT_FOUND", "path": ["node"] | ["repository", str()] as path}:
            return tuple(path)
    return ()
