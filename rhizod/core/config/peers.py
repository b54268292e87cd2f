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
        None,
        "The HOST:PORT on which to listen for paired hosts. The default is this host's "
        "address on the network of `gateway.mode`.",
        alias="gateway.listen",
    )
    gateway_advertise: Annotated[str | None, DAEMON] = setting(
        None,
        "The HOST:PORT that paired hosts connect to, if not `gateway.listen`.",
        alias="gateway.advertise",
    )
    gateway_calls_per_minute: Annotated[int, DAEMON] = setting(
        3000,
        "The most messages and other calls that one paired host may send in a minute.",
        ge=1,
        alias="gateway.calls_per_minute",
    )
    gateway_silence_limit: Annotated[int, DAEMON, SECONDS] = setting(
        45,
        "Seconds of silence after which the connection to a paired host is closed.",
        ge=1,
        le=3600,
        alias="gateway.silence_limit",
    )
