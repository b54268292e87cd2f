"""Running `git` in a folder, as a child of the daemon."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from rhizod import children
from rhizod.rpc.errors import Refused

OLDEST = (2, 38)
TIMEOUT = 600
VARIABLES = (
    *("XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM"),
    *("GIT_*_NAME", "GIT_*_EMAIL", "EMAIL", "GNUPGHOME", "SSH_AUTH_SOCK"),
    *("GIT_EXEC_PATH", "DEVELOPER_DIR", "TMPDIR"),
)
"""What git needs of an environment to find its user's settings, and to sign."""
NO_HOOKS = ("-c", "core.hooksPath=/dev/null")
AS_RHIZO = {
    f"GIT_{role}_{part}": value
    for role in ("AUTHOR", "COMMITTER")
    for part, value in (("NAME", "Rhizo"), ("EMAIL", "rhizo@localhost"))
}

# Looking takes none of the user's locks, and nothing is left running or waits for an answer.
_VARIABLES = {"GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0", "GIT_EDITOR": "true"}
_SETTINGS = ("core.fsmonitor=false", "maintenance.auto=false", "submodule.recurse=false")
_SHOWN_CHARACTERS = 4000
_SHOWN_PATHS = 20
_OPERATIONS = {
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "sequencer": "cherry-pick or revert",
    "BISECT_START": "bisect",
}


@dataclass(frozen=True)
class Worktree:
    path: Path
    branch: str
    """Empty if HEAD is detached."""
    is_gone: bool


@dataclass(frozen=True)
class Git:
    folder: Path
    env: Mapping[str, str] = field(repr=False)
    lock: children.Lock | None = None
    umask: int = 0o022

    def at(self, folder: Path) -> "Git":
        return replace(self, folder=folder)

    def with_env(self, **variables: str) -> "Git":
        return replace(self, env={**self.env, **variables})

    async def run(
        self, *arguments: str, stdin: bytes = b"", limit: int = 64 * children.MIB
    ) -> children.Finished:
        """Whatever its exit code."""
        settings = [word for each in _SETTINGS for word in ("-c", each)]
        try:
            return await children.run(
                ["git", "-C", self.folder, *settings, *arguments],
                env={**self.env, **_VARIABLES},
                timeout=TIMEOUT,
                stdin=stdin,
                limit=limit,
                lock=self.lock,
                umask=self.umask,
            )
        except OSError as error:
            raise _unusable(f"Cannot run git: {error.strerror}.") from None

    async def text(self, *arguments: str) -> str:
        """What it printed, without the last newline. A failure raises `git_failed`."""
        if not (ran := await self.run(*arguments)).ok:
            raise self.failure(arguments, ran)
        return os.fsdecode(ran.stdout).removesuffix("\n")

    async def fields(self, *arguments: str) -> list[str]:
        """For a command that is given `-z`."""
        return (await self.text(*arguments)).split("\0")[:-1]

    async def ask(self, *arguments: str, stdin: bytes = b"") -> str | None:
        """For a command whose exit code 1 means no, which gives None."""
        ran = await self.run(*arguments, stdin=stdin)
        if ran.stopped or ran.code not in (0, 1):
            raise self.failure(arguments, ran)
        return os.fsdecode(ran.stdout).removesuffix("\n") if ran.ok else None

    def failure(self, arguments: Iterable[str], ran: children.Finished) -> Refused:
        name = next((word for word in arguments if word[0] != "-" and "=" not in word), "--version")
        said = ran.output[-_SHOWN_CHARACTERS:]
        message = f"`git {name}` {ran.problem} in {self.folder}.\n{said}".strip()
        return Refused("git_failed", message, "Fix what git reports, and try again.")

    async def require_version(self) -> None:
        said = await self.text("--version")
        if tuple(map(int, re.findall(r"\d+", said)[:2])) < OLDEST:
            raise _unusable(f"This is {said}, which is too old.")

    async def commit(self, revision: str) -> str | None:
        return await self.ask("rev-parse", "--verify", "--quiet", f"{revision}^{{commit}}")

    async def tip(self, branch: str) -> str | None:
        return await self.commit(f"refs/heads/{branch}")

    async def contains(self, descendant: str, ancestor: str) -> bool:
        return await self.ask("merge-base", "--is-ancestor", ancestor, descendant) is not None

    async def uncommitted(self, untracked: Literal["normal", "all"] = "normal") -> list[str]:
        """Changed and untracked files, whatever the user's settings hide from `git status`.

        `normal` names a new folder in place of the files in it.
        """
        options = ("--porcelain", "-z", "--no-renames", f"--untracked-files={untracked}")
        return [entry[3:] for entry in await self.fields("status", *options)]

    async def changed(self, old: str, new: str) -> list[str]:
        """The files in which two commits differ. One that was renamed has both its names."""
        return await self.fields("diff-tree", "-r", "-z", "--name-only", "--no-renames", old, new)

    async def worktrees(self) -> list[Worktree]:
        """The main one comes first."""
        found = []
        listed = await self.text("worktree", "list", "--porcelain", "-z")
        for block in filter(None, listed.split("\0\0")):
            facts = dict(line.partition(" ")[::2] for line in block.split("\0"))
            branch = facts.get("branch", "").removeprefix("refs/heads/")
            found.append(Worktree(Path(facts["worktree"]), branch, "prunable" in facts))
        return found


def operation_in(git_dir: Path) -> str | None:
    """What a worktree is in the middle of, such as a rebase. It reads the disk."""
    return next((name for file, name in _OPERATIONS.items() if (git_dir / file).exists()), None)


def readable(text: str) -> str:
    """Git's output keeps bytes that are not UTF-8, so that it can name any file. JSON cannot."""
    return os.fsencode(text).decode(errors="replace")


def listed(paths: Iterable[str]) -> str:
    """Paths for a message: the first few, and how many more there are."""
    names = sorted(map(readable, paths))
    more = len(names) - _SHOWN_PATHS
    return ", ".join(names[:_SHOWN_PATHS]) + (f" and {more} more" if more > 0 else "")


def _unusable(problem: str) -> Refused:
    hint = "Put git 2.38 or later on PATH, and run `rhizoctl config trust` from that shell."
    return Refused("git_unusable", problem, hint)
