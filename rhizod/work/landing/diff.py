"""`land diff`: all that a reviewer needs, which is the change, its task and the gate's verdict."""

from contextlib import suppress

from pydantic import Field

from rhizod.base.children import MIB
from rhizod.base.rpc.errors import Refused
from rhizod.base.rpc.registry import Model, Params, method
from rhizod.core.agents.caller import Caller
from rhizod.core.daemon.runtime import Daemon
from rhizod.work.landing.records import LandingId, Landings, StoredLanding
from rhizod.work.tasks import board
from rhizod.work.tasks.records import HistoryEntry
from rhizod.work.workspace.trunk import Trunk
from rhizod.work.workspace.trusted_settings import TrustedSettingsStore

MAX_DIFF_BYTES = 8 * MIB
HISTORY_IN_A_PAGE, ENTRY_IN_A_PAGE = 20, 500
"""With `length`, the most entries of the history, and the most characters of each."""
_COMMIT_FORMAT = "--format=commit %H%nAuthor: %an <%ae>%n%n%w(0,4,4)%B"
# Nothing that the user configured may hide a change from its reviewer, or run a program.
_PLAIN_DIFF = (
    "--no-ext-diff",
    "--no-textconv",
    "--no-color",
    "--ignore-submodules=none",
    "--no-relative",
)


class DiffLandingParams(Params):
    id: LandingId
    offset: int = Field(0, ge=0, description="Characters to skip.")
    length: int | None = Field(None, ge=1, description="The most characters to return.")


class ReviewedTask(Model):
    id: str
    title: str
    spec: str
    deliverable: str
    note: str
    history: list[HistoryEntry]


class Diff(Model):
    id: str
    commit: str
    verdict: str = Field(description="What the gate has said of it so far.")
    protected: list[str] = Field(description="Its files that are in `land.protect`.")
    task: ReviewedTask | None = Field(
        description="Only at offset 0. With `length`, it is abridged."
    )
    diff: str = Field(description="The commits' authors and messages, a summary, and the patch.")
    total: int = Field(description="Characters in all of `diff`.")


@method("land.diff")
async def diff(caller: Caller, params: DiffLandingParams) -> Diff:
    """All that a landing changed since its merge base, with its task and the gate's verdict."""
    daemon = caller.daemon
    landing = daemon.service(Landings).find(params.id)
    text = await _patch_of(daemon, landing)
    task = None if params.offset else await task_of(daemon, landing)
    return Diff(
        id=landing.id,
        commit=landing.commit,
        verdict=_verdict_on(daemon, landing),
        protected=landing.protected,
        task=_abridged(task, params.length) if task and params.length else task,
        diff=text[params.offset :][: params.length],
        total=len(text),
    )


def _verdict_on(daemon: Daemon, landing: StoredLanding) -> str:
    if landing.gate or landing.state == "landed":
        return landing.verdict
    if landing.state == "failed" or landing.held_since:
        return landing.detail.partition("\n")[0]
    has_gate = daemon.service(TrustedSettingsStore)[landing.repository].gate
    return "It has not been through the gate." if has_gate else "There is no gate to check it."


async def task_of(daemon: Daemon, landing: StoredLanding) -> ReviewedTask | None:
    if landing.task and (project := daemon.service(Landings).project_of(landing)):
        with suppress(Refused):  # the task may have been removed from the board
            found = await board.fetch(
                daemon, project, landing.task, with_spec=True, with_history=True
            )
            facts = found.task.model_dump(include={"id", "title", "deliverable", "note"})
            return ReviewedTask(**facts, spec=found.spec, history=found.history)
    return None


def _abridged(task: ReviewedTask, length: int) -> ReviewedTask:
    """Shorten a task for a caller that reads in pages."""

    def cut(text: str, most: int) -> str:
        return text if len(text) <= most else f"{text[:most]} [Cut. `task get` has it all.]"

    history = [
        each.model_copy(update={"text": cut(each.text, ENTRY_IN_A_PAGE)})
        for each in task.history[-HISTORY_IN_A_PAGE:]
    ]
    return task.model_copy(update={"spec": cut(task.spec, length), "history": history})


async def _patch_of(daemon: Daemon, landing: StoredLanding) -> str:
    team, text = daemon.service(TrustedSettingsStore)[landing.repository], ""
    git = team.git()
    if not (tip := await team.tip_of(landing.branch)) or await git.contains(tip, landing.commit):
        tip = landing.submitted_on
    log = ("log", "--no-show-signature", _COMMIT_FORMAT)
    patch = ("--stat", "--summary", "--patch", *_PLAIN_DIFF)
    commands: list[tuple[str, ...]] = [
        (*log, "--reverse", f"{tip}..{landing.commit}", "--"),
        ("diff", *patch, f"{tip}...{landing.commit}", "--"),
    ]
    work = await (trunk := Trunk(daemon, team)).work_in(landing.commit, tip)
    base = await git.ask("merge-base", tip, landing.commit) if team.upstream else None
    if base and work.own and (merged := await trunk.with_upstream(base, landing.commit)) != base:
        own = (each.id for each in work.own)  # the upstream's changes are not the author's
        commands = [(*log, "--no-walk=unsorted", *own), ("diff", *patch, merged, landing.commit)]
    if work.left_out and landing.is_open:  # only copies of its own commits would land
        commands = [(*log, *patch, "-1", each.id, "--") for each in work.own]
    for arguments in commands:
        ran = await git.run(*arguments, limit=MAX_DIFF_BYTES)
        if len(ran.stdout) > MAX_DIFF_BYTES:
            raise Refused(
                "too_large",
                f"The diff of {landing.id} has more than {MAX_DIFF_BYTES} bytes.",
                f"Read it with `git diff {tip[:12]}...{landing.commit[:12]}`.",
            )
        if not ran.ok:
            raise git.failure(arguments, ran)
        text += ran.stdout.decode(errors="replace")
    return text
