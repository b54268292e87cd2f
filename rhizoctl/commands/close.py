from rhizoctl import output
from rhizoctl.arguments import Name
from rhizoctl.invocation import call


def main(name: Name = None) -> None:
    """Leave the roster. Unread mail is kept for your return.

    Example:
      rhizoctl close worker-1
    """
    output.result(call("agent.close", agent=name), "OK")
