"""The methods behind `doctor`."""

from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import trio
from pydantic import Field

from rhizoctl.common.findings import Check, Finding
from rhizod.app.diagnosis import (
    basics,
    file_guard,
    installation,
    mail_delivery,
    peers,
    store,
    upstream,
)
from rhizod.app.setup.installer import Installer
from rhizod.app.setup.methods import InstallSiteParams
from rhizod.base.names import Address
from rhizod.base.rpc.errors import Refused, RhizoError, did_you_mean
from rhizod.base.rpc.registry import method
from rhizod.bus import quarantine
from rhizod.bus.mail import recipients
from rhizod.core.agents import roster, who
from rhizod.core.agents.caller import Caller
from rhizod.core.store.project import Project
from rhizod.harness.sessions.interface import HARNESSES
from rhizod.peers import pairing
from rhizod.work.workspace.trusted_settings import TrustedSettingsStore


@method("doctor.check")
async def check(caller: Caller, params: InstallSiteParams) -> list[Finding]:
    """Check the settings, the secret, the server, quarantine, harnesses, sessions and peers.

    Nothing is repaired. What a failure puts out of reach is left out.
    """
    found: list[Finding] = []
    try:
        async for each in _check_project(caller, params):
            found.append(each)
    except RhizoError as error:
        found.append(basics.finding_for_error(caller, error))
    recorded = caller.daemon.service(Installer).installed
    place = (params.site(caller), _worktree(caller), recorded)
    return found + await trio.to_thread.run_sync(installation.check_all, *place)


async def _check_project(caller: Caller, params: InstallSiteParams) -> AsyncIterator[Finding]:
    await caller.read_folder()
    yield basics.check_config(caller)
    yield basics.check_secret(caller)
    for each in await store.check(await caller.project()):
        yield each
    yield _of_quarantine(len(await quarantine.held(caller, params)))
    for each in [*await peers.check(caller), *(await mail_delivery.of_sessions(caller)).values()]:
        yield each
    for each in [*await file_guard.check(caller), *await upstream.check(caller)]:
        yield each
    if caller.repository and not caller.daemon.service(TrustedSettingsStore).of(caller.repository):
        # No warning, since mail and locks need no team.
        yield Check("team").ok("This repository has none. `rhizoctl init` sets one up.")


def _of_quarantine(count: int) -> Finding:
    check = Check("quarantine")
    if not count:
        return check.ok("It is empty.")
    message = f"It holds {count} that failed verification: damaged, or written without the secret."
    fix = "Find out who can write to Redis. Then retry them, or purge them."
    return check.warning("mail_quarantined", message, fix, "rhizoctl", "quarantine", "list")


def _worktree(caller: Caller) -> Path | None:
    with suppress(RhizoError):  # an unreadable folder has its own finding
        return caller.repository.worktree if caller.repository else caller.cwd
    return None


class CheckAgentParams(InstallSiteParams):
    name: str = Field(description="`[project/]name[@host]`")


@method("doctor.agent")
async def check_agent(caller: Caller, params: CheckAgentParams) -> list[Finding]:
    """Why an agent is or is not hearing its mail."""
    try:
        project = await caller.project()
        await roster.entries(project, "rhizo")  # a round trip, to test the server
    except RhizoError as error:
        return [basics.finding_for_error(caller, error)]
    address = recipients.parse(project, params.name)
    if address.host:
        return await _check_on_peer(caller, project, address)
    try:
        agent = await recipients.resolve(caller.daemon, project, address, force=False)
    except Refused as error:
        return [_unknown(address, error.message, error.hint.partition("`")[0])]
    found, entry = await mail_delivery.of_agent(caller, agent), await roster.entry_of(agent)
    card = entry.card if entry else roster.Card()
    if (harness := HARNESSES.get(card.harness)) and card.host == caller.settings.hostname:
        place = (params.site(caller), _worktree(caller))
        found += await trio.to_thread.run_sync(installation.check, harness, *place)
    return found


async def _check_on_peer(caller: Caller, project: Project, address: Address) -> list[Finding]:
    paired = {
        p.name: p for p in await pairing.list_peers(caller, pairing.ListPeersParams(all=True))
    }
    if not (peer := paired.get(address.host or "")):
        message = f"No host '{address.host}' is paired with this one."
        return [_unknown(address, message, did_you_mean(address.host or "", paired))]
    if (link := peers.of_link(peer)).level != "ok":
        return [replace(link, level="failure")]
    everyone = await who.who(caller, who.Who(all_projects=True))
    rows = [row for row in everyone if row.agent == f"{address.name}@{peer.name}"]
    rows = [row for row in rows if address.project in (None, row.project)]
    if not rows:
        return [link, _unknown(address, f"{peer.name} lists no agent '{address.name}'.", "")]
    row = min(rows, key=lambda row: row.project != project.name)
    return [link, mail_delivery.of_row(row, is_here=False)]


def _unknown(address: Address, message: str, guess: str) -> Finding:
    fix = f"{guess}See who there is."
    return Check(str(address)).failure("agent_unknown", message, fix, "rhizoctl", "who", "--all")
