from rhizoctl.cli import output
from rhizoctl.cli.invocation import call


def main() -> None:
    """Print the bus secret, which hosts that share a Redis must have in common.

    Example:
      rhizoctl get-secret | ssh gpu-box 'umask 077; cat > ~/.config/rhizo/secret'
    """
    secret = call("config.secret")
    output.result({"secret": secret}, secret)
