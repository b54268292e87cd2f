"""Attention items for untrusted settings, and for plain agents whose mail nothing reads."""

from contextlib import suppress
from pathlib import Path

from rhizod.base.rpc.errors import RhizoError
from rhizod.bus.mail import mailbox
from rhizod.bus.mail.message import wakes
from rhizod.core.agents import roster, who
from rhizod.core.agents.attention import Item, lists_items
from rhizod.core.agents.folder_context import FolderContext
from rhizod.core.agents.presence import Presence
from rhizod.core.agents.roster import Agent
from rhizod.core.config.cascade import Cascade
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.store.project import Project
from rhizod.harness.sessions.live import Sessions

MAIL_SEARCHED = 200
DEAF_AFTER = 60
"""Seconds of idleness before an agent is reported. A script has no listener between messages."""


@lists_items
async def untrusted_settings(daemon: Daemon, project: Project) -> list[Item]:
    sessions = daemon.service(Sessions).within(project)
    sessions.sort(key=lambda session: -session.started_at)
    items = {}
    for folder, session in {s.origin: s for s in sessions if s.origin}.items():
        with suppress(RhizoError):  # a folder that is gone has no settings
            seen = await FolderContext.read(Cascade(daemon.home, Path(folder)), daemon.trust, None)
            if refusal := seen.config.refusal:
                text = f"{refusal.message} Sessions go without those settings. {refusal.hint}"
                cause = f"{text} {session.key}"
                items[text] = Item(project, "broken", cause, None, text, session.started_at)
    return list(items.values())


@lists_items
async def deaf_agents(daemon: Daemon, project: Project) -> list[Item]:
    silent = [
        entry
        for entry in await roster.living(project)
        if entry.idle_seconds >= DEAF_AFTER
        if (local_agent := daemon.service(Presence).local_agent(entry.agent))
        and not local_agent.session
    ]
    items = []
    for row in await who.rows_of(daemon, project, silent) if silent else []:
        if row.condition == "deaf":
            waiting = await mailbox.peek(Agent(project, row.agent), ["inbox"], MAIL_SEARCHED)
            # News that would wake no session, such as that of a landing, can wait.
            urgent = (each.message for each in waiting if each.message and wakes(each.message))
            if message := next(urgent, None):
                text = f"Its mail waits, and nothing listens. See `rhizoctl inbox {row.agent}`."
                cause = f"deaf {row.agent} {message.id}"
                items.append(Item(project, "broken", cause, row.agent, text, message.sent_at))
    return items
