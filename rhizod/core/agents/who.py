"""`rhizoctl who`: the roster, with the details that other features add to each row."""

from collections.abc import Awaitable, Callable
from typing import Literal, NotRequired, TypedDict

from pydantic import Field

from rhizod.base.extension import ExtensionPoint, Port
from rhizod.base.names import HUMAN
from rhizod.base.rpc.registry import Model, Params, method
from rhizod.core.agents import roster
from rhizod.core.agents.caller import Caller
from rhizod.core.agents.roster import Condition, Entry
from rhizod.core.daemon.projects import reconciler
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.store.project import LONGEST_LIFETIME, Again, Project, WrongSecret
from rhizod.core.store.scripts import script

OFFLINE_SHOWN = 50


class Row(Model):
    agent: str
    project: str
    status: Literal["ACTIVE", "STALE"]
    condition: Condition
    until: int | None = Field(None, description="When a limit lifts, in seconds since 1970.")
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


annotates_roster = ExtensionPoint[Annotator]()
"""Each `annotator(daemon, project, rows)` fills in the fields that its feature knows."""


Extender = Callable[[Caller, "Who"], Awaitable[list[Row]]]


extends_roster = Port[Extender]()
"""Returns rows for the agents on paired hosts."""


def state_of(state: str, *, alive: bool) -> str:
    return state.upper() if alive else "OFFLINE"


def condition_with_unread_mail(condition: Condition, name: str, *, is_listening: bool) -> Condition:
    """Return the condition of an agent with unread mail: `deaf` if idle and not listening.

    The person is never deaf, since they read mail when they like.
    """
    return "deaf" if condition == "idle" and not is_listening and name != HUMAN else condition


async def listed_agents(
    caller: Caller, *, all_projects: bool, offline: int = OFFLINE_SHOWN
) -> dict[Project, list[Entry]]:
    """Return each project's live agents, and the last `offline` that went offline."""
    own, found = await caller.project(), {}
    for project in await own.siblings() if all_projects else [own]:
        try:
            entries, left_out = await roster.recent(project, offline)
            found[project] = [entry for entry in entries if entry.listed]
            if offline and left_out:
                await caller.warn(
                    f"Left out {left_out} agents of '{project.name}' that went offline earlier. "
                    "`rhizoctl sweep --dry-run` lists them."
                )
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
    if params.with_peers:
        everyone += await extends_roster.call(caller, params)
    return everyone


async def rows_of(daemon: Daemon, project: Project, entries: list[Entry]) -> list[Row]:
    rows = [row_of(entry) for entry in entries]
    for annotate in annotates_roster:
        await annotate(daemon, project, rows)
    for row in rows:
        if row.unread:
            is_listening = row.listener == "LISTENING"
            row.condition = condition_with_unread_mail(
                row.condition, row.agent, is_listening=is_listening
            )
    return rows


def row_of(entry: Entry) -> Row:
    return Row(
        agent=entry.agent.name,
        project=entry.agent.project.name,
        status="ACTIVE" if entry.alive else "STALE",
        condition=entry.card.condition_if(alive=entry.alive),
        until=entry.card.until if entry.alive else None,
        state=state_of(entry.card.state, alive=entry.alive),
        elapsed_seconds=entry.idle_seconds,
        listener=("LISTENING" if entry.card.wakeable else "DETACHED")
        if entry.alive
        else "NO_LISTENER",
        **entry.card.model_dump(include={"activity", "tags", "host", "harness", "branch"}),
    )


class _Swept(TypedDict):
    swept: list[str]
    cursor: NotRequired[str]


@script("agents/sweep")
async def _sweep(
    project: Project, /, *, unlist: bool, dry_run: bool, forget_after: int, cursor: str | None
) -> _Swept: ...


async def sweep(project: Project, *, unlist: bool, dry_run: bool = False) -> list[str]:
    """Forget agents unseen for longer than mail can wait.

    With `unlist`, also take all offline agents off the roster, and return their names.
    """
    forget_after = max(LONGEST_LIFETIME, project.settings.message_ttl) * 1000
    swept: list[str] = []
    cursor = None
    while True:
        found = await _sweep(
            project, unlist=unlist, dry_run=dry_run, forget_after=forget_after, cursor=cursor
        )
        swept += found["swept"]
        if not (cursor := found.get("cursor")):
            return swept


@reconciler()
async def forget_expired_agents(daemon: Daemon, project: Project) -> Again:
    await sweep(project, unlist=False)
    return Again()
