from rhizoctl.cli import output
from rhizoctl.cli.invocation import call


def main() -> None:
    """Check that the daemon and Redis answer.

    Example:
      rhizoctl ping --redis-url redis://10.0.0.5:6379 --json
    """
    output.result(call("store.ping"), "PONG")
