"""Running `git` in a folder, as a child of the daemon.

Git runs programs that a repository's files name. So in any folder that a confined agent can write
to, `Git.run` runs it in a sandbox, unless the command is a mere query.
"""

import os
import re
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from rhizod.base import children, disk, private_repositories, sandbox
from rhizod.base.private_repositories import PrivateRepository
from rhizod.base.repository import Repository, private_around
from rhizod.base.rpc.errors import Refused

OLDEST = (2, 38)
TIMEOUT = 600
SUBMODULE_MODE = "160000"
VARIABLES = (
    *("XDG_CONFIG_HOME", "GIT_CONFIG_*", "GIT_ATTR_NOSYSTEM", "GIT_LFS_*"),
    *("GIT_*_NAME", "GIT_*_EMAIL", "EMAIL", "GNUPGHOME", "SSH_AUTH_SOCK"),
    *("GIT_SSH", "GIT_SSH_*", "GIT_SSL_*", "GIT_ALLOW_PROTOCOL", *children.NETWORK),
    *("GIT_EXEC_PATH", "DEVELOPER_DIR", "TMPDIR", "PRE_COMMIT_HOME", "XDG_CACHE_HOME"),
    *("GH_CONFIG_DIR", "XDG_DATA_HOME"),  # for a credential helper, and for a sandbox to hide
)
"""The environment variables by which git and its hooks find their settings, sign, and fetch."""
_HOOK_EVENTS = (
    *("post-checkout", "post-index-change", "reference-transaction", "pre-merge-commit"),
    *("pre-commit", "prepare-commit-msg", "commit-msg", "post-commit", "post-merge"),
)
NO_HOOKS = (
    *("-c", "core.hooksPath=/dev/null"),
    *(word for event in _HOOK_EVENTS for word in ("-c", f"hook.{event}.enabled=false")),
)
"""Options that turn off hooks, both those in files and those defined in git's config."""
AS_RHIZO = {
    f"GIT_{role}_{part}": value
    for role in ("AUTHOR", "COMMITTER")
    for part, value in (("NAME", "Rhizo"), ("EMAIL", "rhizo@localhost"))
}
"""Environment variables that make Rhizo the author and committer."""
UNSIGNED = dict.fromkeys(("commit.gpgSign", "tag.gpgSign", "tag.forceSignAnnotated"), "false")
"""Settings that turn signing off."""

# Read-only commands take none of the user's locks, and git neither prompts nor starts daemons.
_VARIABLES = {"GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0", "GIT_EDITOR": "true"}
# `diff-tree` would read the whole index, which it needs only for a patch's attributes.
_NO_INDEX = {"GIT_INDEX_FILE": "/nonexistent/index"}
_SETTINGS = ("core.fsmonitor=false", "maintenance.auto=false", "submodule.recurse=false")
_WRITE_FILES = (
    *("checkout", "checkout-index", "switch", "restore", "reset", "clean", "stash"),
    *("rm", "merge", "cherry-pick", "submodule", "hook"),
)
"""The commands that may change a worktree's files when git is confined."""
_QUERIES = (
    *(("rev-parse",), ("rev-list",), ("merge-base",), ("for-each-ref",)),
    *(("symbolic-ref", "--quiet", "HEAD"), ("config", "--get"), ("config", "--get-regexp")),
    ("diff-tree", "-r", "-z"),
)
"""The beginnings of commands that write nothing and, with no transport allowed, run no program.

They need no sandbox, which takes ten times as long to start as they do.
"""
_NO_TRANSPORT = ("env", "GIT_ALLOW_PROTOCOL=")
_FETCH = (
    *("-c", "protocol.version=2", "-c", "fetch.fsckObjects=true"),
    *("fetch", "--quiet", "--no-tags", "--no-recurse-submodules", "--no-write-fetch-head"),
)
_LOGIN_IN_URL = re.compile(r"://[^/@\s]{1,500}@")
_SHOWN_CHARACTERS = 4000
_SHOWN_PATHS = 20
_DISTINCTIVE_LENGTH = 20
_OPERATIONS = {
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "sequencer": "cherry-pick or revert",
    "BISECT_START": "bisect",
}
_OPERATIONS_IN_REFTABLE = ("CHERRY_PICK_HEAD", "REVERT_HEAD")
_DIFF_HEADERS = ("@@", "index ", "--- a/", "+++ b/", "--- /dev/null", "+++ /dev/null", "\\")

