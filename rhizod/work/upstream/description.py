"""What a new pull request says: the task, the result and the gate's verdict."""

from rhizod.core.daemon.runtime import Daemon
from rhizod.work.forge.interface import Description
from rhizod.work.landing.records import Landings, StoredLanding
from rhizod.work.tasks import board, storage
from rhizod.work.tasks.plan_pointer import without_pointer


async def of(daemon: Daemon, landing: StoredLanding) -> Description:
    approval = f" {landing.decided_by} approved it." if landing.approved_at else ""
    origin = f"{landing.agent} submitted it to Rhizo, as {landing.id}."
    verdict = ("Verdict", f"{landing.verdict}{approval}\n{origin}")
    project = daemon.service(Landings).project_of(landing)
    if not (
        project
        and landing.task
        and (found := await board.read(daemon, project, landing.task, with_spec=True))
    ):
        return Description(landing.subject, [verdict])
    task = found.task
    facts = {"Id": task.id, "Deliverable": task.deliverable, "Note": task.note}
    lines = "\n".join(f"{name}: {text}" for name, text in facts.items() if text)
    sections = [("Task", f"{lines}\n\n{without_pointer(task.id, found.spec)}".strip())]
    if task.result_length and not task.is_result_outdated:
        sections.append(("Result", await storage.read_result(board.records_of(project), task)))
    return Description(task.title or landing.subject, [*sections, verdict], closes=task.issue)
