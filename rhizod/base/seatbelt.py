"""The sandbox of macOS: a profile for `sandbox-exec`."""

from collections.abc import Sequence
from pathlib import Path

# The last rule that matches decides. Services that act for their caller are a way out.
_RULES = """\
(version 1)
(allow default)
(deny file-write* network* signal appleevent-send lsopen job-creation user-preference-write)
(allow signal (target same-sandbox))
(allow file-write-data (literal "/dev/null") (literal "/dev/zero") (subpath "/dev/fd"))
(allow network-bind network-inbound (local ip "localhost:*"))
(allow network-outbound (remote ip "localhost:*"))
"""
_NETWORK = """\
(allow network* (local ip "*:*") (remote ip "*:*"))
(allow network-outbound (literal "/private/var/run/mDNSResponder"))
"""


def command(
    writable: Sequence[Path], read_only: Sequence[Path], hidden: Sequence[Path], network: bool
) -> list[str]:
    """Return the words to put before a command. Paths are parameters, so none needs quoting."""
    rules, parameters = _RULES + (_NETWORK if network else ""), []
    for index, path in enumerate(sorted({*writable, *read_only})):  # an inner folder comes later
        name = f"PATH_{index}"
        action = "deny file-write*" if path in read_only else "allow file-write* network*"
        rules += f'({action} (subpath (param "{name}")))\n'
        parameters += ["-D", f"{name}={path.resolve()}"]
    for index, path in enumerate(hidden):
        rules += f'(deny file-read* file-write* (subpath (param "HIDDEN_{index}")))\n'
        parameters += ["-D", f"HIDDEN_{index}={path}"]
    return ["/usr/bin/sandbox-exec", "-p", rules, *parameters, "--"]


def shortfalls(network: bool) -> list[str]:
    found = ["On macOS, commands can read the environments of your other processes."]
    if not network:
        found.append("On macOS, commands can connect to any port of localhost.")
    return found
