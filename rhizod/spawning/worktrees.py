"""Making and removing a spawned agent's worktree. It is inside the checkout, to share its trust."""

import re
from contextlib import suppress
from pathlib import Path

import trio

from rhizod import disk, git
from rhizod.agents.checkout import Checkout
from rhizod.daemon.runtime import Daemon
from rhizod.rpc.errors import Refused
from rhizod.tasks.worktrees import OWN_BRANCHES, checkout_at, git_in, starting_point
from rhizod.workspace.teams import Team
from rhizod.workspace.updating import ensure_branch

FOLDER = Path(".rhizo", "worktrees")
_EXCLUDED = f"/{FOLDER}/"


def place_for(team: Team, name: str) -> Path:
    return team.checkout / FOLDER / _plain(name)


def _plain(name: str) -> str:
    """Git takes neither `:` nor every `.` in a branch, and no agent has a `%` in its name."""
    return re.sub(r":|\.(?=\.|$|lock$)", lambda found: f"%{ord(found[0]):02x}", name)


async def make(team: Team, folder: Path) -> None:
    """On its branch as that was left, if there is one."""
    repository, branch = team.git(team.checkout), f"{OWN_BRANCHES}{folder.name}"
    await disk.read(team.repository, _exclude, team.repository / "info" / "exclude")
    if any(each.path == folder and each.is_gone for each in await repository.worktrees()):
        await repository.text("worktree", "remove", str(folder))
    if await repository.tip(branch):
        await repository.text("worktree", "add", "--quiet", str(folder), branch)
        return
    if not (start := await ensure_branch(team) if team.branch else await repository.commit("HEAD")):
        hint = "Make a first commit, or spawn with --here."
        raise Refused("no_commits", "A worktree needs a commit to start from.", hint)
    await repository.text("worktree", "add", "--quiet", "-b", branch, str(folder), start)


def _exclude(file: Path) -> None:
    text = file.read_bytes() if file.exists() else b""
    if _EXCLUDED.encode() not in text.splitlines():
        file.parent.mkdir(exist_ok=True)
        with file.open("a") as appended:
            appended.write("\n" * (text[-1:] not in b"\n") + f"{_EXCLUDED}\n")


async def git_folders(checkout: Checkout | None) -> list[Path]:
    """Where a commit in a linked worktree writes."""
    if not checkout or (repository := checkout.repository).git_dir == repository.common_dir:
        return []
    shared = (repository.common_dir / name for name in ("objects", "refs", "logs", "reftable"))
    return [repository.git_dir, *[each for each in shared if await trio.Path(each).exists()]]


async def remove(daemon: Daemon, folder: Path, *, is_unused: bool = False) -> str | None:
    """Returns why it is kept. One that `is_unused` holds only what Rhizo and setup put there."""
    if not (checkout := await checkout_at(folder)):
        return None
    worktree, start = git_in(daemon, checkout), await starting_point(daemon, checkout)
    if not is_unused:
        if operation := await worktree.operation():
            return f"a {operation} is in progress there"
        if changed := await worktree.uncommitted():
            return f"it has uncommitted changes: {git.listed(changed)}"
        if not await worktree.contains(start, "HEAD"):
            return "it has commits that have not landed"
    repository = worktree.at(checkout.main)
    if not (ran := await repository.run("worktree", "remove", *["-f"] * is_unused, str(folder))).ok:
        return f"git says: {ran.output}"
    for branch in {f"{OWN_BRANCHES}{folder.name}", checkout.branch or ""}:
        tip = await repository.tip(branch) if branch.startswith(OWN_BRANCHES) else None
        if tip and await repository.contains(start, tip):
            await repository.run("branch", "-D", branch)  # git refuses if it is checked out
    with suppress(OSError):
        await trio.Path(folder.parent).rmdir()
        await trio.Path(folder.parent.parent).rmdir()
    return None
