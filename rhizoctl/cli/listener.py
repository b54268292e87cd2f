"""Delivering mail from the daemon to stdout, for every command that receives."""

import os
from collections.abc import Callable
from typing import Any

from rhizoctl.cli import output
from rhizoctl.cli.invocation import call, say
from rhizoctl.common.errors import RhizoError

Message = dict[str, Any]


def deliver(
    messages: list[Message], show: Callable[[], None], agent: str | None, *, settle: bool = True
) -> None:
    """Write messages out by calling `show`, then confirm them. If the write fails, release them."""
    ids = [message["id"] for message in messages]
    try:
        with output.delivering():
            show()
    except RhizoError:
        if ids:
            call("mail.release", ids=ids, agent=agent)
        raise
    if ids:
        call("mail.confirm", ids=ids, agent=agent, settle=settle)
    for message in messages:
        if message["is_stale"]:
            say(f"Message {message['id']} is {message['age_human']} old, and may be out of date.")


def attach_reminders(message: Message, agent: str | None) -> None:
    if due := call("remind.take", agent=agent):
        message["reminders"] = due


def listen(
    agent: str | None,
    timeout: float | None,
    *,
    quiet: bool = False,
    force: bool = False,
    continuous: bool = False,
    manual_ack: bool = False,
    notify: bool = False,
) -> None:
    """Wait for a message and print it. With `continuous`, repeat until a wait times out."""
    output.require_stdout()
    quiet = quiet or os.environ.get("RHIZO_QUIET", "").lower() in ("1", "true", "yes")
    while message := call(
        "mail.receive", agent=agent, timeout=timeout, force=force, stay=continuous
    ):
        if not continuous:
            attach_reminders(message, agent)
        deliver([message], lambda: output.json(message), agent, settle=not manual_ack)
        if notify:
            show_banner(message)
        if not continuous:
            if not quiet:
                note_remaining_mail(agent)
                say(_next_step(message, call("agent.identify", agent=agent), manual_ack))
            return
        force = False
    if not quiet:
        say("The wait timed out, with no new mail.")


def note_remaining_mail(agent: str | None) -> None:
    """Say on stderr how much mail is still in the inbox, if any is."""
    inbox = call("mail.count", agent=agent)
    if inbox["count"]:
        say("More mail waits for '{agent}' ({count}): `rhizoctl drain {agent}`.".format_map(inbox))


def listen_next(agent: str | None, timeout: float | None, *, quiet: bool) -> None:
    """Carry out another command's `--listen`.

    That command has already done its work, so an existing listener is not an error.
    """
    try:
        listen(agent, timeout, quiet=quiet)
    except RhizoError as error:
        if error.code != "listener_active":
            raise
        say(f"{error.message} It will get the next message.")


def show_banner(message: Message) -> None:
    from rhizoctl.common import desktop

    urgent = "[URGENT] " if message["urgency"] == "immediate" else ""
    if not desktop.notify(
        f"Rhizo: {urgent}@{message['from']}", f"{message['subject']}: {message['body']}"
    ):
        say("No desktop notification could be shown. On Linux that takes notify-send.")


def _next_step(message: Message, listener: dict[str, str], manual_ack: bool) -> str:
    """Return the notice that tells an agent what it can do after `listen` has exited."""
    import shlex

    name, message_id = listener["agent"], shlex.quote(message["id"])
    reply = f"reply --from {name} --reply-to {message_id} --body TEXT"
    steps = {
        "Answer, and wait for more": f"{reply} --listen",
        "Finish without an answer": manual_ack and f"ack {message_id} --agent-name {name}",
        "Just wait for more": f"listen {name}",
        "Leave": f"close {name}",
    }
    lines = [
        f"[RHIZO LIFECYCLE NOTICE] Listener for '{name}' delivered message '{message['id']}' "
        f"from '{message['from']}' and EXITED.",
        *(f"- {purpose}: rhizoctl {command}" for purpose, command in steps.items() if command),
    ]
    if harness := listener["harness"]:
        lines.append(f"- Detected harness: {harness}. After `rhizoctl setup`, mail comes unasked.")
    return "\n".join([*lines, "(--quiet or RHIZO_QUIET=1 leaves this notice out.)"])
