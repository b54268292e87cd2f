from rhizoctl.cli import invocation, output
from rhizoctl.cli.arguments import Wait


def main(channel: str, seconds: Wait = None) -> None:
    """Wait for the next message on a channel, and print it.

    It hears what `pub` sends. To see what a session does, use `follow` or `subscribe`.

    Example:
      rhizoctl sub builds 600
    """
    heard = invocation.call("channel.receive", channel=channel, timeout=invocation.timeout(seconds))
    if heard and invocation.wants_json():
        output.json(heard)
    elif heard:
        output.raw(heard["message"])
