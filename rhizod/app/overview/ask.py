"""`ask`: a question to an agent, which answers by a reply or simply by ending its turn."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Literal

import trio
from pydantic import Field

from rhizod.base.rpc.errors import Refused
from rhizod.base.rpc.registry import Model, Params, method
from rhizod.bus.mail import mailbox, person_messages, recipients, send_methods, trace
from rhizod.bus.mail.message import Envelope, Message, derive_id
from rhizod.bus.mail.reader import Reader, seconds_to_wait
from rhizod.bus.mail.receive_methods import Timeout
from rhizod.bus.mail.requests import awaiting_replies
from rhizod.core.agents.caller import Caller
from rhizod.core.agents.roster import Agent
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.store.project import Again
from rhizod.harness.sessions.events import Event
from rhizod.harness.sessions.live import Sessions
from rhizod.harness.sessions.session import Session, observes

DEFAULT_TIMEOUT = 600
SUBJECT_LENGTH = 60


class Ask(Params):
    to: str
    text: str = Field(pattern=r"\S")
    timeout: Timeout = None


class Answered(Model):
    id: str = Field(description="The question's.")
    agent: str
    text: str
    source: Literal["reply", "turn"] = Field(description="`turn` is the last text of its turn.")
    reply: Envelope | None = Field(description="Confirm it as mail.")


class Endings:
    """The last words of sessions' latest turns, kept while somebody waits for them."""

    def __init__(self, daemon: Daemon) -> None:
        self.wanted: dict[str, list[list[str]]] = {}

    @contextmanager
    def of(self, session: Session) -> Iterator[list[str]]:
        words: list[str] = []
        self.wanted.setdefault(session.key, []).append(words)
        try:
            yield words
        finally:
            if not (others := [each for each in self.wanted[session.key] if each is not words]):
                del self.wanted[session.key]
            else:
                self.wanted[session.key] = others


@observes
def note_ending(session: Session, event: Event) -> None:
    if event.kind == "turn_end" and not event.subagent:
        for words in session.daemon.service(Endings).wanted.get(session.key, []):
            words.append(session.state.last_words)
            session.recheck()


@method("overview.ask", waits=True)
async def ask(caller: Caller, params: Ask) -> Answered:
    """Wake an agent with a question. Waits, ten minutes by default, for its reply or its turn.

    From a person, the agent is told that it is from the user. It is never gated.
    """
    project, reader = await caller.project(), caller.service(Reader)
    is_named = caller.cascade.flags.get("agent_name")
    asker = await (caller.agent() if is_named else person_messages.speaker(caller, project))
    question_id = derive_id("ask", asker.key, params.chosen_request_id)
    letter = Message.write(
        project,
        id=question_id,
        sender=asker.name,
        to=params.to,
        type="question",
        reply_to=f"reply:{question_id}",
        subject=" ".join(params.text[: 10 * SUBJECT_LENGTH].split())[:SUBJECT_LENGTH] or "Question",
        body=params.text,
    )
    letter = letter if is_named else person_messages.signed_by(caller, project, letter)
    timeout = seconds_to_wait(caller, params.timeout, DEFAULT_TIMEOUT)
    async with awaiting_replies(caller, asker, letter) as box:
        receipt = await send_methods.deliver(caller, asker, letter, params.request_id)
        address, words = recipients.parse(project, receipt.recipient), None

        async def await_turn() -> None:
            nonlocal words
            asked = recipients.taken_literally(project, address)
            with watching:
                words = await _last_words(caller.daemon, asked, letter.id)
            project.ring(f"ask/{letter.id}")

        async def attempt() -> Answered | Again:
            has_ended = words is not None  # a reply that it sent is here by now
            answered = partial(Answered, id=letter.id, agent=receipt.recipient)
            for reply in await reader.take(box, 1):
                return answered(text=reply.body, source="reply", reply=reply)
            if has_ended:
                return answered(text=words or "", source="turn", reply=None)
            return Again()

        watching = trio.CancelScope()
        if not address.host:  # last words stay on their host
            caller.daemon.spawn(await_turn)
        try:
            topics = [mailbox.topic_of(asker), f"ask/{letter.id}"]
            if answered := await project.wait(topics, attempt, timeout):
                return answered
        finally:
            watching.cancel()
    raise Refused(
        "timed_out",
        f"{receipt.recipient} has not answered in time.",
        f"The question stays sent. A late reply comes to `rhizoctl inbox {asker.name}`, and "
        "`rhizoctl now` shows what it says in its own window.",
        id=letter.id,
    )


async def _last_words(daemon: Daemon, agent: Agent, question_id: str) -> str | None:
    """Wait for the end of the turn that had the question. A plain agent has no turns."""

    async def has_had_it() -> bool:
        _, copy = await trace.copy_of(daemon, session.agent, question_id)
        return copy is not None and copy.state == "settled"

    async def find_session() -> Session | Again:
        return daemon.service(Sessions).of(agent) or Again()

    async def attempt() -> str | Again:
        seen = len(endings)
        is_over = endings or not session.state.busy  # which it may be, after a restart
        if is_over and await has_had_it():
            if len(endings) != seen:
                return Again(0)
            if endings or not session.state.busy:
                return endings[-1] if endings else session.state.last_words
        del endings[:seen]
        return Again()

    found = await agent.project.wait(["events"], find_session)
    assert found
    session = found
    with daemon.service(Endings).of(session) as endings:
        return await agent.project.wait([session.topic], attempt)
