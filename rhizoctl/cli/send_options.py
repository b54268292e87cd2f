"""What `send`, `reply` and `broadcast` share: their flags, and showing a receipt."""

from collections.abc import Callable
from typing import Any, NamedTuple

from rhizoctl.cli import arguments, invocation, listener, output
from rhizoctl.cli.declarations import Parameter, parameters_of


class SendOptions(NamedTuple):
    """The flags common to the commands that send mail."""

    sender: arguments.Sender = None
    kind: arguments.Type = None
    reply_to: arguments.ReplyTo = None
    message_id: arguments.Id = None
    timestamp: arguments.Timestamp = None
    immediate: arguments.Immediate = False
    urgency: arguments.Urgency = None
    raw: arguments.Raw = False
    listen: arguments.Listen = False
    listen_timeout: arguments.ListenTimeout = None
    quiet: arguments.Quiet = False
    skip_gate: arguments.SkipGate = False

    def send(self, method: str, **params: Any) -> None:
        """Call a `mail.*` method with these flags, show the receipt, and listen if asked to."""
        params.update(
            agent=self.sender,
            type=self.kind,
            reply_to=self.reply_to,
            id=self.message_id,
            timestamp=self.timestamp,
            urgency=arguments.urgency(self.immediate, self.urgency),
        )
        if method != "mail.broadcast":
            params["skip_gate"] = self.skip_gate
        receipt = invocation.call(method, params)
        if self.listen:  # stdout is to hold the next message and nothing else
            invocation.say(describe(receipt))
            timeout = invocation.timeout(self.listen_timeout)
            listener.listen_next(self.sender, timeout, quiet=self.quiet)
        else:
            output.result(
                receipt, receipt.get("delivered", "OK") if self.raw else describe(receipt)
            )


def with_send_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add `SendOptions`'s fields as flags, and pass them to `command` as its first argument."""

    def main(**values: Any) -> None:
        command(SendOptions(**{name: values.pop(name) for name in SendOptions._fields}), **values)

    flags = [
        Parameter(n, SendOptions.__annotations__[n], SendOptions._field_defaults[n])
        for n in SendOptions._fields
    ]
    main.__dict__["parameters"] = [*parameters_of(command)[1:], *flags]
    main.__doc__ = command.__doc__
    return main


def describe(receipt: dict[str, Any]) -> str:
    if receipt["status"] == "BROADCAST":
        return "BROADCAST {id} delivered to {delivered} agents (scope: {scope})".format_map(receipt)
    if receipt["recipient"].rpartition("/")[2].partition("@")[0] == "human":
        return "ENQUEUED {id} -> {recipient} (in the user's inbox)".format_map(receipt)
    listening = "LISTENING" if receipt["listener_attached"] else "NO_LISTENER"
    line = "ENQUEUED {id} -> {recipient} (status: {recipient_status}, listener: {listener}, "
    line += "inbox_depth: {inbox_depth})"
    if receipt["recipient_state"] not in ("IDLE", "OFFLINE"):
        line += " [{recipient_state}]"
    return line.format(**receipt, listener=listening)
