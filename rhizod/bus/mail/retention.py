"""Keeping the total size of settled mail within `max_settled_bytes`.

The oldest large messages keep only the start of their body, which is enough to list them, trace
them and reply to them.
"""

from typing import NotRequired, TypedDict

from rhizod.bus.mail import mailbox
from rhizod.bus.mail.message import Message
from rhizod.core.agents.roster import Agent
from rhizod.core.daemon.projects import reconciler
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.store.project import Again, Project
from rhizod.core.store.scripts import script

CHARACTERS_KEPT = 1000


class _Settled(TypedDict):
    agent: str
    id: str
    offset: str
    record: NotRequired[str]


@script("mail/shorten", fetches=True)
async def _shorten(
    project: Project, /, *, budget: int, done: _Settled | None
) -> _Settled | None: ...


@reconciler("large_settled")
async def shorten_settled_mail(daemon: Daemon, project: Project) -> Again:
    """Shorten the oldest large settled messages until the rest fit the budget."""
    budget, due = project.settings.max_settled_bytes, None
    while due := await _shorten(project, budget=budget, done=due):
        agent = Agent(project, due["agent"])
        if message := mailbox.unseal(agent, due["id"], due.pop("record", None)):
            due["record"] = mailbox.seal(agent, _shortened(message))
    return Again()


def _shortened(message: Message) -> Message:
    if (dropped := len(message.body) - CHARACTERS_KEPT) <= 0:
        return message
    note = f"[Rhizo no longer keeps the other {dropped} characters: see max_settled_bytes.]"
    return message.model_copy(update={"body": f"{message.body[:CHARACTERS_KEPT]}\n{note}"})
