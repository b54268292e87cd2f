"""Rhizo's own worktree, where a commit is merged and checked. No user's file is touched here."""

import hashlib
import os
import shutil
from contextlib import suppress
from pathlib import Path

import trio

from rhizoctl import gate
from rhizod import children
from rhizod.daemon.runtime import Daemon
from rhizod.git import AS_RHIZO, NO_HOOKS, readable
from rhizod.landing.records import StoredLanding
from rhizod.repository import Repository
from rhizod.rpc.errors import Refused
from rhizod.workspace.preparing import prepare
from rhizod.workspace.teams import Team

_WHOLE = ("-c", "core.sparseCheckout=false")
_MERGE = (
    *(*_WHOLE, "-c", "rerere.enabled=false", "merge", "--quiet", "--no-ff", "--commit"),
    *("--no-squash", "--no-edit", "--no-autostash"),
)


class Conflict(Exception):
    def __init__(self, files: list[str]) -> None:
        self.files = files


def folder_for(daemon: Daemon, repository: Path) -> Path:
    """It holds a repository's landing worktree, and the lock on that."""
    return Path(daemon.home.data, "landing", hashlib.sha256(bytes(repository)).hexdigest()[:12])


class Workbench:
    """The worktree is kept from landing to landing, so that ignored files survive."""

    def __init__(self, daemon: Daemon, team: Team, lock: children.Lock) -> None:
        self._team = team
        self._git = team.git(folder_for(daemon, team.repository) / "worktree", lock)

    async def merge(self, landing: StoredLanding, tip: str) -> str:
        """Check out the landing merged into `tip`, and return that commit. Raises `Conflict`."""
        git = self._git
        if await git.at_git_dir(self._team.repository).contains(landing.commit, tip):
            await self._check_out(landing.commit)
            return landing.commit
        await self._check_out(tip)
        arguments = (*_MERGE, "-m", _message(landing), landing.commit)
        ran = await git.run(*arguments)
        if not ran.ok and not (await git.run("var", "GIT_COMMITTER_IDENT")).ok:
            await self._check_out(tip)
            ran = await git.with_env(**AS_RHIZO).run(*arguments)
        if not ran.ok:
            if unmerged := await git.fields("ls-files", "--unmerged", "-z"):
                raise Conflict(sorted({readable(each.partition("\t")[2]) for each in unmerged}))
            raise git.failure(arguments, ran)
        merged, *parents = (await git.text("rev-parse", "HEAD", "HEAD^@")).split()
        if parents != [tip, landing.commit]:
            message = "A git hook or setting changed the merge commit, so it was not used."
            raise Refused("merge_altered", message, "Check the repository's post-merge hook.")
        if self._team.gate:
            await self._check_out(merged)  # hooks may have left files, and .gitignore may be new
        return merged

    async def check(self, merged: str) -> None:
        """Run the gate, if there is one, on what `merge` has checked out."""
        if not (command := self._team.gate):
            return
        if await prepare(self._team, self._git):
            await self._force(merged)  # setup may have rewritten a tracked file
        try:
            ran = await self._team.run(command, self._git, gate.SHOWN_BYTES)
        except OSError as error:
            raise Refused(*gate.missing(command, error)) from None
        if not ran.ok:
            raise Refused(*gate.failure(command, ran.problem, ran.output))

    async def _check_out(self, commit: str) -> None:
        """Whatever a crash or the last gate did to the worktree, it ends up clean at `commit`."""
        with suppress(Refused):
            return await self._clean_at(commit)
        folder = self._git.folder
        await trio.to_thread.run_sync(_remove, folder)
        add = ("worktree", "add", "--force", "--force", "--detach", "--no-checkout")
        await self._git.at_git_dir(self._team.repository).text(*_WHOLE, *add, str(folder), commit)
        return await self._clean_at(commit)

    async def _clean_at(self, commit: str) -> None:
        await self._force(commit)
        await self._git.text("clean", "-ffdq")
        if await trio.Path(self._git.folder, ".gitmodules").exists():
            script = "git checkout --detach --force --quiet && git clean -ffdq"
            await self._git.text(*NO_HOOKS, "submodule", "foreach", "--recursive", script)

    async def _force(self, commit: str) -> None:
        if not await trio.to_thread.run_sync(self._is_ours):
            message = f"Rhizo's worktree {self._git.folder} was damaged while it was in use."
            raise Refused("worktree_damaged", message, "Land it again.")
        # Not `reset --hard`, which would move any branch that a gate had checked out.
        await self._git.text(*NO_HOOKS, *_WHOLE, "checkout", "--detach", "--force", "-q", commit)

    def _is_ours(self) -> bool:
        """Without its `.git`, git would work on whichever repository lies around the folder."""
        found = Repository.around(self._git.folder)
        if not found or found.worktree != self._git.folder:
            return False
        return found.common_dir == self._team.repository != found.git_dir


def _remove(folder: Path) -> None:
    for parent, folders, _ in os.walk(folder):  # some build tools make their caches read-only
        for each in (Path(parent, name) for name in folders):
            if not each.is_symlink():
                each.chmod(0o700)
    with suppress(FileNotFoundError):
        shutil.rmtree(folder)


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
