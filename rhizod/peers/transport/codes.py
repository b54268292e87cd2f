"""The text of an invitation: where to dial, which key must answer, and the secret to show it."""

import base64
import re
import zlib
from dataclasses import dataclass

from rhizod.base.rpc.errors import Invalid
from rhizod.peers.transport.endpoints import Endpoint

PREFIX = "rhz1_"
ID_BYTES, SECRET_BYTES, HOST_BYTES, CHECKSUM_BYTES = 8, 24, 32, 4


@dataclass(frozen=True, repr=False)
class Code:
    """The contents of an invitation code. All fields but `endpoint` are in hex."""

    id: str
    secret: str
    host_id: str
    endpoint: Endpoint

    def __str__(self) -> str:
        data = bytes.fromhex(self.id + self.secret + self.host_id) + str(self.endpoint).encode()
        data += zlib.crc32(data).to_bytes(CHECKSUM_BYTES)  # catches typos, not tampering
        return PREFIX + base64.urlsafe_b64encode(data).decode().rstrip("=")

    @classmethod
    def parse(cls, pasted: str) -> "Code":
        """Read a code as people pass it on: quoted, wrapped over lines, or with its command."""
        found = re.search(f"{PREFIX}([A-Za-z0-9_-]*)", "".join(pasted.split()))
        if not found:
            hint = f"It begins with {PREFIX}, and `rhizoctl invite` prints it on the other host."
            raise Invalid("bad_invitation", "That is not an invitation.", hint)
        try:
            data = base64.urlsafe_b64decode(found[1] + "==")[:-CHECKSUM_BYTES]
            keys, place = ID_BYTES + SECRET_BYTES, ID_BYTES + SECRET_BYTES + HOST_BYTES
            parts = (data[:ID_BYTES], data[ID_BYTES:keys], data[keys:place])
            invitation, secret, host_id = map(bytes.hex, parts)
            code = cls(invitation, secret, host_id, Endpoint.parse(data[place:].decode()))
            if str(code) == found[0]:
                return code
        except (ValueError, Invalid):
            pass
        hint = "Copy the whole code again, with nothing after it."
        raise Invalid("bad_invitation", "The invitation is cut short or altered.", hint)
