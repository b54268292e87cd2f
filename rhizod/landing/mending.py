"""Putting a landing back into an index that a slower git command has overwritten.

`git commit` reads the index before it locks it. One that begins during a move fails, but may first
write back the index as it was. The person's next commit would then undo the landing unnoticed.
"""

import logging
import os
from contextlib import suppress

import trio

from rhizod import disk
from rhizod.daemon.runtime import Daemon
from rhizod.git import Git
from rhizod.landing.moving import Blocked, changes_in, checkout_of
from rhizod.rpc.errors import Refused
from rhizod.workspace.teams import Team

log = logging.getLogger(__name__)

PAUSES = (0.1, 0.4, 1.5)
"""Seconds before each further look. Any later, and the person may have staged that on purpose."""
_SUBMODULES = "--ignore-submodules=none"


async def guard_index(daemon: Daemon, team: Team, branch: str, old: str, new: str) -> None:
    """For a branch that has moved from `old` to `new`. Later looks are made in the background."""

    async def look_again(git: Git) -> None:
        for pause in PAUSES:
            await trio.sleep(pause)
            await _mend(git, old, new)

    with suppress(Blocked, Refused):  # it has no single checkout now
        if checkout := await checkout_of(team, branch):
            await _mend(team.git(checkout), old, new)
            daemon.spawn(look_again, team.git(checkout))


async def _mend(git: Git, old: str, new: str) -> None:
    try:
        if entries := await _lost_entries(git, old, new):
            ran = await git.run(*(update := ("update-index", "-z", "--index-info")), stdin=entries)
            if not ran.ok:
                raise git.failure(update, ran)
            log.info("put %s back into the index of %s", new, git.folder)
    except Refused as refusal:
        log.info("left the index of %s as it is: %s", git.folder, refusal.code)


async def _lost_entries(git: Git, old: str, new: str) -> bytes:
    """As `update-index` takes them. There are none unless the index lacks the whole landing."""
    if not (lacking := await changes_in(git, "diff-index", _SUBMODULES, "--cached", "-R", "HEAD")):
        return b""
    landed = await changes_in(git, "diff-tree", _SUBMODULES, old, new)
    if not landed.items() <= lacking.items():
        return b""
    # A revert leaves the same index, but it takes the landing out of the files too.
    differing = await git.fields("diff-files", "-z", "--name-only")
    added = (git.folder / each.path for each in landed.values() if each.letter == "A")
    has_added = await disk.read(git.folder, lambda: any(map(os.path.lexists, added)))
    if not has_added and landed.keys().isdisjoint(differing):
        return b""
    return os.fsencode("".join(f"{e.mode} {e.blob}\t{e.path}\0" for e in landed.values()))
