"""What waits for a session, and which of it is worth a turn."""

from contextlib import ExitStack
from dataclasses import dataclass

import trio

from rhizod.agents.roster import Agent
from rhizod.harnesses import framing
from rhizod.mail import mailbox
from rhizod.mail.letter import Letter
from rhizod.mail.mailbox import Shelved
from rhizod.store.scripts import Script

_WAITING = Script("harnesses/waiting")

QUIET = {"status", "notice", "ack", "reminder", "announcement", "starting", "pr-opened", "merged"}
"""Types of mail that wake nobody, and ride along with the next turn."""


def wakes(letter: Letter) -> bool:
    return letter.urgency == "immediate" or letter.type not in QUIET


@dataclass
class Item:
    """A waiting message without its body. One that failed verification has only its place."""

    id: str
    position: str
    sender: str = ""
    subject: str = ""
    size: int = 0
    wakes: bool = False
    urgent: bool = False
    has_interrupted: bool = False
    has_notified: bool = False

    @classmethod
    def of(cls, shelved: Shelved) -> "Item":
        if not (letter := shelved.letter):
            return cls(shelved.id, shelved.position)
        return cls(
            shelved.id,
            shelved.position,
            letter.sender,
            letter.subject,
            size=framing.size(framing.frame(shelved.shown())),
            wakes=wakes(letter),
            urgent=letter.urgency == "immediate",
        )


class Inbox:
    """Hooks look on every tool call, so each letter is fetched and verified only once."""

    def __init__(self) -> None:
        self._known: dict[tuple[str, str], Item] = {}
        self._listening = ExitStack()
        self._rung = trio.Event()
        self._was_empty = False

    def close(self) -> None:
        self._listening.close()
        self._was_empty = False

    async def glance(self, agent: Agent) -> list[Item]:
        """Like `look`, but an empty inbox is taken to stay so until the doorbell rings."""
        return [] if self._was_empty and not self._rung.is_set() else await self.look(agent)

    async def look(self, agent: Agent) -> list[Item]:
        self.close()
        project = agent.project
        listening = project.server.doorbell.listening(project.space, [mailbox.topic_of(agent)])
        rung = self._rung = self._listening.enter_context(listening)
        slips = [tuple(slip) for slip in await project.run(_WAITING, agent=agent.name)]
        if rung is self._rung:
            self._was_empty = not slips
        known = {slip: self._known[slip] for slip in slips if slip in self._known}
        for position, message_id in slips:
            if (position, message_id) not in known:
                before = f"{max(int(position[:14]) - 1, 0):014d}"
                for each in await mailbox.peek(agent, ["inbox"], 200, after=before):
                    known.setdefault((each.position, each.id), Item.of(each))
                known.setdefault((position, message_id), Item(message_id, position))
        if slips:
            self._known = known
        return [known[slip] for slip in slips]
