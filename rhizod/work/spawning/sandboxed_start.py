"""Getting a worktree and an environment ready for a harness whose commands run in a sandbox."""

import os
import shutil
from collections.abc import Mapping
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

from rhizoctl.common.forge_tokens import without_tokens
from rhizod.base import children, disk, git, sandbox
from rhizod.base.rpc.errors import Refused
from rhizod.base.sandbox import Confinement
from rhizod.core.config.team import UNATTENDED
from rhizod.core.daemon.runtime import Daemon
from rhizod.harness.sessions.launch import Start
from rhizod.work.spawning.installed_harness import InstalledHarness
from rhizod.work.spawning.records import Spawned
from rhizod.work.workspace import confinement, hook_managers, protected_folders
from rhizod.work.workspace.worktrees import Worktree

_CREDENTIALS = (
    *("SSH_AUTH_SOCK", "SSH_AGENT_PID", "GPG_AGENT_INFO", "GPG_TTY", "*_ASKPASS*", "VSCODE_GIT_*"),
)
"""The variables other than tokens with which a command could push, or sign, as the person."""
_INSTRUCTIONS = ("AGENTS.md", "AGENTS.override.md", "CLAUDE.md", "CLAUDE.local.md")
_SEARCH_PATHS = (
    *("PATH", "PYTHONPATH", "NODE_PATH", "PERL5LIB", "RUBYLIB"),
    *("LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH"),
)
"""The variables that list folders from which a process loads code."""
_SHARED_REPOSITORY = (
    "It shares your repository, so it can move your branches. A private one needs Rhizo's sandbox."
)


async def require_possible(daemon: Daemon, installed: InstalledHarness, record: Spawned) -> None:
    """Refuse the mode `unattended` where it cannot be had. This makes no worktree or window."""
    if installed.engine.mode != UNATTENDED:
        return
    if not record.has_own_worktree:
        raise Refused(
            "needs_own_worktree",
            f"The mode {UNATTENDED} needs a worktree that Rhizo made for the agent, since its "
            f"commands could change anything in {record.folder}.",
            "Spawn it under a new name and without --here, or choose another mode.",
        )
    await _require_sandbox(daemon, installed.env)


async def _require_sandbox(daemon: Daemon, env: Mapping[str, str]) -> None:
    await sandbox.wrapper(Confinement((), fetcher=confinement.fetcher_of(daemon)), env)


def without_credentials(env: Mapping[str, str], mode: str | None) -> dict[str, str]:
    """Return the environment for an agent's window. An unattended one's has no way to a forge."""
    if mode != UNATTENDED:
        return dict(env)
    kept = without_tokens(env).items()
    return {k: v for k, v in kept if not any(fnmatchcase(k, each) for each in _CREDENTIALS)}


async def confine(
    start: Start, installed: InstalledHarness, record: Spawned, worktree: Worktree | None
) -> Start:
    """Return the start with a confinement, if its mode has a sandbox."""
    starter = installed.starter
    if worktree is None or not await disk.read(start.folder, starter.is_sandboxed, start):
        return start
    await require_possible(worktree.daemon, installed, record)
    start = replace(start, scratch=(scratch := confinement.scratch_of(worktree)))
    if start.mode != UNATTENDED:
        shortfalls = await _make_private_if_possible(worktree) if record.has_own_worktree else ()
        confined = await confinement.of(worktree, network=record.network)
        return replace(start, confinement=confined, shortfalls=shortfalls)
    if not (start.is_restart and worktree.record.is_private):
        await worktree.make_private()
    folders = (starter.protected_folders, starter.protected_temporary_folders)
    await protected_folders.protect(worktree, scratch, *folders)
    confined = await confinement.of(worktree, network=record.network)
    await disk.read(start.folder, _require_no_link_to_a_login, start, confined)
    start = await disk.read(start.folder, _unattended, start, confined)
    assert start.confinement
    wrapper = await sandbox.wrapper(start.confinement, start.env)
    await hook_managers.supply(worktree, wrapper)
    return await disk.read(scratch, _with_confined_git, start, scratch, wrapper)


async def _make_private_if_possible(worktree: Worktree) -> tuple[str, ...]:
    """Convert a worktree, or return the shortfall if Rhizo could not confine its own git there."""
    try:
        await _require_sandbox(worktree.daemon, worktree.git.env)
    except Refused as refusal:
        if worktree.record.is_private:
            raise
        return (f"{_SHARED_REPOSITORY} {refusal.message}",)
    await worktree.make_private()
    return ()


def _require_no_link_to_a_login(start: Start, confined: Confinement) -> None:
    """Refuse instructions that lead to a hidden file. A harness reads them outside the sandbox."""
    hidden = (*confined.unreadable(start.env), Path("/proc"))
    for link in (start.folder / name for name in _INSTRUCTIONS):
        if any(map(Path(os.path.realpath(link)).is_relative_to, hidden)):
            message = f"{link} is a link to a file that an unattended agent may not read."
            raise Refused("no_sandbox", message, "Remove the link, and spawn the agent again.")


def _unattended(start: Start, confined: Confinement) -> Start:
    """Return a start whose harness loads no code that its commands could write. Reads the disk.

    The harness and its hooks run outside the commands' sandbox. So the worktree's virtualenv, for
    one, is on PATH only through `Confinement.variables`.
    """
    lists = {name: start.env[name] for name in _SEARCH_PATHS if name in start.env}
    safe = {name: confined.safe_path(start.env, name) for name in lists}
    name = Path(start.program).name
    program = shutil.which(name, path=safe.get("PATH", ""))
    if not program or confined.may_write(Path(program)):
        message = f"`{name}` is installed only where the agent's own commands could change it."
        raise Refused("harness_missing", message, "Install it outside the worktree.")
    # Commands get their own PATH even if it is safe, since the harness's will have another git.
    variables = {name: lists[name] for name in lists if name == "PATH" or lists[name] != safe[name]}
    variables |= git.variables_for(git.UNSIGNED, start.env)
    confined = replace(confined, variables={**confined.variables, **variables})
    return replace(start, program=program, env={**start.env, **safe}, confinement=confined)


def _with_confined_git(start: Start, scratch: Path, wrapper: list[str]) -> Start:
    """Return a start whose harness runs its own git in the sandbox. Writes to the disk.

    `git status` runs whatever the settings of a repository inside the worktree tell it to.
    """
    programs = scratch / children.CONFINED_PROGRAMS
    sandbox.write_script(programs / "git", wrapper, start.env)
    return replace(start, env={**start.env, "PATH": f"{programs}:{start.env['PATH']}"})
