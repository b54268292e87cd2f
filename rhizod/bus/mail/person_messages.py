"""Messages from the person to an agent.

If an agent makes the same call, the message is sent as ordinary mail from that agent.
"""

from rhizod.base.names import HUMAN
from rhizod.bus.mail import send_methods
from rhizod.bus.mail.mailbox import Receipt
from rhizod.bus.mail.message import Message, derive_id
from rhizod.core.agents import person
from rhizod.core.agents.attention import Response
from rhizod.core.agents.caller import Caller
from rhizod.core.agents.roster import Agent
from rhizod.core.store.project import Project


def signed_by(caller: Caller, project: Project, message: Message) -> Message:
    """Return the message, marked as from the user if the caller is the person."""
    return message.as_from_user(project) if person.is_person(caller) else message


async def speaker(caller: Caller, project: Project) -> Agent:
    """Return the sender to use: `human`, unless the caller is inside a harness session."""
    return Agent(project, HUMAN) if person.is_outside_sessions(caller) else await caller.agent()


async def send_answer(
    caller: Caller, agent: Agent, subject: str, body: str, request_id: str
) -> str:
    """Send an agent a reply that wakes it. Return a sentence that reports the outcome."""
    sender = await speaker(caller, agent.project)
    message = Message.write(
        sender.project,
        id=derive_id("msg", sender.key, request_id),
        sender=sender.name,
        to=agent.address_from(sender.project),
        type="reply",
        subject=subject[: send_methods.MAX_SUBJECT],
        body=body,
    )
    message = signed_by(caller, sender.project, message)
    return describe(await send_methods.deliver(caller, sender, message, request_id))


def answer_body(response: Response) -> str:
    """Return the person's response as a message body, which is empty if there was no answer."""
    verdict = {True: "Yes.", False: "No.", None: None}[response.allow]
    return " ".join(filter(None, (verdict, response.text)))


def describe(receipt: Receipt) -> str:
    return f"Your answer is queued for {receipt.recipient} as {receipt.id}."
