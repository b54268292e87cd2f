"""Running the git hooks of a merge commit in the gate's sandbox, in the order that git does."""

import os

import trio

from rhizod.base.children import CommandResult
from rhizod.base.git import Git
from rhizod.base.rpc.errors import Refused
from rhizod.work.workspace import gate_sandbox, runner
from rhizod.work.workspace.gate_worktree import GateWorktree

LONGEST_MESSAGE = 100_000

# Git's own files are read-only, so the hooks get copies, and a folder for new objects.
# What a hook prints goes to stderr.
_ON_COPIES = """
set -e
own=$(mktemp -d "$TMPDIR/merge.XXXXXX")
trap 'rm -rf "$own"' EXIT
path() { git rev-parse --path-format=absolute --git-path "$1"; }
cp -p "$(path index)" "$own"
mkdir -p "$own/objects/info"
path objects > "$own/objects/info/alternates"
export GIT_INDEX_FILE="$own/index" GIT_OBJECT_DIRECTORY="$own/objects"
"""
_CHECK_FILES = f"{_ON_COPIES}git hook run --ignore-missing pre-merge-commit"
_MAKE_MESSAGE = f"""{_ON_COPIES}
cp "$(path MERGE_MSG)" "$own"
git hook run --ignore-missing prepare-commit-msg -- "$own/MERGE_MSG" merge
git hook run --ignore-missing commit-msg -- "$own/MERGE_MSG"
git stripspace < "$own/MERGE_MSG"
"""


async def before_commit(worktree: GateWorktree, git: Git) -> str:
    """Run the hooks that may refuse the merge in progress, and return its message."""
    sandbox = await gate_sandbox.for_gate(worktree, git.env)

    async def run(script: str) -> CommandResult:
        if not (ran := await runner.run_hooks(runner.shell(script), git, sandbox)).ok:
            message = runner.describe_failure("A git hook of the merge commit", ran, sandbox)
            raise Refused("git_failed", message, "Fix what git reports, and try again.")
        return ran

    if await runner.has_hook(git, "pre-merge-commit"):
        # Git writes this file only after the hook. With it, pre-commit checks only conflicts.
        assert worktree.record.git_dir
        marker = trio.Path(worktree.record.git_dir, "MERGE_HEAD")
        merged = await marker.read_bytes()
        await marker.unlink()
        await run(_CHECK_FILES)
        await marker.write_bytes(merged)
    ran = await run(_MAKE_MESSAGE)
    if not 0 < len(ran.stdout) <= LONGEST_MESSAGE or b"\0" in ran.stdout:
        message = "A git hook left the merge commit with a message that is empty, huge or binary."
        raise Refused("merge_altered", message, "Check the repository's commit-msg hook.")
    return os.fsdecode(ran.stdout)


async def after_commit(worktree: GateWorktree, git: Git) -> None:
    """Run the post-merge hook. As in git, its failure undoes nothing."""
    if await runner.has_hook(git, "post-merge"):
        command = ["git", "hook", "run", "--ignore-missing", "post-merge", "--", "0"]
        await runner.run_hooks(command, git, await gate_sandbox.for_gate(worktree, git.env))
