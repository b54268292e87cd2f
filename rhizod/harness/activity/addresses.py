"""Lets a session's id serve as a mail address, which reaches that very session or fails."""

from rhizod.base.names import Address
from rhizod.base.rpc.errors import Refused
from rhizod.bus.mail import recipients
from rhizod.core.agents.roster import Agent
from rhizod.core.daemon.runtime import Daemon
from rhizod.harness.activity import session_lookup
from rhizod.harness.activity.visibility import Privacy


@recipients.resolve_alias.provide
async def session_id(daemon: Daemon, address: Address) -> Agent | None:
    """Return the agent of the live session with this id. Refuses a session that has ended."""
    known = await session_lookup.by_id(daemon, address.name)
    if not known or address.project not in (None, known.project):
        return None
    if agent := session_lookup.live(daemon).get(known.key):
        return agent
    by_name = f"Mail to its name, {known.project}/{known.name}, waits for its return. "
    raise Refused(
        "recent_not_live",
        f"Session {known.key} is recent, not live. Nothing was queued.",
        f"{by_name if known.name else ''}`rhizoctl sessions` shows which are live.",
        project=known.project,
        private=known.key in daemon.service(Privacy).sessions,
    )
