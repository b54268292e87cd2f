"""A task that targets an agent follows it to its new name."""

import time
from functools import partial

from rhizod.base.names import Who
from rhizod.base.rpc.errors import RhizoError, may_pass
from rhizod.base.rpc.registry import Params
from rhizod.bus.leases.transactions import Transaction
from rhizod.core.agents.roster import Agent
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.sharing.holder import DaemonActor, Holder
from rhizod.core.sharing.home_calls import home_call
from rhizod.core.sharing.homes import Homes
from rhizod.work.tasks import board
from rhizod.work.tasks.records import Task


async def follow_rename(daemon: Daemon, old: Agent, new: Agent) -> None:
    retarget = partial(_retarget, DaemonActor(daemon, new), Former(name=old.name))
    try:
        await retarget()
    except RhizoError as error:
        if not daemon.service(Homes).of(new.project):
            raise
        if may_pass(error):  # a guest that may not use the board can still be renamed
            daemon.run_with_retries(retarget)


class Former(Params):
    name: Who


@home_call("task.retarget")
async def _retarget(holder: Holder, params: Former) -> None:
    heir = await holder.identify()
    if holder.guest and not params.name.endswith(f"@{holder.guest}"):
        return

    async def decide(task_id: str, transaction: Transaction) -> Task:
        task, lease = await board.find(transaction, task_id)
        if task.targets(params.name, tags=()):
            task.target, task.retargeted = heir.name, (params.name, time.time())
            board.save(transaction, task, "edited")
        return Task.of(task, lease)

    for each in await board.open_tasks(board.view(heir.project)):
        if each.targets(params.name, tags=()):
            await board.change(holder.daemon, heir.project, None, partial(decide, each.id))
