"""Proposing where work lands: the default branch, its upstream, and perhaps pull requests."""

from rhizod.app.init.proposal import Proposal
from rhizod.base.git import Git
from rhizod.base.rpc.errors import Refused

_USUAL_DEFAULTS = ("main", "master", "trunk")
_LANDING_KEYS = {"land.branch", "land.upstream", "land.via"}


async def propose(proposal: Proposal, git: Git, *, wants_pull_requests: bool) -> None:
    """Propose the landing branch and its upstream, unless landing is set up already."""
    if not _LANDING_KEYS & proposal.existing.keys():
        branch = await _default_branch(git)
        proposal.add("land.branch", branch, "Changes that pass the gate are merged into it.")
        reason = f"Rhizo fetches it and merges it into {branch}. Rhizo does not push."
        try:
            proposal.add("land.upstream", await _upstream_of(git, branch), reason)
        except Refused as refusal:
            proposal.notes.append(f"No land.upstream is set. {refusal.message} {refusal.hint}")
    if wants_pull_requests:
        await _switch_to_pull_requests(proposal, git)


async def _switch_to_pull_requests(proposal: Proposal, git: Git) -> None:
    branch = proposal.values.get("land.branch") or await _default_branch(git)
    if not (upstream := proposal.values.get("land.upstream") or await _upstream_of(git, branch)):
        raise Refused(
            "no_upstream",
            f"Pull requests need a remote branch to go to, and {branch} has no upstream.",
            f"Set one with `git branch --set-upstream-to origin/{branch} {branch}`.",
        )
    proposal.changes.pop("land.branch", None)
    proposal.replace("land.branch", None)
    proposal.replace("land.upstream", upstream, "Pull requests are opened against it.")
    reason = "Rhizo pushes a branch for each change that passes, and opens a pull request."
    proposal.replace("land.via", "pull-request", reason)


async def _default_branch(git: Git) -> str:
    """Return the local branch that origin has as its default, or else the likeliest one."""
    remote = await git.ask("symbolic-ref", "--quiet", "refs/remotes/origin/HEAD") or ""
    declared = remote.removeprefix("refs/remotes/origin/")
    for name in filter(None, (declared, *_USUAL_DEFAULTS, await git.branch())):
        if await git.tip(name):
            return name
    if await git.commit("HEAD"):
        hint = "Run `git switch` to the branch that work should land on."
        raise Refused("no_branch", f"{git.folder} has no branch checked out.", hint)
    raise no_commits(git)


def no_commits(git: Git) -> Refused:
    hint = "Commit your project first. Agents and the gate see only what is committed."
    return Refused("no_commits", f"{git.folder} has no commit yet.", hint)


async def _upstream_of(git: Git, branch: str) -> str | None:
    """Return the remote branch that a branch tracks, such as `origin/main`.

    Raise if it tracks one that Rhizo cannot follow.
    """
    fields = "--format=%(upstream:remotename) %(upstream:remoteref)"
    tracked = await git.text("for-each-ref", fields, f"refs/heads/{branch}")
    remote, _, ref = tracked.partition(" ")
    if remote in ("", ".") or not ref.startswith("refs/heads/"):
        return None
    upstream = f"{remote}/{ref.removeprefix('refs/heads/')}"
    if "/" in remote:
        problem = f"Rhizo cannot follow the remote {remote}, since its name has a slash."
        fix = "Rename it with `git remote rename`"
    elif not await git.commit(f"{branch}@{{upstream}}"):
        problem = f"{branch} tracks {upstream}, which is gone."
        fix = "Push the branch, or run `git branch --set-upstream-to`"
    else:
        return upstream
    raise Refused("no_upstream", problem, f"{fix}, and then set land.upstream.")
