"""Listing commits, and the lines that they change."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from rhizod.base import children
from rhizod.base.git import Git

MOST_PATCH_BYTES = 8 * children.MIB
_POSITIONS = ("@@", "index ", "--- ", "+++ ", "\\")

Lines = set[tuple[str, str]]
"""The lines of a patch, each with the header of its file, and without their positions."""


@dataclass(frozen=True)
class Commit:
    id: str
    parents: list[str]
    committed_at: int
    authorship: str
    """The author's address and time, which an amend, a rebase and a cherry-pick all keep."""
    subject: str

    @property
    def author(self) -> str:
        """The author's address."""
        return self.authorship.rpartition(" ")[0]

    @property
    def authored_at(self) -> int:
        return int(self.authorship.rpartition(" ")[2] or 0)

    @property
    def is_merge(self) -> bool:
        return len(self.parents) > 1


async def commits(
    git: Git, heads: Iterable[str], *, beyond: Iterable[str], touching: Sequence[str] = ()
) -> list[Commit]:
    """Return the commits that `heads` reach and `beyond` do not, oldest first.

    With `touching`, return only the ordinary commits that change one of those files.
    """
    options = ["--ignore-missing", "--topo-order", "--reverse", "--no-commit-header", "--stdin"]
    if touching:
        options += ["--no-merges", "--full-history", "--", *touching]
    asked = os.fsencode("\n".join([*heads, *(f"^{each}" for each in beyond), ""]))
    listed = await git.with_options("--literal-pathspecs").text(
        "rev-list", "--format=%H%x00%P%x00%ct%x00%ae %at%x00%s", *options, stdin=asked
    )
    rows = (line.split("\0") for line in listed.split("\n") if line)
    return [Commit(id, parents.split(), int(at or 0), *rest) for id, parents, at, *rest in rows]


def heads_of(listed: Sequence[Commit]) -> list[str]:
    """Return those of some commits that are not the parent of another."""
    parents = {parent for each in listed for parent in each.parents}
    return [each.id for each in listed if each.id not in parents]


def ancestry(listed: Sequence[Commit], head: str) -> list[Commit]:
    """Return `head` and its ancestors, out of a list that has the oldest first."""
    wanted = {head}
    for each in reversed(listed):
        if each.id in wanted:
            wanted.update(each.parents)
    return [each for each in listed if each.id in wanted]


async def files_changed_by(git: Git, listed: Iterable[Commit]) -> list[str]:
    """Return the files that any of these commits changes. Merge commits do not count."""
    options = ("-r", "-z", "--stdin", "--name-only", "--no-renames", "--no-commit-id")
    asked = "".join(f"{each.id}\n" for each in listed).encode()
    return sorted({*(await git.text("diff-tree", *options, stdin=asked)).split("\0")} - {""})


async def lines_changed_by(
    git: Git, revisions: Sequence[str], files: Sequence[str] = ()
) -> dict[str, Lines]:
    """Return what each commit changes, in `files` or else anywhere. Huge patches are truncated.

    A revision is a commit's id, or that and the id of what to compare it with.
    """
    found: dict[str, Lines] = {each.partition(" ")[0]: set() for each in revisions}
    options = ("-r", "--stdin", "--unified=0", "--no-renames", "--ignore-submodules=none")
    asked = "".join(f"{each}\n" for each in revisions).encode()
    ran = await git.with_options("--literal-pathspecs").run(
        "diff-tree", *options, "--", *files, stdin=asked, limit=MOST_PATCH_BYTES
    )
    lines, file = Lines(), ""
    for line in os.fsdecode(ran.stdout).split("\n"):
        if line in found:
            lines = found[line]
        elif line.startswith("diff --git "):
            file = line
        elif line and not line.startswith(_POSITIONS):
            lines.add((file, line))
    return found
