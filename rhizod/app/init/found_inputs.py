"""Keeping the `worktree.setup_inputs` that `init` found true as the project changes.

A later commit may make the install read another file, or build the project, as a new `prepare`
script does. Skipping setup would then test an old build. Inputs that the person wrote are taken
at their word.
"""

import json

import trio

from rhizod.base.git import Git
from rhizod.base.rpc.registry import Model
from rhizod.core.daemon.runtime import Daemon
from rhizod.work.workspace.setup import inputs_in_force
from rhizod.work.workspace.trusted_settings import TrustedSettings


class InputsOrigin(Model):
    """Whether a setup command and its inputs were as `init` finds them, when first used."""

    were_found: bool


class InputsOrigins:
    """The origin of each repository's inputs, by the repository, setup command and inputs."""

    def __init__(self, daemon: Daemon) -> None:
        self.table = daemon.database.table("setup_inputs_origins", InputsOrigin)


@inputs_in_force.provide
async def follow_the_commit(
    daemon: Daemon, team: TrustedSettings, git: Git, trusted: list[str]
) -> list[str] | None:
    origins = daemon.service(InputsOrigins).table
    setup = team.settings.worktree_setup
    key = json.dumps([str(team.repository), setup, trusted])
    if key in origins and not origins[key].were_found:
        return trusted
    found_setup, found = await _detected(team, git)
    if key not in origins:
        origins[key] = InputsOrigin(were_found=(found_setup, found) == (setup, trusted))
    if not origins[key].were_found:
        return trusted
    return list(dict.fromkeys([*trusted, *found])) if found and found_setup == setup else None


async def _detected(team: TrustedSettings, git: Git) -> tuple[str | None, list[str]]:
    """Return the setup command and the inputs that `init` would find for a worktree's commit."""
    from rhizod.app.init._source import source_at
    from rhizod.app.init._toolchains.detection import detect

    commit = await git.text("rev-parse", "HEAD")
    if await team.git().commit(commit):  # a private repository's git is slow, in its sandbox
        git = team.git()
    found = await trio.to_thread.run_sync(detect, await source_at(git, commit, team.env))
    return found.setup, list(found.setup_inputs)
