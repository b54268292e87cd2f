from rhizoctl.cli import output
from rhizoctl.cli.arguments import Name
from rhizoctl.cli.invocation import call


def main(name: Name = None) -> None:
    """Count waiting mail. The exit code is 1 if there is none.

    Example:
      rhizoctl check-inbox && rhizoctl drain
    """
    inbox = call("mail.count", agent=name)
    output.verdict(inbox, inbox["count"])
    raise SystemExit(0 if inbox["count"] else 1)
