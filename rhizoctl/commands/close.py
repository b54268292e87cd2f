from rhizoctl.cli import output
from rhizoctl.cli.arguments import Name
from rhizoctl.cli.invocation import call


def main(name: Name = None) -> None:
    """Sign an agent off. Its unread mail is kept until it returns.

    Example:
      rhizoctl close worker-1
    """
    output.result(call("agent.close", agent=name), "OK")
