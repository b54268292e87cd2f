"""The message that asks an agent to review a landing."""

from rhizod.core.agents.roster import Agent
from rhizod.core.agents.wording import Wording
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.store.project import Project
from rhizod.work.landing import diff
from rhizod.work.landing.records import StoredLanding

SPEC_SHOWN = 2000
"""Characters of the task's spec in the message. More comes with the diff."""


async def write(daemon: Daemon, project: Project, landing: StoredLanding) -> str:
    """Return the body: the commit, the gate's verdict, how to decide, and what the task asks."""
    say = Wording.of(daemon, Agent(project, str(landing.reviewer)))
    lines = [
        f"Please review commit {landing.commit[:12]} for {landing.branch}: {landing.subject}",
        landing.verdict + (" You need not run that yourself." if landing.gate else ""),
        say(f"Read the change with `rhizoctl land diff {landing.id}`."),
        say(
            f"If it should land, run `rhizoctl land approve {landing.id}`, and Rhizo does the rest."
        ),
        say(
            f"If not, run `rhizoctl land reject {landing.id} --body TEXT`, and its author is told."
        ),
        *([] if say.uses_tools else ["Rhizo's `land` tool does the same."]),
    ]
    if task := await diff.task_of(daemon, landing):
        lines.append(f"It is for task '{task.id}', whose history comes with the diff.")
        asked = "\n".join(filter(None, [task.title, task.deliverable, task.note, task.spec]))
        lines += (f"> {line}" for line in asked[:SPEC_SHOWN].splitlines())
        if len(asked) > SPEC_SHOWN:
            lines.append(say(f"`rhizoctl task get {task.id}` has the rest."))
    return "\n".join(lines)
