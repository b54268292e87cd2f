"""The commits that Rhizo makes for a landing: a merge, or copies of the author's own commits."""

import time
from collections.abc import Iterable
from dataclasses import dataclass, field

import trio

from rhizod.base.concurrency import gather
from rhizod.base.git import AS_RHIZO, NO_HOOKS, Git, readable
from rhizod.base.rpc.errors import Refused
from rhizod.work.landing.records import StoredLanding
from rhizod.work.workspace.gate_worktree import GateWorktree
from rhizod.work.workspace.included import INCLUDE_FILE
from rhizod.work.workspace.merges import merge_trees
from rhizod.work.workspace.trunk import Commit

_MERGE = ("merge", "--quiet", "--no-ff", "--commit", "--no-squash", "--no-edit", "--no-autostash")
_COPY = ("cherry-pick", "--allow-empty", "--allow-empty-message", "--keep-redundant-commits")
_PORCELAIN_MERGE_SETTINGS = (
    r"^(hook\..*|core\.hookspath|pull\.twohead|merge\.(log|renormalize|verifysignatures))$"
)


class Conflict(Exception):
    """A landing's commits cannot be merged into the branch, or copied onto it, automatically."""

    def __init__(self, files: Iterable[str]) -> None:
        self.files = sorted(set(map(readable, files)))
        self.advice = ""
        """What the landing's author should do next."""


@dataclass(frozen=True)
class Merge:
    """A merge of a landing into `tip`.

    Git's plumbing is faster than `git merge`, so it is used unless a hook or setting would make the
    results differ.
    """

    worktree: GateWorktree
    landing: StoredLanding
    tip: str
    date: str = field(default_factory=lambda: f"@{int(time.time())} {time.strftime('%z')}")
    """Fixed, so that repeating the merge gives the same commit, unless a hook changes it."""

    async def make(self) -> str:
        """Return the merge commit. Raises `Conflict`."""
        worktree, team = self.worktree, self.worktree.team
        await worktree.reset(self.tip)  # for the merge drivers in the tip's .gitattributes
        is_plain, (tree, conflicts) = await gather(
            self._is_plain, lambda: merge_trees(worktree.git, self.tip, self.landing.commit)
        )
        if conflicts and is_plain:
            raise Conflict(conflicts)
        has_includes = await trio.Path(team.checkout, INCLUDE_FILE).exists()
        if conflicts or not (team.settings.worktree_setup or has_includes):
            if is_plain:
                return await self._with_plumbing(tree, may_sign=True)
            await worktree.remove_leftovers()
            return await self._with_hooks()
        # Hooks may need what setup makes, and setup may install them.
        await worktree.reset(merged := await self._with_plumbing(tree, may_sign=is_plain))
        await worktree.prepare()
        await worktree.require_intact()
        return merged if is_plain and await self._is_plain() else await self._with_hooks()

    async def _is_plain(self) -> bool:
        """Whether no hook or setting makes `git merge` give another commit than plumbing does."""
        if await self.worktree.git.ask("config", "--get-regexp", _PORCELAIN_MERGE_SETTINGS):
            return False
        hooks = await trio.Path(self.worktree.team.repository, "hooks").glob("*")
        return all(each.suffix == ".sample" for each in hooks)

    async def _with_plumbing(self, tree: str, *, may_sign: bool) -> str:
        """Commit the merged `tree` with `git commit-tree`, which runs no hooks."""
        git = self._dated(self.worktree.git)
        signs = may_sign and await git.ask("config", "--bool", "commit.gpgsign") == "true"
        options = ("-S" if signs else "--no-gpg-sign", "-p", self.tip, "-p", self.landing.commit)
        return await _commit(git, "commit-tree", *options, "-m", _message(self.landing), tree)

    async def _with_hooks(self) -> str:
        """Merge with `git merge`, so that the repository's hooks and merge settings apply."""
        git, commit = self._dated(await self.worktree.git_for_hooks()), self.landing.commit
        async with self.worktree.watching_setup():
            await git.text(*NO_HOOKS, "checkout", "--detach", "--force", "--quiet", self.tip)
            await _commit(git, *_MERGE, "-m", _message(self.landing), commit)
        merged, *parents = (await git.text("rev-parse", "HEAD", "HEAD^@")).split()
        if parents != [self.tip, commit]:
            message = "A git hook or setting changed the merge commit, so it was not used."
            raise Refused("merge_altered", message, "Check the repository's post-merge hook.")
        return merged

    def _dated(self, git: Git) -> Git:
        return git.with_env(GIT_AUTHOR_DATE=self.date, GIT_COMMITTER_DATE=self.date)


async def copy(worktree: GateWorktree, commits: list[Commit], tip: str) -> str:
    """Cherry-pick commits onto `tip`, and return the last copy. Raises `Conflict`."""
    await worktree.reset(tip)
    await worktree.remove_leftovers()
    git = worktree.git.with_options(*NO_HOOKS)
    for commit in commits:
        if len(commit.parents) < 2:
            await _commit(git, *_COPY, commit.id)
        elif edited := await _edited_in_merge(git, commit.id):
            raise Conflict(edited)
    return await git.text("rev-parse", "HEAD")


async def _commit(git: Git, *arguments: str) -> str:
    """Run a command that makes a commit, as Rhizo if git knows no user, and return its output."""
    git = git.with_options("-c", "rerere.enabled=false")
    ran = await git.run(*arguments)
    if not ran.ok and not (await git.run("var", "GIT_COMMITTER_IDENT")).ok:
        await git.text(*NO_HOOKS, "checkout", "--detach", "--force", "--quiet", "HEAD")
        ran = await git.with_env(**AS_RHIZO).run(*arguments)
    if ran.ok:
        return ran.stdout.decode(errors="replace").strip()
    if unmerged := await git.fields("ls-files", "--unmerged", "-z"):
        raise Conflict(each.partition("\t")[2] for each in unmerged)
    failure = git.failure(arguments, ran)
    if "-S" not in arguments and "failed to write commit object" not in ran.output:
        raise failure
    hint = (
        "If it could not be signed, ask your user to unlock the key, or to run "
        "`rhizoctl config trust` again in a shell where `git commit` signs."
    )
    raise Refused("commit_failed", failure.message, hint)


async def _edited_in_merge(git: Git, commit: str) -> list[str]:
    """The files in which a merge commit differs from what git would have merged by itself."""
    options = ("--remerge-diff", "--format=", "--name-only", "--no-show-signature", "-z")
    return list(filter(None, await git.fields("show", *options, commit, "--")))


def _message(landing: StoredLanding) -> str:
    """Return the merge commit's message, with trailers that identify the landing."""
    source = f"branch '{landing.source}'" if landing.source else f"commit '{landing.commit[:12]}'"
    trailers = {
        "Landing": landing.id,
        "Agent": landing.agent,
        "Task": landing.task,
        "Approved-by": landing.approved_at and landing.decided_by,
    }
    lines = (f"{name}: {value}" for name, value in trailers.items() if value)
    # Without a final newline, a line that a commit-msg hook appends would join the last trailer.
    return "\n".join([f"Merge {source} into {landing.branch}", "", *lines, ""])
