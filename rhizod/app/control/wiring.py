"""What runs in which order when the daemon starts, and when an agent dies, goes or is renamed.

After a crash, a departure or a rename runs again from its first step, so each step is idempotent.
"""

from rhizod.bus.leases import renewal
from rhizod.bus.mail import departures
from rhizod.bus.mail.blocked_agents import Blocks
from rhizod.bus.mail.questions import Questions
from rhizod.core.agents.owner_watcher import on_death
from rhizod.core.agents.pauses import Pauses
from rhizod.core.agents.presence import Presence, Reason, on_departure, on_rename
from rhizod.core.agents.process import Process
from rhizod.core.agents.roster import Agent
from rhizod.core.daemon import projects
from rhizod.core.daemon.runtime import Daemon
from rhizod.harness.activity import subscriptions
from rhizod.harness.sessions import live, process_exit, view
from rhizod.peers.transport import gateway
from rhizod.work.landing import outcomes
from rhizod.work.spawning import reconciler
from rhizod.work.spawning.records import Spawns
from rhizod.work.tasks import renames
from rhizod.work.workspace import private_sync
from rhizod.work.workspace.records import WorktreeRecords


def start(daemon: Daemon) -> None:
    """Start the daemon's background tasks.

    The socket is already serving by now, since any of them may wait on a keyring or a server.
    """
    daemon.service(WorktreeRecords)  # first: it says in which folders git must be confined
    daemon.spawn(projects.resume_projects, daemon)  # their reconcilers resume unfinished work
    daemon.spawn(projects.reconnect_after_sleep, daemon)
    daemon.spawn(gateway.maintain_gateway, daemon)
    daemon.spawn(view.run_adapter_cleanup, daemon)


@on_death.provide
def release_after_death(daemon: Daemon, owner: Process) -> None:
    """End the sessions, leases and agents that a dead process owned."""
    process_exit.leave_all(daemon, owner)  # first: a surviving session inherits from the owner
    daemon.service(renewal.Renewer).free_all_owned_by(owner)  # next: others await these leases
    daemon.service(Presence).end_agents_of(owner)
    reconciler.ring_if_launcher(daemon, owner)


@on_departure.provide
async def depart(daemon: Daemon, agent: Agent, reason: Reason) -> None:
    """Release everything that a departing agent holds or waits for."""
    live.drop_session(daemon, agent)  # first, so that no more mail is delivered to the session
    daemon.service(Blocks).end(agent)
    daemon.service(Questions).forget(agent)
    await renewal.free_leases(daemon, agent, reason)
    await departures.return_unsettled_mail(daemon, agent, reason)
    await subscriptions.drop_subscriptions(daemon, agent, reason)
    if spawned := daemon.service(Spawns).get(agent):
        await private_sync.export_from(daemon, spawned.folder)


@on_rename.provide
async def rename(daemon: Daemon, old: Agent, new: Agent) -> None:
    """Move everything that an agent holds or waits for to its new name."""
    daemon.service(Pauses).follow_rename(old, new)
    daemon.service(Blocks).follow_rename(old, new)
    daemon.service(Questions).follow_rename(old, new)
    await departures.move_mail(daemon, old, new)
    await renewal.move_leases(daemon, old, new)
    await renames.follow_rename(daemon, old, new)
    outcomes.follow_rename(daemon, old, new)
    daemon.service(Spawns).follow_rename(old, new)
    await subscriptions.follow_rename(daemon, old, new)
    live.follow_rename(daemon, new)  # last, so that the session finds all its mail, in order
