"""The error for a link that has ended, or could not be made."""

from rhizod.base.rpc.errors import Unavailable

SILENT, ENDED = "it fell silent", "the connection ended"


class LinkLost(Unavailable):
    """There is no link to a host. `revoked` means that the host has ended the pairing."""

    def __init__(self, reason: str, *, revoked: bool = False, host: str = "that host") -> None:
        hint = "Check that its daemon runs and can be reached. `rhizoctl peers list` tells more."
        super().__init__("host_unreachable", f"There is no link to {host}: {reason}.", hint)
        self.reason = reason
        self.revoked = revoked
