"""Mail about tasks. It is stored with the commit that calls for it, so a crash cannot lose it."""

import secrets
import time

from rhizod.base.names import HUMAN
from rhizod.base.rpc.registry import Model
from rhizod.bus.leases import transactions
from rhizod.bus.leases.transactions import Transaction
from rhizod.bus.mail import send_methods, withdrawal
from rhizod.bus.mail.message import derive_id
from rhizod.core.agents.roster import Agent
from rhizod.core.agents.wording import Wording
from rhizod.core.daemon.projects import reconciler
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.store.project import Again, Project
from rhizod.work.tasks import board
from rhizod.work.tasks.events import Notify
from rhizod.work.tasks.storage import COLLECTION, TOPIC

NOTICES_AT_ONCE = 100
BOARD_FINISHED = "The task board is finished"


class StoredNotice(Model):
    id: str
    to: str
    subject: str
    body: str
    type: str = "notice"
    advice: str = ""


def queue(transaction: Transaction, effect: Notify) -> None:
    notice = StoredNotice(id=f"{time.time_ns()}-{secrets.token_hex(4)}", **vars(effect))
    transaction.put(notice, "notice", notice.id)


@reconciler(TOPIC)
async def send_notices(daemon: Daemon, project: Project) -> Again:
    notices = (await Transaction(project, COLLECTION).first(StoredNotice, "notice"))[
        :NOTICES_AT_ONCE
    ]

    async def erase(transaction: Transaction) -> StoredNotice:
        for notice in notices:
            transaction.erase("notice", notice.id)
            if (notice.to, notice.subject) == (HUMAN, BOARD_FINISHED):
                transaction.put(notice, "finished", notice.id)
        return notices[-1]

    for each in notices:
        agent, kind = Agent(project, each.to), each.type
        body = (
            f"{each.body}\n{Wording.of(daemon, agent)(each.advice)}" if each.advice else each.body
        )
        await send_methods.tell(daemon, agent, each.subject, body, about=each.id, type=kind)
    if notices:
        once = secrets.token_hex(12)
        await transactions.change(daemon, project, COLLECTION, once, StoredNotice, erase)
    await _withdraw_outdated(daemon, project)
    return Again()


async def _withdraw_outdated(daemon: Daemon, project: Project) -> None:
    """Take back the person's notices of a finished board, except the last while it is true."""
    sent = await Transaction(project, COLLECTION).all(StoredNotice, "finished")
    is_running = sent and (await board.current(daemon, project)).index.open_count
    if not (outdated := sent if is_running else sent[:-1]):
        return

    async def erase(transaction: Transaction) -> StoredNotice:
        for notice in outdated:
            transaction.erase("finished", notice.id)
        return outdated[-1]

    ids = [derive_id("note", notice.id) for notice in outdated]
    await withdrawal.withdraw(Agent(project, HUMAN), ids)
    once = secrets.token_hex(12)
    await transactions.change(daemon, project, COLLECTION, once, StoredNotice, erase)
