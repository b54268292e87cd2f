"""Making the commit that a landing would put on the branch, and checking it.

All of it happens in the gate's worktree, so no file of the person's or of an agent's is touched.
"""

import shlex
import time
from dataclasses import dataclass

import trio

from rhizod.git import AS_RHIZO, NO_HOOKS, Git, listed, readable
from rhizod.landing import submodule_checks
from rhizod.landing.records import StoredLanding
from rhizod.rpc.errors import Refused
from rhizod.workspace.gate_worktree import GateWorktree
from rhizod.workspace.included import INCLUDE_FILE
from rhizod.workspace.trunk import Work

_NO_RERERE = ("-c", "rerere.enabled=false")
_MERGE = ("merge", "--quiet", "--no-ff", "--commit", "--no-squash", "--no-edit", "--no-autostash")
_COPY = ("cherry-pick", "--allow-empty", "--allow-empty-message", "--keep-redundant-commits")


class Conflict(Exception):
    def __init__(self, files: list[str], advice: str) -> None:
        self.files, self.advice = files, advice


@dataclass
class Candidate:
    worktree: GateWorktree
    _is_merged: bool = False
    """The worktree holds the merge, and nothing but git has run there since its reset."""

    async def build(self, landing: StoredLanding, work: Work, tip: str) -> str:
        """Return the commit that has the landing's work on top of `tip`. Raises `Conflict`."""
        if work.restored_files:
            raise Refused(
                "restores_removed",
                f"It amends a commit that was taken off {landing.branch}, and would bring back its "
                f"changes to: {listed(work.restored_files)}.",
                "Take those changes out, unless your user wants them back. Then make it a commit "
                "of your own with `git commit --amend --reset-author`, and land again.",
            )
        if work.is_fast_forward:
            return landing.commit
        advice = f"Run `{work.way_onto(landing.branch)}`, resolve these files, and land again."
        if work.left_out:
            return await self._copy(landing, work, tip, advice)
        return await self._merge(landing, tip, advice)

    async def check(self, commit: str, tip: str) -> None:
        """Raise unless a fresh clone could check out `commit`, and would pass any gate there."""
        worktree, team = self.worktree, self.worktree.team
        changes = await team.git(lock=worktree.git.lock).raw_diff("diff-tree", tip, commit)
        has_submodules = submodule_checks.are_needed(changes)
        if not (team.gate or has_submodules):
            return
        await worktree.reset(commit, is_merged=self._is_merged)
        if has_submodules:
            await submodule_checks.require_sound(worktree, tip, changes)
        if team.gate:
            await worktree.prepare()
            await worktree.run_gate()

    async def _merge(self, landing: StoredLanding, tip: str, advice: str) -> str:
        worktree, team = self.worktree, self.worktree.team
        await worktree.reset(tip)
        await worktree.remove_leftovers()
        merge = (*_MERGE, "-m", _message(landing), landing.commit)
        has_hooks = await worktree.may_have_hooks()
        # With one time, a merge that is made twice is one commit, unless a hook changes it.
        now = f"@{int(time.time())} {time.strftime('%z')}"
        times = {"GIT_AUTHOR_DATE": now, "GIT_COMMITTER_DATE": now}
        quietly = worktree.git.with_options(*NO_HOOKS).with_env(**times)
        needs_preparing = bool(team.settings.worktree_setup) or (
            await trio.Path(team.checkout, INCLUDE_FILE).exists()
        )
        if not (has_hooks or needs_preparing):
            self._is_merged = True
            return (await self._commit(quietly, merge, advice))[0]
        if needs_preparing:  # hooks may need what setup makes, and setup may install them
            unsigned = ["--no-gpg-sign"] if has_hooks else []
            merged, *_ = await self._commit(quietly, (*merge, *unsigned), advice)
            await worktree.reset(merged, is_merged=True)
            await worktree.prepare()
            await worktree.require_intact()
            if not (has_hooks or await worktree.may_have_hooks()):
                return merged
        async with worktree.watching_setup():
            await quietly.text("checkout", "--detach", "--force", "--quiet", tip)
            git = (await worktree.git_for_hooks()).with_env(**times)
            merged, *parents = await self._commit(git, merge, advice)
        if parents != [tip, landing.commit]:
            message = "A git hook or setting changed the merge commit, so it was not used."
            raise Refused("merge_altered", message, "Check the repository's post-merge hook.")
        return merged

    async def _copy(self, landing: StoredLanding, work: Work, tip: str, advice: str) -> str:
        """Cherry-pick the author's own commits, since a merge would bring back the others."""
        git, head = self.worktree.git.with_options(*NO_HOOKS), tip
        await self.worktree.reset(tip)
        await self.worktree.remove_leftovers()
        for commit in work.own:
            if len(commit.parents) < 2:
                head, *_ = await self._commit(git, (*_COPY, commit.id), advice)
            elif edited := await _edited_in_merge(git, commit.id):
                raise Conflict(edited, advice)
        if not await git.changed(tip, head):
            raise nothing_of_its_own(landing.branch, work)
        return head

    async def _commit(self, git: Git, arguments: tuple[str, ...], advice: str) -> list[str]:
        """Run a command that makes a commit, and return that commit and its parents."""
        git = git.with_options(*_NO_RERERE)
        ran = await git.run(*arguments)
        if not ran.ok and not (await git.run("var", "GIT_COMMITTER_IDENT")).ok:
            await git.text(*NO_HOOKS, "checkout", "--detach", "--force", "--quiet", "HEAD")
            ran = await git.with_env(**AS_RHIZO).run(*arguments)
        if ran.ok:
            return (await git.text("rev-parse", "HEAD", "HEAD^@")).split()
        if unmerged := await git.fields("ls-files", "--unmerged", "-z"):
            raise Conflict(sorted({readable(each.partition("\t")[2]) for each in unmerged}), advice)
        failure = git.failure(arguments, ran)
        if "failed to write commit object" not in ran.output:
            raise failure
        hint = (
            "If it could not be signed, ask your user to unlock the key, or to run "
            "`rhizoctl config trust` again in a shell where `git commit` signs."
        )
        raise Refused("commit_failed", failure.message, hint)


