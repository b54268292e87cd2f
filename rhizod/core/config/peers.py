"""The settings of pairing."""

from typing import Annotated, Literal

from rhizod.base.rpc.registry import Model
from rhizod.core.config.declarations import DAEMON, SECONDS, setting

Mode = Literal["off", "lan", "tailscale"]


class PeerKeys(Model):
    gateway_mode: Annotated[Mode, DAEMON] = setting(
        "off", "The network to pair on: `off`, `lan` or `tailscale`.", alias="gateway.mode"
    )
    gateway_listen: Annotated[str | None, DAEMON] = setting(
        None, "HOST:PORT. Unset means this host's address on that network.", alias="gateway.listen"
    )
    gateway_advertise: Annotated[str | None, DAEMON] = setting(
        None, "The HOST:PORT that peers dial, if not `gateway.listen`.", alias="gateway.advertise"
    )
    gateway_calls_per_minute: Annotated[int, DAEMON] = setting(
        3000, "Messages and other calls from one peer.", ge=1, alias="gateway.calls_per_minute"
    )
    gateway_silence_limit: Annotated[int, DAEMON, SECONDS] = setting(
        45, "Seconds of silence that end a link.", ge=1, le=3600, alias="gateway.silence_limit"
    )
