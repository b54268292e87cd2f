"""Taking back mail that the daemon sent, once it no longer applies."""

from rhizod.bus.mail import scripts
from rhizod.core.agents.roster import Agent
from rhizod.core.store.project import Project
from rhizod.core.store.scripts import script


@script("mail/withdraw")
async def _withdraw(project: Project, /, *, agent: str, ids: list[str]) -> None: ...


async def withdraw(agent: Agent, ids: list[str]) -> None:
    """Expire these messages if they are queued, and settle them if they were delivered."""
    if ids:
        await _withdraw(agent.project, agent=agent.name, ids=ids)


async def is_unread(agent: Agent, message_id: str) -> bool:
    """Return whether a message is queued and has never been delivered."""
    found = await scripts.trace(agent.project, id=message_id, agent=agent.name)
    return any(row["state"] == "queued" and "delivered_at" not in row for row in found["copies"])
