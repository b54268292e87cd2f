"""The methods that list, withdraw and decide landings."""

import time

from pydantic import Field

from rhizod.base.names import HUMAN
from rhizod.base.rpc.errors import Refused
from rhizod.base.rpc.registry import Params, method
from rhizod.core.agents import ancestry
from rhizod.core.agents.caller import AgentParams, Caller
from rhizod.core.agents.person import is_outside_sessions, is_person, require_outside_sessions
from rhizod.core.agents.presence import Presence
from rhizod.core.agents.roster import Agent
from rhizod.work.landing.progress import ListedLanding, QueueProgress
from rhizod.work.landing.queue import MergeQueues
from rhizod.work.landing.records import Landing, LandingId, Landings, StoredLanding

MAX_REASON_LENGTH = 20_000


class ListLandingsParams(Params):
    ended: int = Field(1000, ge=0, description="The most to show of those that have ended.")


@method("land.list")
async def list_landings(caller: Caller, params: ListLandingsParams) -> list[ListedLanding]:
    """This repository's landings, oldest first. Outside a repository, the project's."""
    caller.ignore_untrusted_settings()
    await caller.read_folder()
    found = caller.daemon.service(Landings).all()
    if repository := caller.repository:
        found = [each for each in found if each.repository == repository.common_dir]
    else:
        project = await caller.project()
        found = [each for each in found if each.project_key == project.key]
    ended = [each for each in reversed(found) if not each.is_open]
    older = {each.id for each in ended[params.ended :]}
    queues = {e.repository: QueueProgress(caller.daemon, e.repository) for e in found}
    return [queues[each.repository].listed(each) for each in found if each.id not in older]


class LandingParams(AgentParams):
    id: LandingId


@method("land.cancel")
async def cancel(caller: Caller, params: LandingParams) -> Landing:
    """Withdraw a landing, and stop its gate. A session can withdraw only its own."""
    caller.ignore_untrusted_settings()
    landings, agent = caller.daemon.service(Landings), await caller.agent(params.agent)
    landing = landings.find(params.id)
    if not (_is_author(caller, agent, landing) or is_outside_sessions(caller)):
        message = f"{landing.id} belongs to '{landing.agent}'."
        raise Refused("not_author", message, "Ask its author, or your user, to cancel it.")
    await caller.daemon.service(MergeQueues).of(landing.repository).cancel(landing.id, agent.name)
    if (landing := landings.find(landing.id)).state != "cancelled":
        raise _wrong_state_error(landing)
    if landing.url:
        await caller.warn(f"Its pull request stays open. If it is not wanted, close {landing.url}")
    return landing.shown()


@method("land.approve")
async def approve(caller: Caller, params: LandingParams) -> Landing:
    """Approve a landing that awaits review, even before it has passed the gate.

    Its reviewer may decide, and so may anyone outside a session except its author.
    """
    landing, name = await _authorise_review(caller, params)
    if landing.approved_at and landing.decided_by == name:
        return landing.shown()
    if not landing.awaits_review:
        raise _wrong_state_error(landing)
    landings = caller.daemon.service(Landings)
    landing = landings.advance(landing.id, "approved", decided_by=name, approved_at=time.time())
    caller.daemon.service(MergeQueues).of(landing.repository).wake()
    return landing.shown()


class RejectLandingParams(LandingParams):
    body: str = Field(
        pattern=r"\S", max_length=MAX_REASON_LENGTH, description="What the author should do."
    )


@method("land.reject")
async def reject(caller: Caller, params: RejectLandingParams) -> Landing:
    """End a landing that awaits review, and wake its author. Who may is as for `land.approve`.

    From outside any session, it also sends back a landing that is in a pull request.
    """
    landing, name = await _authorise_review(caller, params)
    if (landing.state, landing.decided_by, landing.detail) == ("rejected", name, params.body):
        return landing.shown()
    if landing.is_open and landing.url:
        require_outside_sessions(caller, "send back a pull request")
    elif not landing.awaits_review:
        raise _wrong_state_error(landing)
    landings = caller.daemon.service(Landings)
    landing = landings.advance(landing.id, "rejected", decided_by=name, detail=params.body)
    await caller.daemon.service(MergeQueues).of(landing.repository).interrupt(landing.id)
    return landing.shown()


async def _authorise_review(caller: Caller, params: LandingParams) -> tuple[StoredLanding, str]:
    """Return the landing and the caller's name, or raise if the caller may not review the landing.

    The name is the caller's address as seen from the landing's project.
    """
    caller.ignore_untrusted_settings()
    landings, agent = caller.daemon.service(Landings), await caller.agent(params.agent)
    landing = landings.find(params.id)
    # A review by the person has nobody else to go to when the person wrote the change.
    if _is_author(caller, agent, landing) and not (landing.reviewer == HUMAN and is_person(caller)):
        message = "An author cannot review its own landing."
        raise Refused("own_landing", message, "Leave it to the reviewer, or cancel it.")
    if landing.reviewer and not (
        _is_reviewer(caller, agent, landing) or is_outside_sessions(caller)
    ):
        message = f"{landing.id} is for '{landing.reviewer}' to review."
        raise Refused("not_reviewer", message, "Leave it to that reviewer, or to your user.")
    return landing, agent.address_from(agent.project.sibling(landing.project))


def _is_reviewer(caller: Caller, agent: Agent, landing: StoredLanding) -> bool:
    """Whether the caller is the session that was asked to review the landing.

    Only the name bound to the session counts, not a name that the caller claims.
    """
    is_named = (agent.project.key, agent.name) == (landing.project_key, landing.reviewer)
    bound = caller.binding.name if caller.session and caller.binding else None
    return is_named and bound == agent.name != HUMAN


def _is_author(caller: Caller, agent: Agent, landing: StoredLanding) -> bool:
    """Whether the caller submitted the landing.

    A session is still recognised after it takes another name or unsets its environment variables.
    """
    if (agent.project.key, agent.name) == (landing.project_key, landing.agent):
        return True
    if landing.session and landing.session == caller.session:
        return True
    project = caller.daemon.service(Landings).project_of(landing)
    author = project and caller.daemon.service(Presence).local_agent(Agent(project, landing.agent))
    # One harness process may host many sessions, so ancestry does not identify a bound caller.
    if not (author and author.session and author.owner) or caller.binding:
        return False
    return author.owner in ancestry.iter_lineage(caller.connection.pid)


def _wrong_state_error(landing: StoredLanding) -> Refused:
    """Return the refusal for an action that the landing's current state does not allow."""
    if landing.is_open and landing.url:
        message = f"{landing.id} is in a pull request, which Rhizo never merges."
        return Refused("not_in_review", message, f"Merge it at {landing.url}")
    message = f"The state of {landing.id} is '{landing.state}'."
    code = "not_in_review" if landing.is_open else "landing_ended"
    return Refused(code, message, "`rhizoctl land list` shows the landings that wait.")
