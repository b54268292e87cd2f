"""A holder's mail about its task: its questions, their answers, and its replies to assignments.

Each is put in the task's history.
"""

import time

from rhizod.base.names import HUMAN, Address
from rhizod.bus.mail import mailbox, send_methods
from rhizod.bus.mail.mailbox import Receipt
from rhizod.bus.mail.message import Message
from rhizod.bus.mail.questions import Question, Questions, excerpt
from rhizod.bus.message_methods import reply_to_assignment
from rhizod.core.agents import roster
from rhizod.core.agents.caller import Caller
from rhizod.core.agents.roster import Agent
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.sharing.remote_agents import RemoteAgents
from rhizod.core.store.project import Project
from rhizod.harness.activity import visibility
from rhizod.work.dispatch import board_changes, messages
from rhizod.work.dispatch.supervision import Assignment, waited_for
from rhizod.work.tasks import board
from rhizod.work.tasks.records import HistoryEntry, StoredTask

RECENT_MAIL = 50


async def catch_up(
    daemon: Daemon, holder: Agent, assignment: Assignment, prompted_at: float = 0
) -> float:
    """Record new questions and answers, and forget the questions that are no longer waited for.

    A prompt from the person ends every earlier wait. Returns the new `questions_since`.
    """
    questions = daemon.service(Questions)
    if not (asked := questions.of(holder)):
        return assignment.questions_since
    peeked = await mailbox.peek(holder, ["inbox", "unsettled", "history"], RECENT_MAIL, newest=True)
    mail = [each.message for each in peeked if each.message]
    entries, answers, ended = [], dict[str, HistoryEntry](), []
    for question in asked:
        is_shared = _may_be_shared(daemon, holder, question)
        if is_shared and question.at > assignment.questions_since:
            text = f"To {question.to}: {question.text}"
            entries.append(
                HistoryEntry(at=question.at, kind="question", agent=holder.name, text=text)
            )
        if (answer := _answer_to(question, mail)) and is_shared:
            at, text = max(answer.sent_at, question.at), excerpt(answer.body)  # in whole seconds
            answers[answer.id] = HistoryEntry(at=at, kind="answer", agent=answer.sender, text=text)
        if answer or prompted_at > question.at or not waited_for(question, time.time()):
            ended.append(question)
    entries += answers.values()
    if not answers and any(each.to == HUMAN and prompted_at > each.at for each in asked):
        text = "(The user prompted it in its window.)"
        entries.append(HistoryEntry(at=prompted_at, kind="answer", agent=HUMAN, text=text))
    if entries:
        await board_changes.add_to_history(daemon, holder, assignment.task, entries)
    questions.end(holder, ended)
    return max(assignment.questions_since, asked[-1].at)


@reply_to_assignment.provide
async def forward_reply(
    caller: Caller, sender: Agent, reply: Message, assignment: Message, request_id: str
) -> Receipt:
    daemon, project, task_id = caller.daemon, sender.project, messages.task_of(assignment)
    found = await board.read(daemon, project, task_id) if task_id else None
    to = await _who_answers_for(project, found.task, sender) if found else HUMAN
    reply = reply.model_copy(update={"to": to})
    receipt = await send_methods.deliver(caller, sender, reply, request_id)
    if not found or receipt.duplicate or visibility.hides(daemon, sender):
        return receipt
    is_question = any(each.id == reply.id for each in daemon.service(Questions).of(sender))
    is_holder = found.lease is not None and found.lease.holder == sender.name
    if not (is_question and is_holder):  # `catch_up` records those
        text = f"To {to}: {excerpt(reply.body)}"
        entry = HistoryEntry(at=time.time(), kind="answer", agent=sender.name, text=text)
        await board_changes.add_to_history(daemon, sender, found.task.id, [entry])
    return receipt


async def _who_answers_for(project: Project, task: StoredTask, worker: Agent) -> str:
    """Return the task's creator if that is an agent that reads its mail, or else the person."""
    if task.creator in ("", worker.name):
        return HUMAN
    if task.tells_creator:
        return task.creator
    if host := Address.parse(task.creator).host:
        return f"{HUMAN}@{host}"
    entry = await roster.entry_of(Agent(project, task.creator))
    return task.creator if entry and entry.alive and not task.person_on else HUMAN


def _may_be_shared(daemon: Daemon, holder: Agent, question: Question) -> bool:
    """Whether a question stayed within the project, and neither side is a private session."""
    if "/" in question.to or visibility.hides(daemon, holder):
        return False
    if "@" in question.to:
        members = daemon.service(RemoteAgents).living(holder.project)
        return any(each.agent.name == question.to for each in members)
    return not visibility.hides(daemon, Agent(holder.project, question.to))


def _answer_to(question: Question, mail: list[Message]) -> Message | None:
    """A reply to the question, or else any later message from the agent that was asked."""
    later = [
        each
        for each in mail
        if each.sender == question.to and each.sent_at >= int(question.at) and each.type != "ack"
    ]
    replies = (each for each in later if each.reply_to == question.id)
    return next(replies, later[-1] if later else None)