_paths_with_usable_git: set[str | None] = set()

Untracked = Literal["normal", "all"]


@dataclass(frozen=True)
class Change:
    """One line of git's raw diff format."""

    path: str
    old_mode: str
    mode: str
    old_blob: str
    blob: str
    letter: str
    """Git's status letter, such as A (added), D (deleted), M (modified) or T (type changed)."""


@dataclass(frozen=True)
class ListedWorktree:
    """One entry of `git worktree list`."""

    path: Path
    branch: str
    """The branch that is checked out. Empty if HEAD is detached."""
    is_gone: bool


@dataclass(frozen=True)
class Git:
    """The git program, bound to a folder and an environment."""

    folder: Path
    env: Mapping[str, str] = field(repr=False)
    lock: children.Lock | None = None
    umask: int = 0o022
    is_git_dir: bool = False
    """Whether `folder` is a git folder, which git may refuse to discover (`safe.bareRepository`).
    """
    options: tuple[str, ...] = ()
    """Words that go before every command, such as `NO_HOOKS`."""
    confined_to: PrivateRepository | None = None
    """The private repository whose sandbox applies if `folder` belongs to none."""
    writable: tuple[Path, ...] = ()
    """Rhizo's own temporary folders that git writes to, even in a sandbox."""

    def at(self, worktree: Path) -> "Git":
        """Return a git for another folder, which stays confined: an agent may have named that."""
        return replace(self, folder=worktree, is_git_dir=False, confined_to=self._known_private)

    def at_git_dir(self, git_dir: Path) -> "Git":
        return replace(self.at(git_dir), is_git_dir=True)

    def with_writable(self, folder: Path) -> "Git":
        return replace(self, writable=(*self.writable, folder))

    def with_lock(self, lock: children.Lock | None) -> "Git":
        return replace(self, lock=lock)

    def with_options(self, *options: str) -> "Git":
        return replace(self, options=(*self.options, *options))

    def with_env(self, **variables: str) -> "Git":
        return replace(self, env={**self.env, **variables})

    async def run(
        self, *arguments: str, stdin: bytes = b"", limit: int = 64 * children.MIB
    ) -> children.CommandResult:
        """Run a git command, and return its result whatever the exit code."""
        settings = [word for each in _SETTINGS for word in ("-c", each)]
        place = ["-C", str(self.folder)]
        private = await self.private()
        if self.is_git_dir:
            place.append(f"--git-dir={self.folder}")
        elif private and private_repositories.registered.get(private.git_dir) == private:
            place += [f"--git-dir={private.git_dir}"] if self.folder == private.worktree else []
        if private and any(arguments[: len(each)] == each for each in _QUERIES):
            wrapper = list(_NO_TRANSPORT)
        else:
            wrapper = await self._wrapper(private, _command_in(arguments))
        try:
            return await children.run(
                [*wrapper, "git", *place, *settings, *self.options, *arguments],
                env={**self.env, **_VARIABLES},
                timeout=TIMEOUT,
                stdin=stdin,
                limit=limit,
                lock=self.lock,
                umask=self.umask,
            )
        except OSError as error:
            raise _unusable(f"Cannot run git: {error.strerror}.") from None

    async def private(self) -> PrivateRepository | None:
        """Return the private repository in whose sandbox this git runs, if any."""
        if (known := self._known_private) or not private_repositories.registered:
            return known
        return (
            None if self.is_git_dir else await disk.read(self.folder, private_around, self.folder)
        )

    async def wrapper(self) -> list[str]:
        """Return the words that confine a command which only reads here, as `run` would."""
        return await self._wrapper(await self.private(), "")

    async def _wrapper(self, private: PrivateRepository | None, command: str) -> list[str]:
        if not private:
            return []
        allowed = private.confinement(writes_files=command in _WRITE_FILES, extra=self.writable)
        return await sandbox.wrapper(allowed, self.env)

    @property
    def _known_private(self) -> PrivateRepository | None:
        return private_repositories.containing(self.folder) or self.confined_to

    async def fetch(self, source: "Git", commits: Iterable[str]) -> None:
        """Fetch commits from a repository on this host, and check them. No ref is changed.

        The git that sends them is confined if `source` is.
        """
        sender = shlex.join([*await source.wrapper(), "git", "upload-pack"])
        asked = (f"--upload-pack={sender}", "--", str(source.folder), *commits)
        await self.with_env(GIT_ALLOW_PROTOCOL="file").text(*NO_HOOKS, *_FETCH, *asked)

    async def text(self, *arguments: str, stdin: bytes = b"") -> str:
        """Run a git command, and return stdout without its last newline. Raises `git_failed`."""
        if not (ran := await self.run(*arguments, stdin=stdin)).ok:
            raise self.failure(arguments, ran)
        return os.fsdecode(ran.stdout).removesuffix("\n")

    async def fields(self, *arguments: str) -> list[str]:
        """Run a git command that is given `-z`, and return its NUL-terminated fields."""
        return (await self.text(*arguments)).split("\0")[:-1]

    async def ask(self, *arguments: str, stdin: bytes = b"") -> str | None:
        """Like `text`, but return None for exit code 1, by which some commands say no."""
        ran = await self.run(*arguments, stdin=stdin)
        if ran.stopped or ran.code not in (0, 1):
            raise self.failure(arguments, ran)
        return os.fsdecode(ran.stdout).removesuffix("\n") if ran.ok else None

    def failure(self, arguments: Iterable[str], ran: children.CommandResult) -> Refused:
        """Build the `git_failed` error for a command that failed."""
        name = _command_in(arguments)
        output = ran.output[-_SHOWN_CHARACTERS:]
        message = f"`git {name}` {ran.problem} in {self.folder}.\n{output}".strip()
        return Refused("git_failed", message, "Fix what git reports, and try again.")

    async def require_version(self) -> None:
        if (path := self.env.get("PATH")) in _paths_with_usable_git:
            return
        output = await self.text("--version")
        if tuple(map(int, re.findall(r"\d+", output)[:2])) < OLDEST:
            raise _unusable(f"This is {output}, which is too old.")
        _paths_with_usable_git.add(path)

    async def commit(self, revision: str) -> str | None:
        """Resolve a revision to a commit id, or None if there is no such commit."""
        return await self.ask("rev-parse", "--verify", "--quiet", f"{revision}^{{commit}}")

    async def tip(self, branch: str) -> str | None:
        return await self.commit(f"refs/heads/{branch}")

    async def entry(self, commit: str, path: str) -> str | None:
        """Return the id of the blob, tree or submodule commit that `commit` has at `path`."""
        return await self.ask("rev-parse", "--verify", "--quiet", f"{commit}:{path}")

    async def branch(self) -> str | None:
        """The branch that is checked out. None if HEAD is detached."""
        ref = await self.ask("symbolic-ref", "--quiet", "HEAD")
        return ref and ref.removeprefix("refs/heads/")

    async def contains(self, descendant: str, ancestor: str) -> bool:
        return await self.ask("merge-base", "--is-ancestor", ancestor, descendant) is not None

    async def uncommitted(self, untracked: Untracked = "normal") -> list[str]:
        """List changed and untracked files, even those that settings hide from `git status`.

        With `normal`, an untracked folder is listed in place of the files in it.
        """
        options = ("--porcelain", "-z", "--no-renames", f"--untracked-files={untracked}")
        return [entry[3:] for entry in await self.fields("status", *options)]

    async def unstaged(self) -> list[str]:
        """The tracked files whose content differs from the index."""
        options = ("--name-only", "-z", "--no-renames", "--no-relative")
        settings = ("-c", "diff.autoRefreshIndex=true")
        return await self.fields(*settings, "diff", *options, "--ignore-submodules=untracked")

    async def hidden_from_status(self) -> dict[str, str]:
        """Map each file that is marked `assume-unchanged` or `skip-worktree` to its blob id."""
        listed = await self.text("ls-files", "-z", "-v", "--stage")
        found = re.findall(r"\0[a-zS] \d+ (\w+) \d\t([^\0]+)", f"\0{listed}")
        return {name: blob for blob, name in found}

    async def tracked_matching(self, patterns: list[str]) -> list[str]:
        """The index entries, with their blobs, that match patterns in the syntax of .gitignore."""
        options = ("-z", "--stage", "--cached", "--ignored", *(f"--exclude={p}" for p in patterns))
        return await self.fields("ls-files", *options) if patterns else []

    async def operation(self) -> str | None:
        """Name the operation in progress in this worktree, such as "rebase", if there is one."""
        operation, has_reftable = await disk.read(self.folder, _operation_on_disk, self.folder)
        if has_reftable and not operation:
            for ref in _OPERATIONS_IN_REFTABLE:
                if await self.commit(ref):
                    return _OPERATIONS[ref]
        return operation

    async def changed(self, old: str, new: str) -> list[str]:
        """List the files that differ between two commits.

        A renamed file appears under both names.
        """
        options = ("-r", "-z", "--name-only", "--no-renames")
        return await self.with_env(**_NO_INDEX).fields("diff-tree", *options, old, new)

    async def raw_diff(self, command: str, *arguments: str) -> dict[str, Change]:
        """Run `diff-tree` or `diff-index`, and return the changes by path."""
        options = ("-r", "-z", "--no-renames", "--ignore-submodules=none")
        git = self.with_env(**_NO_INDEX) if command == "diff-tree" else self
        raw = await git.fields(command, *options, *arguments, "--")
        lines = zip(raw[::2], raw[1::2], strict=True)
        return {path: Change(path, *header[1:].split()) for header, path in lines}

    async def changed_lines(self, *revisions: str) -> dict[str, str]:
        """Map each changed line of a patch to its file, ignoring position.

        A short line, such as `import os`, is not distinctive, so its key begins with the file's
        name. A huge patch is truncated. `revisions` is one commit, or whatever else `git diff-tree`
        takes.
        """
        options = ("-r", "--root", "--no-commit-id", "--unified=0", "--binary", "--no-renames")
        ran = await self.run("diff-tree", *options, *revisions, "--", limit=children.MIB)
        found, file = {}, ""
        for line in os.fsdecode(ran.stdout).split("\n"):
            if line.startswith("diff --git "):
                file = line.rpartition(" b/")[2]
            elif line and not line.startswith(_DIFF_HEADERS):
                is_distinctive = line[0] in "+-" and len(line) > _DISTINCTIVE_LENGTH
                found[line if is_distinctive else f"{Path(file).name} {line}"] = file
        return found

    async def worktrees(self) -> list[ListedWorktree]:
        """List the repository's worktrees, the main one first."""
        found = []
        listed = await self.text("worktree", "list", "--porcelain", "-z")
        for block in filter(None, listed.split("\0\0")):
            facts = dict(line.partition(" ")[::2] for line in block.split("\0"))
            branch = facts.get("branch", "").removeprefix("refs/heads/")
            found.append(ListedWorktree(Path(facts["worktree"]), branch, "prunable" in facts))
        return found


