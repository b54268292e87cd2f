"""A person's own words to an agent. From anyone else, the same call sends a peer's message."""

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
    return message.as_from_user(project) if person.is_person(caller) else message


async def speaker(caller: Caller, project: Project) -> Agent:
    """`human`, unless the caller is an agent."""
    return Agent(project, HUMAN) if person.is_outside_sessions(caller) else await caller.agent()


async def say_to(caller: Caller, agent: Agent, subject: str, body: str, request_id: str) -> str:
    """Answer an agent with mail that wakes it. Returns what became of that, in a sentence."""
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


def words_of(response: Response) -> str:
    """An answer as a message. It is empty if there was none."""
    verdict = {True: "Yes.", False: "No.", None: None}[response.allow]
    return " ".join(filter(None, (verdict, response.text)))


def describe(receipt: Receipt) -> str:
    return f"Your answer is queued for {receipt.recipient} as {receipt.id}."
