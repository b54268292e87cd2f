import os

from rhizoctl.cli import invocation
from rhizoctl.client import Client
from rhizoctl.common.errors import usage


def main() -> None:
    """Show a live dashboard: agents, locks, queues, workflows, peers and messages.

    From it you can read and send mail, free a lock, retry a dead letter and cancel a run. Press ?
    for the keys.

    Example:
      rhizoctl top --project shop
    """
    if invocation.wants_json() or not (os.isatty(0) and os.isatty(1)):
        hint = "In a script, use `rhizoctl watch --json` or `rhizoctl who --json`."
        raise usage("`top` needs a terminal, and has no JSON.", hint)
    with invocation.new_client() as client:  # a bad setting is reported before the screen is taken
        client.call("events.recent", count=1)

    from rhizoctl.top.app import Top

    def connect(autostart: bool) -> Client:
        return invocation.new_client(autostart=autostart, on_notice=None)

    app = Top(connect)
    app.run()
    raise SystemExit(app.return_code or 0)
