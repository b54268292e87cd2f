"""Mail as a tool's result: framed as other agents' words, and delivered only once written out."""

from functools import partial

from rhizoctl.common.text import escape_for_prompt, frame_message, needs_escaping
from rhizod.app.mcp.calls import Call
from rhizod.app.mcp.results import FROM_OTHERS, as_json
from rhizod.bus.mail.attachments import attachment_sources
from rhizod.bus.mail.message import Envelope
from rhizod.bus.mail.reader import Reader
from rhizod.bus.mail.requests import ScatterResult
from rhizod.bus.message_methods import Excerpt
from rhizod.harness.sessions.delivery import mail_frames

NO_MAIL = "No new mail."


async def inbox(call: Call, found: list[Envelope] | Envelope | None) -> list[str]:
    """Show as much mail as fits without a harness cutting it, then any attachments."""
    messages = found if isinstance(found, list) else [found] if found else []
    room, fitting = mail_frames.MAIL_BYTES, 0
    for message in messages:
        if (room := room - mail_frames.size(mail_frames.frame(message))) < 0 and fitting:
            break
        fitting += 1
    await call.service(Reader).give_back([message.id for message in messages[fitting:]])
    texts = await _deliver(call, messages[:fitting]) or [NO_MAIL]
    if messages[fitting:]:
        texts.append("More mail waits: call `inbox` again.")
    agent = await call.identify()
    for source in attachment_sources:
        room = mail_frames.BATCH_BYTES - sum(map(mail_frames.size, texts))
        if (attachment := await source(call.daemon, agent, room)) and mail_frames.size(
            attachment.text
        ) <= room:
            texts.append(escape_for_prompt(attachment.text))
            call.once_written += [attachment.delivered] if attachment.delivered else []
    return texts


async def excerpt(call: Call, part: Excerpt) -> list[str]:
    """Show part of a message. Text that a frame would alter is given as JSON, which is exact."""
    if needs_escaping(part.body) or needs_escaping(part.subject):
        shown = as_json(part.model_dump(include={"id", "sender", "subject", "body"}))
    else:
        shown = frame_message(part.model_dump() | {"redelivered": False}, call.wording)
    size = f"That is {len(part.body)} of its {part.total} characters. `offset` skips some."
    is_peers = not part.witness and part.sender != (await call.identify()).name
    return [f"{shown}\n{size}", *([FROM_OTHERS] if is_peers else [])]


async def answer(call: Call, reply: Envelope) -> list[str]:
    return await _deliver(call, [reply])


async def answers(call: Call, gathered: ScatterResult) -> list[str]:
    summary = as_json(gathered.model_dump(exclude={"replies"}))
    if call.wants_prose:
        summary = f"Asked {', '.join(gathered.reached)}. Replies: {len(gathered.replies)}."
    return [summary, *await _deliver(call, gathered.replies)]


async def _deliver(call: Call, messages: list[Envelope]) -> list[str]:
    """Frame messages for the model, and confirm them once the result is written out."""
    if not messages:
        return []
    agent, ids = await call.identify(), [message.id for message in messages]
    settle = not call.hooked  # with hooks, mail is settled when the turn ends
    call.once_written.append(partial(call.service(Reader).confirm, agent, ids, settle=settle))
    return [mail_frames.frame_all(agent.name, messages, 0, call.wording)]
