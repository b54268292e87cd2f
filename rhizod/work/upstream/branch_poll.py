"""A poll's work for a landing branch: fetch what shows how work went upstream, and catch up."""

from rhizod.base.git import NO_HOOKS
from rhizod.base.rpc.errors import Refused
from rhizod.core.daemon.runtime import Daemon
from rhizod.work.landing.catch_up.evidence import PULL_NUMBER, reflog
from rhizod.work.landing.catch_up.records import CatchUpState, CatchUpStates, Fetched, RemoteCopy
from rhizod.work.landing.catch_up.step import conflict_error
from rhizod.work.landing.queue import MergeQueues
from rhizod.work.upstream.remote import Remote
from rhizod.work.workspace import history
from rhizod.work.workspace.history import Commit
from rhizod.work.workspace.squashes import MOST_FILES
from rhizod.work.workspace.trunk import Trunk
from rhizod.work.workspace.trusted_settings import TrustedSettings

MOST_PULL_REQUESTS = 20
# Not a remote-tracking ref: updating one unseen would defeat `git push --force-with-lease`.
_SCRATCH_REF = "refs/rhizo/fetched"


async def run(daemon: Daemon, team: TrustedSettings, remote: Remote, commit: str) -> None:
    """Return once the landing branch has the upstream's tip `commit`. Raises `Refused`."""
    assert team.branch
    states, git = daemon.service(CatchUpStates), team.git()
    state, tip = states.of(team), await Trunk(daemon, team).ensure_branch()
    fetched = Fetched(commit=commit)
    if work := await history.commits(git, [tip], beyond=[commit]):
        fetched.remote_copy = await _remote_copy(remote, team.branch, state.fetched.remote_copy)
        fetched.pull_heads = await _pull_heads(remote, state, work, tip, commit)
    states.update(team, fetched=fetched)
    if (conflict := state.conflict) and (conflict.tip, conflict.fetched) == (tip, fetched):
        raise conflict_error(team, conflict)  # nothing is new, so do not wait for a gate
    if conflict or state.taken != commit or not await git.contains(tip, commit):
        await daemon.service(MergeQueues).of(team.repository).catch_up()


async def _remote_copy(remote: Remote, branch: str, known: RemoteCopy | None) -> RemoteCopy | None:
    """Fetch the remote's copy of the landing branch, to which reviewers may have pushed."""
    if branch == remote.upstream.branch:
        return None
    tracking_ref = f"refs/remotes/{remote.upstream.remote}/{branch}"
    pushes = await reflog(remote.git, tracking_ref, "--grep-reflog=^update by push")
    pushed = next(iter(pushes), "")
    if head := await _fetch(remote, f"refs/heads/{branch}"):
        return RemoteCopy(head=head, pushed=pushed)
    if known and pushed in ("", known.pushed):
        return known.model_copy(update={"is_deleted": True})
    return RemoteCopy(head=pushed, pushed=pushed, is_deleted=True) if pushed else None


async def _pull_heads(
    remote: Remote, state: CatchUpState, work: list[Commit], tip: str, commit: str
) -> dict[str, str]:
    """Fetch the pull requests of the upstream's new squashes that touch the files of `work`."""
    git, heads = remote.git, dict[str, str]()
    if commit == state.taken or not (files := await history.files_changed_by(git, work)):
        return heads
    beyond = [await state.examined_up_to(git, tip)]
    for each in await history.commits(git, [commit], beyond=beyond, touching=files[:MOST_FILES]):
        if each.id in state.fetched.pull_heads:
            heads[each.id] = state.fetched.pull_heads[each.id]
        elif len(heads) < MOST_PULL_REQUESTS and (named := PULL_NUMBER.search(each.subject)):
            heads[each.id] = await _fetch(remote, f"refs/pull/{named[1]}/head")
    return heads


async def _fetch(remote: Remote, ref: str) -> str:
    """Fetch one of the remote's refs, and return its commit. Empty if there is no such ref."""
    try:
        await remote.fetch_ref(ref, _SCRATCH_REF)
    except Refused as refusal:
        if refusal.code != "no_remote_branch":
            raise
        return ""
    commit = await remote.git.commit(_SCRATCH_REF)
    await remote.git.text(*NO_HOOKS, "update-ref", "-d", _SCRATCH_REF)
    return commit or ""
