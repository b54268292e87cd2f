"""The results of the merge queue's methods, in words."""

from rhizod.app.mcp.prose import Prose, listed, sentences, writes
from rhizod.work.forecast.overlaps import Overlap
from rhizod.work.landing.check import LandingCheckResult
from rhizod.work.landing.diff import Diff
from rhizod.work.landing.gate_output import GateOutput
from rhizod.work.landing.progress import ListedLanding
from rhizod.work.landing.records import Landing, Landings
from rhizod.work.landing.setup_method import SetupOutcome

sentences(
    {
        "land.approve": lambda r: (
            f"Approved {r.id}, at commit {r.commit[:12]}. Rhizo now takes "
            f"it to {r.branch}, through the gate, and tells {r.agent}. You have no more to do."
        ),
        "land.reject": lambda r: (
            f"Rejected {r.id}. {r.agent} gets your reason, and may submit it "
            "again. You have no more to do."
        ),
        "land.cancel": lambda r: f"Withdrew {r.id}. Nothing was moved.",
    }
)


@writes("land.submit")
async def submitted(prose: Prose, landing: Landing) -> None:
    needs_review = landing.reviewer and not landing.decided_by
    prose.state(
        f"Submitted commit {landing.commit[:12]} for {landing.branch}, as {landing.id}.",
        f"It needs the approval of {landing.reviewer}." if needs_review else "",
        f"Task '{landing.task}' is completed when it lands." if landing.task else "",
        "The outcome comes as mail" + (", so end your turn." if prose.call.hooked else "."),
    )


@writes("land.list")
async def landings(prose: Prose, found: list[ListedLanding]) -> None:
    prose.state(f"Open and recent landings: {len(found)}.")
    for each in found:
        facts = [
            f"in review by {each.reviewer}"
            if each.state == "in_review" and not each.url
            else each.state,
            each.url,
            each.position and f"number {each.position} in the queue",
            each.task and f"for task '{each.task}'",
        ]
        heading = (
            f"- {each.id}, by {prose.who(each.agent)}: {', '.join(map(str, filter(None, facts)))}"
        )
        prose.quote(heading, each.subject, each.agent)
        if why := each.blocked or each.detail.partition("\n")[0]:
            prose.quote("Why", why, None)


@writes("land.diff")
async def diff(prose: Prose, found: Diff) -> None:
    author = prose.call.daemon.service(Landings).find(found.id).agent
    protected = f"It changes protected files: {listed(found.protected)}." if found.protected else ""
    opening = f"{found.id} is commit {found.commit[:12]}, by {prose.who(author)}."
    prose.state(opening, found.verdict, protected)
    if task := found.task:
        asked = "\n".join(filter(None, [task.title, task.deliverable, task.note, task.spec]))
        prose.quote(f"It is for task '{task.id}'", asked, None)
        for entry in (each for each in task.history if each.text):
            heading = f"From its history ({entry.kind}, by {prose.who(entry.agent)})"
            prose.quote(heading, entry.text, entry.agent)
    prose.quote("The change", found.diff, author)
    if (end := int(prose.params.get("offset", 0)) + len(found.diff)) < found.total:
        prose.state(f"That is up to character {end} of {found.total}. Read on with offset {end}.")


@writes("land.log")
async def log(prose: Prose, found: GateOutput) -> None:
    run = found.run
    prose.quote(f"What the gate printed in {run.id} ({run.outcome})", found.text, None)
    if (end := found.next_offset) is not None:
        prose.state(f"That is up to byte {end} of {found.total}. Read on with offset {end}.")


@writes("land.check")
async def checked(prose: Prose, found: LandingCheckResult) -> None:
    verdict = "passed" if found.passed else "did not pass"
    heading = f"Commit {found.commit[:12]} {verdict} `{found.gate}`, and nothing was moved"
    prose.quote(heading, found.detail, None)


@writes("land.setup")
async def set_up(prose: Prose, found: SetupOutcome) -> None:
    prose.quote(
        f"Setup has run in your worktree: `{found.command}`", "\n".join(found.warnings), None
    )


@writes("overlaps.list")
async def overlaps(prose: Prose, found: list[Overlap]) -> None:
    prose.state(f"Overlaps in work that has not landed: {len(found)}.")
    for each in found:
        sides = " and ".join(filter(None, [*each.agents, each.branch]))
        heading = f"- {sides} {'conflict in' if each.conflict else 'both change'}"
        prose.quote(heading, "\n".join(each.conflicts or each.files), None)
