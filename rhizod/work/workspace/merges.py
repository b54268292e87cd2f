"""Merging two commits without a worktree or an index."""

import os
from collections.abc import Iterator, Sequence
from itertools import islice, takewhile

from rhizod.base.git import AS_RHIZO, Git


async def merge_trees(git: Git, ours: str, theirs: str) -> tuple[str, frozenset[str]]:
    """Merge two commits, and return the resulting tree and the files in conflict."""
    command = ("merge-tree", "--write-tree", "--name-only", "-z", ours, theirs)
    ran = await git.run(*command)
    if ran.stopped or ran.code not in (0, 1) or not ran.stdout:
        raise git.failure(command, ran)
    listed, _, messages = os.fsdecode(ran.stdout).partition("\0\0")
    tree, *conflicts = filter(None, listed.split("\0"))
    # A file that a folder displaces is listed as `NAME~COMMIT`.
    names = (each.removesuffix(f"~{ours}").removesuffix(f"~{theirs}") for each in conflicts)
    return tree, frozenset(names) or frozenset(_paths_in_conflict(messages))


async def with_parents(git: Git, commit: str, taken: Sequence[str]) -> str:
    """Return a throwaway commit that is `commit` in content, and also descends from `taken`.

    Those become merge bases, so a merge with it neither repeats nor conflicts with their changes.
    """
    if not taken:
        return commit
    parents = [word for each in dict.fromkeys([commit, *taken]) for word in ("-p", each)]
    message = f"Record which commits {commit[:12]} replaces"
    return await git.with_env(**AS_RHIZO).text(
        "commit-tree", "--no-gpg-sign", *parents, "-m", message, f"{commit}^{{tree}}"
    )


def _paths_in_conflict(messages: str) -> Iterator[str]:
    """Yield the paths in git's conflict messages, which alone name a folder that was split.

    A message is a count, that many paths, its type and its text.
    """
    fields = iter(messages.split("\0"))
    for count in takewhile(str.isdigit, fields):
        *paths, kind, _ = islice(fields, int(count) + 2)
        if kind.startswith("CONFLICT"):
            yield from paths
