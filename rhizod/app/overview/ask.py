"""`ask`: a question to an agent, which answers by a reply or simply by ending its turn."""

import time
from typing import Literal

from pydantic import Field

from rhizod.app.overview import turn_answers
from rhizod.app.overview.turn_answers import OpenQuestion, OpenQuestions
from rhizod.base.rpc.errors import Refused
from rhizod.base.rpc.registry import Model, Params, method
from rhizod.bus.mail import mailbox, person_messages, recipients, send_methods
from rhizod.bus.mail.message import Envelope, Message, derive_id
from rhizod.bus.mail.reader import Reader, seconds_to_wait
from rhizod.bus.mail.receive_methods import Timeout
from rhizod.bus.mail.requests import awaiting_replies
from rhizod.core.agents.caller import Caller
from rhizod.core.agents.roster import Agent
from rhizod.core.store.project import Again

DEFAULT_TIMEOUT = 600
SUBJECT_LENGTH = 60


class AskParams(Params):
    to: str
    text: str = Field(pattern=r"\S")
    timeout: Timeout = None


class Answered(Model):
    id: str = Field(description="The question's.")
    agent: str
    text: str
    source: Literal["reply", "turn"] = Field(description="`turn` is the last text of its turn.")
    reply: Envelope = Field(description="The answer, from either source. Confirm it as mail.")


@method("overview.ask", waits=True)
async def ask(caller: Caller, params: AskParams) -> Answered:
    """Wake an agent with a question. Waits, ten minutes by default, for its reply or its turn.

    From a person, the agent is told that it is from the user. It is never gated. An answer that
    comes after this call has ended is mailed to the asker.
    """
    project, reader = await caller.project(), caller.service(Reader)
    is_named = caller.cascade.flags.get("agent_name")
    asker = await (caller.agent() if is_named else person_messages.speaker(caller, project))
    question_id = derive_id("ask", asker.key, params.chosen_request_id)
    question = Message.write(
        project,
        id=question_id,
        sender=asker.name,
        to=params.to,
        type="question",
        reply_to=f"reply:{question_id}",
        subject=" ".join(params.text[: 10 * SUBJECT_LENGTH].split())[:SUBJECT_LENGTH] or "Question",
        body=params.text,
    )
    question = question if is_named else person_messages.signed_by(caller, project, question)
    timeout = seconds_to_wait(caller, params.timeout, DEFAULT_TIMEOUT)
    async with awaiting_replies(caller, asker, question) as box:
        recipient = await _send(caller, asker, question, params.request_id)

        async def take_answer() -> Envelope | Again:
            return next(iter(await reader.take(box, 1)), Again())

        answer = await project.wait([mailbox.topic_of(asker)], take_answer, timeout)
    if not answer:
        raise Refused(
            "timed_out",
            f"{recipient} has not answered in time.",
            f"The question stays sent. A late answer comes to `rhizoctl inbox {asker.name}`.",
            id=question_id,
        )
    caller.daemon.service(OpenQuestions).close(question_id)
    is_from_turn = answer.id == turn_answers.answer_id(question_id)
    return Answered(
        id=question_id,
        agent=recipient,
        text="" if is_from_turn and answer.body == turn_answers.NO_TEXT else answer.body,
        source="turn" if is_from_turn else "reply",
        reply=answer,
    )


async def _send(caller: Caller, asker: Agent, question: Message, request_id: str) -> str:
    """Send a question, record it as open, and return its recipient's address."""
    questions = caller.daemon.service(OpenQuestions)
    record = OpenQuestion(
        project=asker.project.name,
        asker=asker.name,
        subject=question.subject,
        asked_at=time.time(),
        expires_at=question.expires_at,
    )
    # Recorded first, since a send may take effect although the asker hangs up during it.
    questions.table.setdefault(question.id, record)
    try:
        receipt = await send_methods.deliver(caller, asker, question, request_id)
    except Refused:
        questions.close(question.id)
        raise
    if recipients.parse(asker.project, receipt.recipient).host:  # a turn's text stays on its host
        questions.close(question.id)
    else:
        questions.update(question.id, is_sent=True)
    return receipt.recipient
