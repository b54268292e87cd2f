"""Which repository on GitHub a clone's pull requests go to."""

import re
from dataclasses import dataclass

from rhizod.base.rpc.errors import Refused
from rhizod.work.workspace.trusted_settings import TRUST_HINT, TrustedSettings

PUBLIC_HOST = "github.com"

_OTHER_FORGES = {"gitlab.com", "bitbucket.org", "codeberg.org", "git.sr.ht", "gitee.com"}
_HOST = r"(?:[^/]{0,1000}@)?(?P<host>[a-z0-9][\w.-]{0,252})"
_PATH = r"/?(?P<owner>\w[\w-]{0,99})/(?P<name>[\w.-]{1,100}?)(?:\.git)?/?"
_URL = re.compile(
    rf"(?P<scheme>https?|ssh|git|git\+ssh|ssh\+git)://{_HOST}(?::(?P<port>\d{{0,5}}))?/{_PATH}",
    re.ASCII,
)
_SCP_FORM = re.compile(rf"{_HOST}:{_PATH}", re.ASCII)
# `github.com-work` is the usual name for a second account in ~/.ssh/config.
_PUBLIC_ALIAS = re.compile(r"(?:[\w-]{1,63}\.)?github\.com(?:[-_][\w-]{1,63})?")


@dataclass(frozen=True)
class Address:
    """A repository's host, owner and name, in lower case since GitHub ignores case."""

    host: str
    owner: str
    name: str

    def __str__(self) -> str:
        return f"{self.host}/{self.owner}/{self.name}"

    @property
    def has_newest_schema(self) -> bool:
        """False for an Enterprise server, which may be years behind."""
        return self.host == PUBLIC_HOST


def implied_by(url: str) -> Address | None:
    """Return the repository that a remote's URL names, if that can be one on GitHub."""
    found = _URL.fullmatch(url.lower()) or _SCP_FORM.fullmatch(url.lower())
    if not found or not found["name"].strip("."):
        return None
    host, parts = found["host"], found.groupdict()
    if _PUBLIC_ALIAS.fullmatch(host):
        host = PUBLIC_HOST
    elif "." not in host or host in _OTHER_FORGES:  # a bare name may be any alias of ssh's
        return None
    elif parts.get("scheme") == "https" and parts["port"] not in (None, "", "443"):
        host += f":{parts['port']}"
    return Address(host, found["owner"], found["name"])


async def of(team: TrustedSettings) -> Address:
    """Return `github.repo`, or else what the upstream remote's URL implies."""
    assert team.upstream
    git, remote = team.git(), team.upstream.remote

    async def implied(*command: str) -> Address | None:
        return implied_by((await git.run(*command)).stdout.decode(errors="replace").strip())

    # `insteadOf` may turn a short name into GitHub's URL, or that URL into a mirror's.
    fetched = await implied("config", "--get", f"remote.{remote}.url")
    fetched = fetched or await implied("remote", "get-url", "--", remote)
    if setting := team.settings.github_repo:
        *host, owner, name = setting.lower().split("/")
        default_host = fetched.host if fetched else PUBLIC_HOST
        address = Address(host[0] if host else default_host, owner, name.removesuffix(".git"))
    elif fetched:
        address = fetched
    else:
        # The URL is not quoted, since it may hold a password.
        message = f"The URL of the remote {remote} does not name a repository on GitHub."
        hint = f'Set github.repo = "OWNER/NAME" or "HOST/OWNER/NAME", and {TRUST_HINT}'
        raise Refused("forge_failed", message, hint)
    for other in (fetched, await implied("remote", "get-url", "--push", "--", remote)):
        if other and other.host == address.host and other != address:
            message = (
                f"Pull requests are to go to {address}, but the remote {remote} leads to {other}. "
                "Rhizo does not open pull requests from a fork."
            )
            hint = f"Make github.repo and the remote's URLs name one repository, and {TRUST_HINT}"
            raise Refused("forge_failed", message, hint)
    return address
