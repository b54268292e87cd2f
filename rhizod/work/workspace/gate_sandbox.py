"""The sandbox for setup, the gate and git's hooks, where they may run an unattended agent's code.

It is an agent's, with the network. Unless the worktree has a private repository, all of git's own
files are read-only too: Rhizo then runs git there unconfined, and git runs what its config names.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

import trio

from rhizod.base import disk, sandbox
from rhizod.base.extension import Port
from rhizod.base.git import SUBMODULE_MODE, Git, variables_for
from rhizod.base.repository import Repository
from rhizod.base.rpc.errors import Refused
from rhizod.base.sandbox import Confinement
from rhizod.core.daemon.runtime import Daemon
from rhizod.work.workspace import confinement, files, hook_managers
from rhizod.work.workspace.runner import Sandbox
from rhizod.work.workspace.trusted_settings import TRUST_HINT
from rhizod.work.workspace.worktrees import Worktree, make_sandbox

_LIMITS = (
    "It ran in a sandbox, since it may run an unattended agent's code. It could write only to its "
    "worktree and its own caches, read no login of gh's or git's, and reach no Unix socket."
)
_TO_TURN_OFF = f"the user can set `gate.sandbox = false` in .rhizo.toml, and {TRUST_HINT}"
_ALWAYS = "That is always so in an unattended agent's own worktree, whatever gate.sandbox says."

is_unattended_worktree = Port[Callable[[Daemon, Path], bool]]()
"""Whether a folder is the worktree of an agent that runs unattended, or is being started so."""


@make_sandbox.provide
async def for_preparation(worktree: Worktree, env: Mapping[str, str]) -> Sandbox | None:
    if is_unattended_worktree.call(worktree.daemon, worktree.folder):
        return Sandbox(await _wrapper(worktree, env), f"{_LIMITS} {_ALWAYS}")
    return await for_gate(worktree, env)


async def for_gate(worktree: Worktree, env: Mapping[str, str]) -> Sandbox | None:
    """Return the sandbox for a gate that runs with `env`, if it needs one. Raises `no_sandbox`."""
    if not worktree.team.is_confined:
        return None
    try:
        wrapper = await _wrapper(worktree, env)
    except Refused as refusal:
        raise _explained(refusal) from None
    return Sandbox(wrapper, f"{_LIMITS} If it needs more, such as Docker, {_TO_TURN_OFF}")


async def require_available(worktree: Worktree) -> None:
    """Raise `no_sandbox` if the gate needs a sandbox, and this machine has none."""
    if worktree.team.is_confined:
        bare = Confinement((), fetcher=confinement.fetcher_of(worktree.daemon))
        try:
            await sandbox.wrapper(bare, worktree.team.env)
        except Refused as refusal:
            raise _explained(refusal) from None


async def gitlinks(git: Git) -> dict[str, str]:
    """Return the index's entry for each submodule by its path, whether it is declared or not."""
    entries = await git.fields("ls-files", "--stage", "-z")
    return {each.partition("\t")[2]: each for each in entries if each.startswith(SUBMODULE_MODE)}


def _explained(refusal: Refused) -> Refused:
    if refusal.code != "no_sandbox":
        return refusal
    why = "Setup and the gate must be confined, since they may run an unattended agent's code."
    hint = f"{refusal.hint} To run them unconfined instead, {_TO_TURN_OFF}"
    return Refused(refusal.code, f"{why} {refusal.message}", hint)


async def _wrapper(worktree: Worktree, env: Mapping[str, str]) -> list[str]:
    confined = await confinement.of(worktree, network=True)
    if not worktree.record.is_private:
        entry_points = await _entry_points(worktree.git)
        confined = await disk.read(
            worktree.folder, _narrowed, confined, worktree, entry_points, env
        )
    wrapper = await sandbox.wrapper(confined, env)
    await hook_managers.supply(worktree, wrapper)
    return wrapper


def _narrowed(
    agents: Confinement, worktree: Worktree, entry_points: list[Path], env: Mapping[str, str]
) -> Confinement:
    """Take git's files out of an agent's confinement. Reads the disk."""
    root, team, home = worktree.folder, worktree.team, worktree.daemon.home
    own = Repository.at(root)
    assert own
    git_dirs = (own.git_dir, own.common_dir, team.repository)
    writable = [path for path in agents.writable if path == root or not _is_in_any(path, git_dirs)]
    # The person's checkout may hold other worktrees, and even Rhizo's own files.
    others = Repository(team.checkout, team.repository, team.repository).worktrees
    nested = (*git_dirs, *others, *map(Path, (home.config, home.data, home.run)))
    read_only = [*entry_points, *(each for each in nested if root in each.parents)]
    variables = dict(agents.variables)
    if agents.temporary and any((each / "lfs").is_dir() for each in git_dirs):
        # Git LFS writes a copy of each file that `git status` asks it about.
        variables |= variables_for({"lfs.storage": str(agents.temporary / "lfs")}, env)
    return replace(
        agents, writable=tuple(writable), read_only=tuple(read_only), variables=variables
    )


async def _entry_points(git: Git) -> list[Path]:
    """Return the paths by which git finds a repository here: the worktree's, and each submodule's.

    That is `.git`, or the whole folder of a submodule that has none.
    """
    found = [git.folder / ".git"]
    for name in await gitlinks(git):
        if await trio.to_thread.run_sync(ensure_folder, git.folder, name):
            is_checked_out = await trio.Path(folder := git.folder / name, ".git").exists()
            found += await _entry_points(git.at(folder)) if is_checked_out else [folder]
    return found


def ensure_folder(root: Path, name: str) -> bool:
    """Make a submodule's folder if it is missing. Return False if something else is in the way."""
    if not files.is_inside(root, name) or (root / name).is_symlink() or (root / name).is_file():
        return False
    (root / name).mkdir(parents=True, exist_ok=True)
    return True


def _is_in_any(path: Path, folders: tuple[Path, ...]) -> bool:
    return any(map(path.is_relative_to, folders))
