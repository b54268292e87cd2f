"""Putting a landing back into an index that a slower program has overwritten.

A program that reads the index before it locks it may write the old one back after a move, and the
person's next commit would then undo the landing unnoticed. A move waits for the git commands that
do so. This is for those that it cannot see, such as an editor with a git library of its own.
"""

import logging
import os
from contextlib import suppress

import trio

from rhizod.base import disk
from rhizod.base.git import Git
from rhizod.base.rpc.errors import Refused
from rhizod.core.daemon.runtime import Daemon
from rhizod.work.landing.move.branch import Moved, checkout_of
from rhizod.work.landing.move.errors import Blocked
from rhizod.work.landing.move.journal import stamp_of
from rhizod.work.workspace.trusted_settings import TrustedSettings

log = logging.getLogger(__name__)

PAUSES = (0.1, 0.4, 1.5)
"""Seconds before each further check. Any later, an old index may be the person's choice."""


async def guard_index(
    daemon: Daemon,
    team: TrustedSettings,
    branch: str,
    old: str,
    new: str,
    moved: Moved | None = None,
) -> None:
    """Watch the index of a branch that has moved from `old` to `new`, mostly in the background.

    With `moved`, git is not run for as long as the index is the one that the move wrote.
    """

    async def look(git: Git) -> None:
        with suppress(disk.Unreadable):
            stamp = await disk.read(git.folder, stamp_of, moved.index_file) if moved else None
            if not moved or stamp != moved.index_stamp:
                await _repair(git, old, new)

    async def look_again(git: Git) -> None:
        for pause in PAUSES:
            await trio.sleep(pause)
            await look(git)

    with suppress(Blocked, Refused):  # the branch has no single checkout now
        if checkout := moved.checkout if moved else await checkout_of(team, branch):
            await look(team.git(checkout))
            daemon.spawn(look_again, team.git(checkout))


async def _repair(git: Git, old: str, new: str) -> None:
    try:
        if entries := await _lost_entries(git, old, new):
            await git.text("update-index", "-z", "--index-info", stdin=entries)
            log.info("put %s back into the index of %s", new, git.folder)
    except Refused as refusal:
        log.info("left the index of %s as it is: %s", git.folder, refusal.code)


async def _lost_entries(git: Git, old: str, new: str) -> bytes:
    """Return the landing's index entries, as input for `git update-index --index-info`.

    The result is empty unless the index lacks the whole landing.
    """
    if not (lacking := await git.raw_diff("diff-index", "--cached", "-R", "HEAD")):
        return b""
    landed = await git.raw_diff("diff-tree", old, new)
    if not landed.items() <= lacking.items():
        return b""
    # A revert leaves the same index, but it takes the landing out of the files too.
    differing = await git.fields("diff-files", "-z", "--name-only")
    added = (git.folder / each.path for each in landed.values() if each.letter == "A")
    has_added = await disk.read(git.folder, lambda: any(map(os.path.lexists, added)))
    if not has_added and landed.keys().isdisjoint(differing):
        return b""
    return os.fsencode("".join(f"{e.mode} {e.blob}\t{e.path}\0" for e in landed.values()))
