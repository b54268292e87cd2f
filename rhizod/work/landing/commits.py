"""The commits that Rhizo makes for a landing: a merge, or copies of the author's own commits."""

import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import trio

from rhizod.base.git import AS_RHIZO, NO_HOOKS, Git, readable
from rhizod.base.rpc.errors import Refused
from rhizod.work.landing import merge_hooks
from rhizod.work.landing.records import StoredLanding
from rhizod.work.workspace.gate_worktree import GateWorktree
from rhizod.work.workspace.history import Commit

_MERGE = ("merge", "--quiet", "--no-ff", "--no-squash", "--no-edit", "--no-autostash")
_COPY = ("cherry-pick", "--allow-empty", "--allow-empty-message", "--keep-redundant-commits")
_STRATEGY_SETTINGS = ("pull.twohead", "merge.renormalize")
_SETTINGS = (
    r"^(hook\..*|core\.hookspath|pull\.twohead|merge\.(log|renormalize|verifysignatures)"
    r"|commit\.gpgsign)$"
)
_OFF = ("", "0", "false", "no", "off")


class Conflict(Exception):
    """A landing's commits cannot be merged into the branch, or copied onto it, automatically."""

    def __init__(self, files: Iterable[str]) -> None:
        self.files = sorted(set(map(readable, files)))
        self.advice = ""
        """What the landing's author should do next."""


@dataclass(frozen=True)
class MergeSettings:
    """What in a repository's hooks and git config bears on how a merge commit is made."""

    is_plain: bool
    """No hook or setting makes `git merge` give another commit than git's plumbing does."""
    has_own_strategy: bool
    """`git merge` may resolve what the plumbing reports as a conflict."""
    signs: bool

    @classmethod
    async def read(cls, git: Git, repository: Path) -> "MergeSettings":
        git = replace(git, options=())  # which may turn hooks off
        found = await git.ask("config", "--null", "--get-regexp", _SETTINGS) or ""
        entries = (each.partition("\n") for each in found.split("\0") if each)
        values = {key: value if has_value else "true" for key, has_value, value in entries}
        signs = values.pop("commit.gpgsign", "").lower() not in _OFF
        hooks = await trio.Path(repository, "hooks").glob("*")
        is_plain = not values and all(each.suffix == ".sample" for each in hooks)
        return cls(is_plain, not values.keys().isdisjoint(_STRATEGY_SETTINGS), signs)


@dataclass(frozen=True)
class Merge:
    """A merge commit of one landing, which can be made in two ways.

    Git's plumbing is faster and needs no files, but only `git merge` runs the repository's hooks.
    """

    worktree: GateWorktree
    landing: StoredLanding
    env: Mapping[str, str]
    """Git's variables, with those of whoever submitted the landing."""
    date: str = field(default_factory=lambda: f"@{int(time.time())} {time.strftime('%z')}")
    """Fixed, so that both ways give the same commit, unless a hook changes it."""

    async def with_plumbing(self, base: str, tree: str, *, signs: bool) -> str:
        """Commit the merged `tree` on top of `base`."""
        parents = [base, self.landing.commit]
        git = self._dated(self.env)
        return await commit_tree(git, tree, parents, _message(self.landing), signs=signs)

    async def with_hooks(self, base: str) -> str:
        """Merge into `base` with `git merge`. Raises `Conflict`."""
        if self.worktree.team.is_confined:
            async with self.worktree.watching_setup():
                return await self._with_confined_hooks(base)
        git, commit = self._dated(await self.worktree.environment(self.env)), self.landing.commit
        async with self.worktree.watching_setup():
            await git.text(*NO_HOOKS, "checkout", "--detach", "--force", "--quiet", base)
            await _commit(git, *_MERGE, "--commit", "-m", _message(self.landing), commit)
        merged, *parents = (await git.text("rev-parse", "HEAD", "HEAD^@")).split()
        if parents != [base, commit]:
            message = "A git hook or setting changed the merge commit, so it was not used."
            raise Refused("merge_altered", message, "Check the repository's post-merge hook.")
        return merged

    async def _with_confined_hooks(self, base: str) -> str:
        """Take the steps of `git merge` one by one, so that only its hooks run in the sandbox.

        The commit is made outside, where the signing key can be reached.
        """
        worktree, git, parents = self.worktree, self._dated(self.env), [base, self.landing.commit]
        await git.text("checkout", "--detach", "--force", "--quiet", base)
        await _commit(git, *_MERGE, "--no-commit", "-m", _message(self.landing), parents[1])
        await worktree.discard_changed_submodules()
        tree = await git.text("write-tree")
        signs = (await MergeSettings.read(git, worktree.team.repository)).signs
        for_hooks = self._dated(await worktree.environment(self.env))
        message = await merge_hooks.before_commit(worktree, for_hooks)
        merged = await commit_tree(git, tree, parents, message, signs=signs)
        await git.text("checkout", "--detach", "--force", "--quiet", merged)
        await merge_hooks.after_commit(worktree, for_hooks)
        return merged

    def _dated(self, env: Mapping[str, str]) -> Git:
        git = replace(self.worktree.git, env=env)
        return git.with_env(GIT_AUTHOR_DATE=self.date, GIT_COMMITTER_DATE=self.date)


async def commit_tree(git: Git, tree: str, parents: list[str], message: str, *, signs: bool) -> str:
    """Make a commit with `git commit-tree`, which runs no hooks and touches no files."""
    options = ["-S" if signs else "--no-gpg-sign", *(w for each in parents for w in ("-p", each))]
    return await _commit(git, "commit-tree", *options, "-m", message, tree)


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
        if not git.is_git_dir:
            await git.text(*NO_HOOKS, "checkout", "--detach", "--force", "--quiet", "HEAD")
        ran = await git.with_env(**AS_RHIZO).run(*arguments)
    if ran.ok:
        return ran.stdout.decode(errors="replace").strip()
    if not git.is_git_dir and (unmerged := await git.fields("ls-files", "--unmerged", "-z")):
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
        "Reverts": landing.reverts,
        "Approved-by": landing.approved_at and landing.decided_by,
    }
    lines = (f"{name}: {value}" for name, value in trailers.items() if value)
    # Without a final newline, a line that a commit-msg hook appends would join the last trailer.
    return "\n".join([f"Merge {source} into {landing.branch}", "", *lines, ""])
