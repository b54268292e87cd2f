"""The messages that a session gets about its task."""

from rhizod.bus.mail.message import ASSIGNMENT, SYSTEM, Message
from rhizod.core.agents.roster import Agent
from rhizod.core.agents.wording import Wording
from rhizod.work.tasks.board import FoundTask
from rhizod.work.tasks.plan_pointer import spec_for_reader
from rhizod.work.tasks.records import Release, StoredTask

TASK_TAG = "task:"
"""The start of the tag that names a message's task, by which a reply finds that task."""
LONGEST_SUBJECT = 200


def assignment(
    worker: Agent, message_id: str, found: FoundTask, say: Wording, *, lands: bool
) -> Message:
    task = found.task
    opening = f"Task '{task.id}' is claimed for you. Do it now. {how_to_finish(task, lands, say)}"
    return _in_full(worker, message_id, f"Task {task.id}", opening, found, say)


def revision(worker: Agent, message_id: str, found: FoundTask, say: Wording) -> Message:
    task = found.task
    opening = f"Task '{task.id}', which you hold, was edited. It now reads as follows."
    return _in_full(worker, message_id, f"Changed task {task.id}", opening, found, say)


def reminder(
    worker: Agent, message_id: str, task: StoredTask, say: Wording, *, lands: bool
) -> Message:
    report = say(f"say so with `rhizoctl task progress {task.id} TEXT`")
    body = (
        f"Your turn ended, and you still hold task '{task.id}'. {how_to_finish(task, lands, say)} "
        f"If you are waiting for something, {report}. Otherwise it goes to someone else when this "
        "turn ends."
    )
    return _write(worker, message_id, task, f"Task {task.id} is unfinished", body)


def recall(worker: Agent, message_id: str, task: StoredTask, *, is_busy: bool) -> Message | None:
    """The message that stops a former holder, if it may not know that it should stop."""
    is_cancelled = task.phase == "cancelled"
    if is_cancelled and (is_busy or task.failed_landings):
        why = "was cancelled"
    elif task.is_open and task.last_release == Release(agent=worker.name, reason="failed_landings"):
        why = f"waits for a person, since it failed to land {task.failed_landings} times"
    else:
        return None
    body = f"Task '{task.id}' {why}. Stop working on it, and leave your files as they are."
    message = _write(worker, message_id, task, f"Stop task {task.id}", body)
    return message.model_copy(update={"urgency": "immediate"}) if is_cancelled else message


def how_to_finish(task: StoredTask, lands: bool, say: Wording) -> str:
    command = f"land --task {task.id}" if lands else f"task complete {task.id}"
    steps = f"When it is done, commit, and run `rhizoctl {command}`."
    if task.no_commit:
        steps = (
            "Its outcome is text, so leave the repository as it is. When it is done, run "
            f"`rhizoctl task complete {task.id} --result TEXT`, with your whole answer."
        )
    steps += f" If you cannot do it, run `rhizoctl task yield {task.id} --reason TEXT`."
    return say(steps) if say.uses_tools else f"{steps} Rhizo's tools do the same."


def task_of(message: Message) -> str | None:
    """Return the id of the task that one of these messages is about, or None for any other."""
    tags = (tag for tag in message.tags if message.is_assignment and tag.startswith(TASK_TAG))
    return next((tag.removeprefix(TASK_TAG) for tag in tags), None)


def author_of(task: StoredTask) -> str:
    """Who wrote a task that is not in the words of this host's person."""
    if task.issue:
        return f"whoever opened the issue {task.issue}, who may be a stranger"
    return task.creator or "another agent"


def facts_of(task: StoredTask) -> list[str]:
    """The lines that come before a task's spec."""
    facts = {"Title": task.title, "Deliverable": task.deliverable, "Note": task.note}
    return [f"{name}: {text}" for name, text in facts.items() if text]


def _in_full(
    worker: Agent, message_id: str, label: str, opening: str, found: FoundTask, say: Wording
) -> Message:
    project, task = worker.project, found.task
    is_from_user = task.person_on == project.member.daemon
    author = [] if is_from_user else [f"Written by: {author_of(task)}"]
    head = "\n".join([opening, *author, *facts_of(task)])
    body = f"{head}\n\n{spec_for_reader(task.id, found.spec, say)}" if found.spec else head
    if len(body.encode()) > project.settings.max_body_bytes:
        body = opening + say(f" Read it with `rhizoctl task get {task.id}`.")
    subject = (f"{label}: {task.title}" if task.title else label)[:LONGEST_SUBJECT]
    message = _write(worker, message_id, task, subject, body)
    return message.as_from_user(project) if is_from_user else message


def _write(worker: Agent, message_id: str, task: StoredTask, subject: str, body: str) -> Message:
    fields = {"id": message_id, "sender": SYSTEM, "to": worker.name, "type": ASSIGNMENT}
    tags = [worker.project.name, TASK_TAG + task.id]
    return Message.write(worker.project, subject=subject, body=body, tags=tags, **fields)
