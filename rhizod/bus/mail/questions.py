"""The questions that each harness session has asked by mail, and may be waiting on.

Dispatch reads them, so that a session that waits for an answer is not taken to have given up, and
puts them in the history of the session's task.
"""

import time
from collections.abc import Sequence

from rhizod.base.rpc.registry import Model
from rhizod.bus.mail.message import Message, wakes
from rhizod.core.agents.roster import Agent
from rhizod.core.daemon.runtime import Daemon

QUESTIONS_KEPT = 10
LONGEST_EXCERPT = 1000


class Question(Model):
    id: str = ""
    to: str
    at: float
    text: str = ""


class StoredQuestions(Model):
    questions: list[Question]


class Questions:
    """The service that keeps each sender's latest questions, in local.db."""

    def __init__(self, daemon: Daemon) -> None:
        self._table = daemon.database.table("questions", StoredQuestions)

    def of(self, sender: Agent) -> list[Question]:
        """Oldest first."""
        return stored.questions if (stored := self._table.get(sender.key)) else []

    def note_sent(self, sender: Agent, message: Message, recipient: str) -> None:
        """Record a sent message as a question, if it wakes its reader and is not a reply."""
        if wakes(message) and message.type != "reply":
            text = excerpt(message.body)
            question = Question(id=message.id, to=recipient, at=time.time(), text=text)
            self._save(sender, [*self.of(sender), question][-QUESTIONS_KEPT:])

    def end(self, sender: Agent, ended: Sequence[Question]) -> None:
        if ended:
            self._save(sender, [each for each in self.of(sender) if each not in ended])

    def forget(self, sender: Agent) -> None:
        self._table.pop(sender.key, None)

    def follow_rename(self, old: Agent, new: Agent) -> None:
        if stored := self._table.pop(old.key, None):
            self._table[new.key] = stored

    def _save(self, sender: Agent, questions: list[Question]) -> None:
        self._table[sender.key] = StoredQuestions(questions=questions)


def excerpt(body: str) -> str:
    return body if len(body) <= LONGEST_EXCERPT else f"{body[:LONGEST_EXCERPT]} [cut]"
