"""Why there is no link."""

from rhizod.base.rpc.errors import Unavailable

SILENT, ENDED = "it fell silent", "the connection ended"


class Lost(Unavailable):
    def __init__(self, reason: str, *, revoked: bool = False, host: str = "that host") -> None:
        hint = "Check that its daemon runs and can be reached. `rhizoctl peers list` tells more."
        super().__init__("host_unreachable", f"There is no link to {host}: {reason}.", hint)
        self.reason = reason
        self.revoked = revoked
