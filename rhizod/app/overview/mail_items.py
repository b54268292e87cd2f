"""Attention items for the person's unread mail."""

from functools import partial

from rhizod.base.names import HUMAN
from rhizod.bus.mail import human_inbox, mailbox, person_messages, reader, send_methods
from rhizod.bus.mail.message import SYSTEM, Message, derive_id
from rhizod.core.agents import person, roster
from rhizod.core.agents.attention import Item, Kind, Response, lists_items
from rhizod.core.agents.caller import Caller
from rhizod.core.agents.roster import Agent
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.store.project import Project

MAIL_SHOWN = 50
LONGEST_BODY = 2000


@lists_items
async def waiting_mail(daemon: Daemon, project: Project) -> list[Item]:
    inbox = Agent(project, HUMAN)
    waiting = await mailbox.peek(inbox, ["inbox"], MAIL_SHOWN)
    if not waiting or human_inbox.is_program(await roster.entry_of(inbox)):
        return []
    messages = [each.message for each in waiting if each.message and not each.message.quiet]
    return [_item(inbox, message) for message in messages]


def _item(inbox: Agent, message: Message) -> Item:
    text = message.body[:LONGEST_BODY]
    if not text.startswith(message.subject):
        text = f"{message.subject}: {text}"
    if len(message.body) > LONGEST_BODY:
        text += f"\n[Cut. `rhizoctl read {message.id} --agent human` shows it all.]"
    kind: Kind = "review" if message.type == "review-request" else "mail"
    respond = partial(_respond, inbox, message)
    return Item(
        inbox.project, kind, message.id, message.sender, text, message.sent_at, respond, respond
    )


async def _respond(inbox: Agent, message: Message, caller: Caller, response: Response) -> str:
    """Send the person's response as a reply, if it has any content, and settle the message."""
    person.require_outside_sessions(caller, "answer the person's mail")
    outcome = f"{message.id} is put away."
    if (body := person_messages.answer_body(response)) and message.sender != SYSTEM:
        reply = Message.write(
            inbox.project,
            id=derive_id("msg", inbox.key, response.request_id),
            sender=HUMAN,
            to=message.sender,
            type="reply",
            reply_to=message.id,
            subject=send_methods.reply_subject(message.subject),
            body=body,
        )
        reply = person_messages.signed_by(caller, inbox.project, reply)
        outcome = person_messages.describe(
            await send_methods.deliver(caller, inbox, reply, reply.id)
        )
    await reader.settle_unread(caller.daemon, inbox, message.id)
    return outcome
