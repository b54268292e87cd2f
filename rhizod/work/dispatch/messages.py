"""What a session is told about its task."""

from rhizod.bus.mail.message import SYSTEM, Message
from rhizod.core.agents.roster import Agent
from rhizod.work.tasks.records import StoredTask

KIND = "assignment"
"""It wakes its reader. Unlike one of the type `task`, it is not gated."""
LONGEST_SUBJECT = 200


def assignment(worker: Agent, message_id: str, task: StoredTask, *, lands: bool) -> Message:
    opening = f"Task '{task.id}' is claimed for you. Do it now. {how_to_finish(task, lands)}"
    return _in_full(worker, message_id, f"Task {task.id}", opening, task)


def revision(worker: Agent, message_id: str, task: StoredTask) -> Message:
    opening = f"Task '{task.id}', which you hold, was edited. It now reads as follows."
    return _in_full(worker, message_id, f"Changed task {task.id}", opening, task)


def reminder(worker: Agent, message_id: str, task: StoredTask, *, lands: bool) -> Message:
    body = (
        f"Your turn ended, and you still hold task '{task.id}'. {how_to_finish(task, lands)} If "
        f"you are waiting for something, say so with `rhizoctl task progress {task.id} TEXT`. "
        "Otherwise it goes to someone else when this turn ends."
    )
    return _write(worker, message_id, f"Task {task.id} is unfinished", body)


def recall(worker: Agent, message_id: str, task: StoredTask) -> Message:
    why = "was cancelled" if task.cancelled else f"waits for a person, since {task.stalled}"
    body = f"Task '{task.id}' {why}. Stop working on it, and leave your files as they are."
    letter = _write(worker, message_id, f"Stop task {task.id}", body)
    return letter.model_copy(update={"urgency": "immediate"}) if task.cancelled else letter


def how_to_finish(task: StoredTask, lands: bool) -> str:
    command = f"land --task {task.id}" if lands else f"task complete {task.id}"
    return (
        f"When it is done, commit, and run `rhizoctl {command}`. If you cannot do it, run "
        f"`rhizoctl task yield {task.id} --reason TEXT`. Rhizo's tools do the same."
    )


def _in_full(worker: Agent, message_id: str, label: str, opening: str, task: StoredTask) -> Message:
    project = worker.project
    is_from_user = task.person_on == project.member.daemon
    facts = {"Written by": "" if is_from_user else task.creator, "Title": task.title}
    facts["Deliverable"] = task.deliverable
    head = "\n".join([opening, *(f"{name}: {text}" for name, text in facts.items() if text)])
    body = f"{head}\n\n{task.spec}" if task.spec else head
    if len(body.encode()) > project.settings.max_body_bytes:
        body = f"{opening} Read it with `rhizoctl task get {task.id}`."
    subject = (f"{label}: {task.title}" if task.title else label)[:LONGEST_SUBJECT]
    letter = _write(worker, message_id, subject, body)
    return letter.as_from_user(project) if is_from_user else letter


def _write(worker: Agent, message_id: str, subject: str, body: str) -> Message:
    fields = {"id": message_id, "sender": SYSTEM, "to": worker.name, "type": KIND}
    return Message.write(worker.project, subject=subject, body=body, **fields)