def nothing_of_its_own(branch: str, work: Work) -> Refused:
    """The refusal for a landing that has only commits which were taken off the branch."""
    commits = listed(each.id[:12] for each in work.left_out)
    return Refused(
        "nothing_to_land",
        f"It changes nothing but for commits that have been on {branch} before: {commits}.",
        "If your user wants those back, make new commits of them with "
        f"`git rebase --reset-author-date {shlex.quote(branch)}`, and land again.",
    )


async def _edited_in_merge(git: Git, commit: str) -> list[str]:
    """The files in which a merge commit differs from what git would have merged by itself."""
    options = ("--remerge-diff", "--format=", "--name-only", "--no-show-signature", "-z")
    return sorted(map(readable, filter(None, await git.fields("show", *options, commit, "--"))))


def _message(landing: StoredLanding) -> str:
    source = f"branch '{landing.source}'" if landing.source else f"commit '{landing.commit[:12]}'"
    trailers = {
        "Landing": landing.id,
        "Agent": landing.agent,
        "Task": landing.task,
        "Approved-by": landing.approved_at and landing.decided_by,
    }
    lines = (f"{name}: {value}" for name, value in trailers.items() if value)
    # With a last newline, or a commit-msg hook that appends a line would join it to a trailer.
    return "\n".join([f"Merge {source} into {landing.branch}", "", *lines, ""])


def explain(refusal: Refused) -> str:
    """Why a candidate did not pass, with the next step unless its own output shows that."""
    is_output = refusal.code in ("gate_failed", "setup_failed", "git_failed")
    return refusal.message if is_output else f"{refusal.message}\n{refusal.hint}".strip()
