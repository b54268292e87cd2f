"""`who`: the roster, with what each feature has to add about each agent."""

from collections.abc import Awaitable, Callable
from typing import Literal

from pydantic import Field

from rhizod.agents import roster
from rhizod.agents.caller import Caller
from rhizod.agents.roster import Entry
from rhizod.daemon.projects import chore
from rhizod.daemon.runtime import Daemon
from rhizod.hooks import Hook
from rhizod.rpc.registry import Model, Params, method
from rhizod.store.project import LONGEST_LIFETIME, Again, Project, WrongSecret
from rhizod.store.scripts import Script

_SWEEP = Script("agents/sweep")


class Row(Model):
    agent: str
    project: str
    status: Literal["ACTIVE", "STALE"]
    state: str = Field(description="IDLE, BUSY or the agent's own word; OFFLINE if not alive.")
    activity: str
    tags: list[str]
    host: str
    harness: str
    branch: str
    elapsed_seconds: int = Field(description="Since it last acted.")
    listener: Literal["LISTENING", "DETACHED", "NO_LISTENER"]
    unread: int = 0
    paused_with: list[str] = Field([], description="Those whose mail the wake limit holds back.")


Annotator = Callable[[Daemon, Project, list[Row]], Awaitable[None]]


annotates_roster = Hook[Annotator]()
"""Let `annotator(daemon, project, rows)` fill in what its feature knows."""


Extender = Callable[[Caller, "Who"], Awaitable[list[Row]]]


extends_roster = Hook[Extender]()
"""Let `extender(caller, params)` add agents that are on no roster here."""


def state_of(state: str, *, alive: bool) -> str:
    return state.upper() if alive else "OFFLINE"


async def listed_agents(caller: Caller, *, all_projects: bool) -> dict[Project, list[Entry]]:
    own, found = await caller.project(), {}
    for project in await own.siblings() if all_projects else [own]:
        try:
            found[project] = [entry for entry in await roster.entries(project) if entry.listed]
        except WrongSecret:
            if project is own:
                raise
            await caller.warn(f"Left out project '{project.name}', which uses another secret.")
    return found


class Who(Params):
    tag: str | None = None
    all_projects: bool = False
    with_peers: bool = Field(default=True, description="Also ask paired hosts for theirs.")


@method("agent.list")
async def who(caller: Caller, params: Who) -> list[Row]:
    """The agents of this project or of all, by name."""
    tag = params.tag and (await caller.project()).normalise(params.tag, "tag")
    everyone = []
    for project, entries in (await listed_agents(caller, all_projects=params.all_projects)).items():
        chosen = [entry for entry in entries if not tag or tag in entry.card.tags]
        everyone += await rows_of(caller.daemon, project, chosen)
    for extend in extends_roster if params.with_peers else ():
        everyone += await extend(caller, params)
    return everyone


async def rows_of(daemon: Daemon, project: Project, entries: list[Entry]) -> list[Row]:
    rows = [_row(entry) for entry in entries]
    for annotate in annotates_roster:
        await annotate(daemon, project, rows)
    return rows


def _row(entry: Entry) -> Row:
    return Row(
        agent=entry.agent.name,
        project=entry.agent.project.name,
        status="ACTIVE" if entry.alive else "STALE",
        state=state_of(entry.card.state, alive=entry.alive),
        elapsed_seconds=entry.idle_seconds,
        listener=("LISTENING" if entry.card.wakeable else "DETACHED")
        if entry.alive
        else "NO_LISTENER",
        **entry.card.model_dump(include={"activity", "tags", "host", "harness", "branch"}),
    )


async def sweep(project: Project, *, unlist: bool, dry_run: bool = False) -> list[str]:
    """Forget agents unseen for longer than mail could wait. With `unlist`, hide all the dead."""
    forget_after = max(LONGEST_LIFETIME, project.settings.message_ttl) * 1000
    return list(
        await project.run(_SWEEP, unlist=unlist, dry_run=dry_run, forget_after=forget_after)
    )


@chore()
async def forget_the_long_gone(daemon: Daemon, project: Project) -> Again:
    await sweep(project, unlist=False)
    return Again()
