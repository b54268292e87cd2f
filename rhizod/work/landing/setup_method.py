"""`land.setup`: installing dependencies for an agent whose own commands have no network."""

from pydantic import Field

from rhizod.base.rpc.errors import Refused
from rhizod.base.rpc.registry import Model, Params, method
from rhizod.core.agents.caller import Caller
from rhizod.work.workspace.trusted_settings import TrustedSettingsStore
from rhizod.work.workspace.worktrees import Worktree


class SetupOutcome(Model):
    command: str = Field(description="The trusted `worktree.setup`, which has succeeded.")
    warnings: list[str]


@method("land.setup", waits=True)
async def set_up(caller: Caller, params: Params) -> SetupOutcome:
    """Run `worktree.setup` again in the caller's worktree, which Rhizo must have made for an agent.

    An agent with no network needs this after it has merged a change to the dependencies.
    """
    caller.ignore_untrusted_settings()
    await caller.read_folder()
    team = caller.daemon.service(TrustedSettingsStore).require(caller.repository)
    if not (command := team.settings.worktree_setup):
        hint = "Ask your user to set it, if the project's dependencies need installing."
        raise Refused("no_setup", "The trusted settings have no worktree.setup.", hint)
    assert caller.repository
    worktree = await Worktree.at(caller.daemon, team, caller.repository.worktree)
    if worktree.record.owner != "agent":
        message = f"Rhizo did not make {worktree.folder} for an agent, so it runs no setup there."
        raise Refused("not_own_worktree", message, "Run the project's setup command yourself.")
    with caller.following(worktree.folder):
        return SetupOutcome(command=command, warnings=await worktree.repeat_setup())
