from rhizoctl.cli import output
from rhizoctl.cli.arguments import Name
from rhizoctl.cli.invocation import call


def main(name: Name = None) -> None:
    """Leave the roster. Unread mail is kept for your return.

    Example:
      rhizoctl close worker-1
    """
    output.result(call("agent.close", agent=name), "OK")