def _command_in(arguments: Iterable[str]) -> str:
    return next((word for word in arguments if word[0] != "-" and "=" not in word), "--version")


def _operation_on_disk(worktree: Path) -> tuple[str | None, bool]:
    """Return the operation that git's state files show, and whether the repository uses reftable.

    A reftable may record an operation that no file shows.
    """
    if not (found := Repository.at(worktree)):
        return None, False
    begun = (name for file, name in _OPERATIONS.items() if (found.git_dir / file).exists())
    return next(begun, None), (found.common_dir / "reftable").exists()


def variables_for(settings: Mapping[str, str], env: Mapping[str, str]) -> dict[str, str]:
    """Return the variables that give git some settings, after those that `env` gives it."""
    given = env.get("GIT_CONFIG_COUNT", "")
    first = int(given) if given.isdecimal() else 0
    variables = {"GIT_CONFIG_COUNT": str(first + len(settings))}
    for index, (key, value) in enumerate(settings.items(), first):
        variables |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
    return variables


def readable(text: str) -> str:
    """Replace the non-UTF-8 bytes that git's output keeps in file names, as JSON needs."""
    return os.fsencode(text).decode(errors="replace")


def without_logins(text: str) -> str:
    """Remove the user names and passwords from the URLs in a text."""
    return _LOGIN_IN_URL.sub("://", text)


def listed(paths: Iterable[str]) -> str:
    """Format paths for a message: the first few, and how many more there are."""
    names = sorted(map(readable, paths))
    more = len(names) - _SHOWN_PATHS
    return ", ".join(names[:_SHOWN_PATHS]) + (f" and {more} more" if more > 0 else "")


def _unusable(problem: str) -> Refused:
    hint = "Put git 2.38 or later on PATH, and run `rhizoctl config trust` from that shell."
    return Refused("git_unusable", problem, hint)
