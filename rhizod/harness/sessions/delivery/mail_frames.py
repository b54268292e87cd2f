"""Formats mail for a model, in pieces small enough that no harness cuts them to a preview."""

from rhizoctl.common.text import frame_message, wrap_frames
from rhizod.bus.mail.message import SYSTEM, Envelope
from rhizod.core.agents.wording import Wording

BATCH_BYTES = 8800
"""The most bytes in a batch. Claude Code and Codex pass on a hook's text up to about 10,000."""
MAIL_BYTES = 6500
WRAPPING_BYTES = 500
MARK_BYTES = 50
"""Room for the "redelivered" mark, which a message may gain after its size was measured."""
LONGEST_SUBJECT = 200

_ANSWER_WITH = (
    "Rhizo's `reply` tool (reply_to, body), or `rhizoctl reply --reply-to ID --body TEXT`"
)
_LONGEST_WORDING = Wording()


def size(text: str) -> int:
    """Return the bytes that `text` takes in a batch, with its newline."""
    return len(text.encode()) + 1


def frame(message: Envelope, say: Wording = _LONGEST_WORDING) -> str:
    """Format one message. A long body is cut, with a line on how to read the rest."""
    fields = message.model_dump() | {"subject": message.subject[:LONGEST_SUBJECT]}
    shown = min(len(message.body), MAIL_BYTES)
    while True:
        text = frame_message(fields | {"body": message.body[:shown]}, say)
        if shown < len(message.body):
            text += say(
                f"\n- Cut after {shown} of {len(message.body)} characters. Read on with Rhizo's "
                f"`inbox` tool, with this id and the offset {shown}, "
                f"or `rhizoctl read {message.id} --offset {shown}`."
            )
        if size(text) <= MAIL_BYTES or not shown:
            return text
        shown = shown * MAIL_BYTES * 19 // (size(text) * 20)


def frame_all(name: str, messages: list[Envelope], left: int, say: Wording) -> str:
    """Format messages for the agent `name`, and say that `left` more are waiting."""
    more = [f"- {left} more will follow."] if left else []
    frames = [frame(message, say) for message in messages]
    takes_answer = any(each.sender != SYSTEM or each.is_assignment for each in messages)
    return "\n".join([wrap_frames(name, frames, say(_ANSWER_WITH) if takes_answer else ""), *more])
