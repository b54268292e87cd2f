"""The only git commands by which Rhizo reaches a remote: one fetch and one push."""

import re
from dataclasses import dataclass, replace

from rhizod.base.children import CommandResult
from rhizod.base.git import NO_HOOKS, Git, without_logins
from rhizod.base.rpc.errors import Refused
from rhizod.core.daemon.runtime import Daemon
from rhizod.harness.activity.redaction import redact
from rhizod.work.forge import login
from rhizod.work.workspace import branches, lfs
from rhizod.work.workspace.trusted_settings import TRUST_HINT, TrustedSettings, Upstream

# Each option overrides a setting of the person's that would touch more than the refs named.
_FETCH = (
    *("fetch", "--quiet", "--refmap=", "--no-tags", "--no-prune", "--no-prune-tags"),
    *("--no-recurse-submodules", "--no-write-fetch-head"),
)
_PUSH = ("push", "--no-verify", "--no-follow-tags", "--recurse-submodules=no")
_SHOWN_CHARACTERS = 2000
_NOT_LOGGED_IN = re.compile(
    r"Authentication failed|could not read (?:Username|Password)|Permission denied \(|"
    r"Host key verification failed|returned error: 40[13]"
)
_REJECTED = re.compile(r"\[(?:remote )?rejected\]|Permission to \S{1,300} denied")


@dataclass(frozen=True)
class Remote:
    """The remote of `land.upstream`, reached with the person's credentials.

    Its methods raise `Refused`, whose hint is the fix.
    """

    upstream: Upstream
    git: Git

    @classmethod
    async def of(cls, daemon: Daemon, team: TrustedSettings) -> "Remote":
        assert team.upstream
        # Git's messages tell the failures apart, so they must not be translated.
        env = await login.environment(daemon, team) | {"LANGUAGE": "en"}
        # A remote's URL may be a path that is relative to the checkout.
        git = replace(team.git(team.checkout), env=env).with_options(*NO_HOOKS)
        if not await git.ask("config", "--get", f"remote.{team.upstream.remote}.url"):
            message = (
                f"land.upstream names the remote {team.upstream.remote}, which this clone lacks."
            )
            hint = f"Add it with `git remote add`, or correct the setting and {TRUST_HINT}"
            raise Refused("no_remote", message, hint)
        return cls(team.upstream, git)

    async def fetch(self, branch: str) -> str:
        """Update the remote-tracking ref of one branch, and return its tip."""
        ref = f"refs/remotes/{self.upstream.remote}/{branch}"
        await self.fetch_ref(f"refs/heads/{branch}", ref)
        return await self.git.text("rev-parse", "--verify", ref)

    async def fetch_ref(self, source: str, target: str) -> None:
        """Copy one of the remote's refs. Raises `no_remote_branch` if it has no such ref."""
        remote = self.upstream.remote
        if (ran := await self.git.run(*_FETCH, "--", remote, f"+{source}:{target}")).ok:
            return
        if "couldn't find remote ref" in ran.output:
            message = f"The remote {remote} has no branch {source.removeprefix('refs/heads/')}."
            hint = f"Push that branch, or correct land.upstream and {TRUST_HINT}"
            raise Refused("no_remote_branch", message, hint)
        raise _failure(f"fetch from {remote}", ran)

    async def push(self, commit: str, branch: str) -> None:
        """Create or fast-forward one of Rhizo's own branches on the remote."""
        assert branch.startswith(branches.PREFIX)
        assert branch != self.upstream.branch
        remote, commands = self.upstream.remote, []
        if await lfs.is_used(self.git):  # the pre-push hook would have sent its objects
            commands.append(("lfs", "push", remote, commit))
        for command in (*commands, (*_PUSH, "--", remote, f"{commit}:refs/heads/{branch}")):
            if not (ran := await self.git.run(*command)).ok:
                raise _failure(f"push {branch} to {remote}", ran)


def _failure(action: str, ran: CommandResult) -> Refused:
    """Return the error for a command that failed, by the cause that its output shows."""
    output = redact(without_logins(ran.output))[-_SHOWN_CHARACTERS:] or f"Git {ran.problem}."
    if _REJECTED.search(output):
        code, hint = (
            "push_rejected",
            "Let your login push branches under rhizo/, or fix what the remote reports.",
        )
    elif _NOT_LOGGED_IN.search(output):
        code = "logged_out"
        hint = (
            "Log in, as with `gh auth login` or `ssh-add`, so that git asks for nothing. If that "
            "changed SSH_AUTH_SOCK or a token, run `rhizoctl land sync` in that shell."
        )
    else:
        code, hint = "offline", "Check the network, the remote's URL, and what git reports."
    return Refused(code, f"Rhizo cannot {action}.\n{output}", hint)
