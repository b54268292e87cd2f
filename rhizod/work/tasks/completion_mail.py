"""Who is told that a task is completed, and what they are told. There is no I/O here."""

from rhizod.base.names import HUMAN
from rhizod.work.tasks.events import Notify
from rhizod.work.tasks.records import StoredTask

LONGEST_RESULT = 4000
"""Characters of a result that are mailed."""


def about_completion(task: StoredTask, result: str) -> list[Notify]:
    """The notices for a task that has just been completed. `result` may be only its beginning."""
    landed = f" It landed as {task.commit[:12]}." if task.landed else ""
    body = f"{task.worker} did it.{landed}"
    if shown := result[:LONGEST_RESULT]:
        body += f" The result, in the words of {task.worker}:\n"
        body += "\n".join(f"> {line}" for line in shown.splitlines())
    is_cut = len(shown) < task.result_length
    advice = f"`rhizoctl task get {task.id} --result` has the rest." if is_cut else ""
    recipients = [task.creator] if task.tells_creator or (result and task.creator) else []
    if task.no_commit and not task.tells_creator:  # the terminal that asked may be long closed
        recipients.append(HUMAN)
    subject = f"Task '{task.id}' is completed"
    return [
        Notify(name, subject, body, "result" if task.no_commit else "notice", advice)
        for name in dict.fromkeys(recipients)
        if task.creator != task.worker
    ]
