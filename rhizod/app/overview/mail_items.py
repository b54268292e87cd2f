"""Mail that waits for the person, as items."""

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
    letters = [each.letter for each in waiting if each.letter and not each.letter.quiet]
    return [_item(inbox, letter) for letter in letters]


def _item(inbox: Agent, letter: Message) -> Item:
    text = letter.body[:LONGEST_BODY]
    if not text.startswith(letter.subject):
        text = f"{letter.subject}: {text}"
    if len(letter.body) > LONGEST_BODY:
        text += f"\n[Cut. `rhizoctl read {letter.id} --agent human` shows it all.]"
    kind: Kind = "review" if letter.type == "review-request" else "mail"
    respond = partial(_respond, inbox, letter)
    return Item(
        inbox.project, kind, letter.id, letter.sender, text, letter.sent_at, respond, respond
    )


async def _respond(inbox: Agent, letter: Message, caller: Caller, response: Response) -> str:
    person.require_outside_sessions(caller, "answer the person's mail")
    outcome = f"{letter.id} is put away."
    if (body := person_messages.words_of(response)) and letter.sender != SYSTEM:
        reply = Message.write(
            inbox.project,
            id=derive_id("msg", inbox.key, response.request_id),
            sender=HUMAN,
            to=letter.sender,
            type="reply",
            reply_to=letter.id,
            subject=send_methods.regarding(letter.subject),
            body=body,
        )
        reply = person_messages.signed_by(caller, inbox.project, reply)
        outcome = person_messages.describe(
            await send_methods.deliver(caller, inbox, reply, reply.id)
        )
    await reader.settle_unread(caller.daemon, inbox, letter.id)
    return outcome
