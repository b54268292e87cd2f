"""Formats mail for a model, in pieces small enough that no harness cuts them to a preview."""

from rhizoctl.common.text import frame_message, wrap_frames
from rhizod.bus.mail.message import Envelope

BATCH_BYTES = 8800
"""The most bytes in a batch. Claude Code and Codex pass on a hook's text up to about 10,000."""
MAIL_BYTES = 6500
WRAPPING_BYTES = 500
MARK_BYTES = 50
"""Room for the "redelivered" mark, which a message may gain after its size was measured."""
LONGEST_SUBJECT = 200

_ANSWER_WITH = "Rhizo's `reply` tool, or `rhizoctl reply --reply-to ID --body TEXT`"


def size(text: str) -> int:
    """Return the bytes that `text` takes in a batch, with its newline."""
    return len(text.encode()) + 1


def frame(message: Envelope) -> str:
    """Format one message. A long body is cut, with a line on how to read the rest."""
    fields = message.model_dump() | {"subject": message.subject[:LONGEST_SUBJECT]}
    shown = min(len(message.body), MAIL_BYTES)
    while True:
        text = frame_message(fields | {"body": message.body[:shown]})
        if shown < len(message.body):
            text += (
                f"\n- Cut after {shown} of {len(message.body)} characters. Read on with Rhizo's "
                f"`inbox` tool and this id, or `rhizoctl read {message.id} --offset {shown}`."
            )
        if size(text) <= MAIL_BYTES or not shown:
            return text
        shown = shown * MAIL_BYTES * 19 // (size(text) * 20)


def frame_all(name: str, messages: list[Envelope], left: int) -> str:
    """Format messages for the agent `name`, and say that `left` more are waiting."""
    more = [f"- {left} more will follow."] if left else []
    return "\n".join([wrap_frames(name, list(map(frame, messages)), _ANSWER_WITH), *more])
