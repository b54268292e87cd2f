"""The last question that each harness session asked by mail.

Dispatch reads it, so that a session that waits for an answer is not taken to have given up.
"""

import time

from rhizod.base.rpc.registry import Model
from rhizod.bus.mail.message import Message, wakes
from rhizod.core.agents.roster import Agent
from rhizod.core.daemon.runtime import Daemon


class Question(Model):
    to: str
    at: float


class Questions:
    """The service that keeps each sender's last question, in local.db."""

    def __init__(self, daemon: Daemon) -> None:
        self._table = daemon.database.table("questions", Question)

    def last_of(self, sender: Agent) -> Question | None:
        return self._table.get(sender.key)

    def note_sent(self, sender: Agent, message: Message, recipient: str) -> None:
        """Record a sent message as a question, if it wakes its reader and is not a reply."""
        if wakes(message) and message.type != "reply":
            self._table[sender.key] = Question(to=recipient, at=time.time())

    def forget(self, sender: Agent) -> None:
        self._table.pop(sender.key, None)

    def follow_rename(self, old: Agent, new: Agent) -> None:
        if question := self._table.pop(old.key, None):
            self._table[new.key] = question
