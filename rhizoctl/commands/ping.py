from rhizoctl import output
from rhizoctl.invocation import call


def main() -> None:
    """Check that the daemon and Redis answer.

    Example:
      rhizoctl ping --redis-url redis://10.0.0.5:6379 --json
    """
    output.result(call("store.ping"), "PONG")
