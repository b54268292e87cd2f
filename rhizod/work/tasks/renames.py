"""Tasks follow an agent to its new name."""

from functools import partial

from rhizod.base.names import Who
from rhizod.base.rpc.errors import RhizoError, is_transient
from rhizod.base.rpc.registry import Params
from rhizod.core.agents.roster import Agent
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.sharing.holder import DaemonActor, Holder
from rhizod.core.sharing.home_calls import home_call
from rhizod.core.sharing.homes import Homes
from rhizod.work.tasks import board, changes, events
from rhizod.work.tasks.records import StoredTask


async def follow_rename(daemon: Daemon, old: Agent, new: Agent) -> None:
    retarget = partial(_retarget, DaemonActor(daemon, new), RetargetParams(name=old.name))
    try:
        await retarget()
    except RhizoError as error:
        if not daemon.service(Homes).of(new.project):
            raise
        if is_transient(error):  # a guest that may not use the board can still be renamed
            daemon.run_with_retries(retarget)


class RetargetParams(Params):
    name: Who
    """The caller's former name."""


@home_call("task.retarget")
async def _retarget(holder: Holder, params: RetargetParams) -> None:
    agent = await holder.identify()
    if holder.guest and not params.name.endswith(f"@{holder.guest}"):
        return
    index = (await board.current(holder.daemon, agent.project)).index
    renamed = events.Renamed(params.name, agent.name)
    for task in [task for task in index.tasks.values() if _mentions(task, params.name)]:
        await changes.report(holder.daemon, agent.project, task.id, renamed)


def _mentions(task: StoredTask, name: str) -> bool:
    authors = (each.author for each in task.landings)
    return task.is_open and name in (task.target, task.worker, *task.declined_by, *authors)
