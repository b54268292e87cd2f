"""Network addresses: how they are written, which ones each mode allows, and this host's own."""

import os
import re
import shutil
import socket
from dataclasses import dataclass
from ipaddress import ip_address, ip_network

import psutil
import trio

from rhizoctl.common import platforms
from rhizod.base import children
from rhizod.base.rpc.errors import Invalid, Refused
from rhizod.core.config.peers import Mode

DEFAULT_PORT = 7947
EVERY_INTERFACE = "0.0.0.0"
TAILSCALE_TIMEOUT = 10

_LOOPBACK = ("127.0.0.0/8", "::1/128")
_NETWORKS = {
    "off": (),
    "lan": (*_LOOPBACK, "10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "fc00::/7"),
    "tailscale": (*_LOOPBACK, "100.64.0.0/10", "fd7a:115c:a1e0::/48"),
}
_NOT_THE_LAN = ("lo", "docker", "br-", "bridge", "veth", "virbr", "vmnet", "podman", "cni")
_ENDPOINT = re.compile(
    r"(?:\[(?P<v6>[0-9a-f]{0,4}:[0-9a-f:.]{1,44})\]|(?P<name>(?:[a-z0-9-]{1,63}\.){0,8}[a-z0-9-]{1,63}))"
    r"(?::(?P<port>[0-9]{1,5}))?"
)


@dataclass(frozen=True)
class Endpoint:
    host: str
    port: int = DEFAULT_PORT

    @classmethod
    def parse(cls, text: str) -> "Endpoint":
        found = _ENDPOINT.fullmatch(text.strip().lower())
        if not found or (port := int(found["port"] or DEFAULT_PORT)) > 65535:
            hint = f"Write it as 192.168.1.20:{DEFAULT_PORT} or [fd00::20]:{DEFAULT_PORT}."
            raise Invalid("bad_endpoint", f"{text[:80]!r} is not HOST:PORT.", hint)
        return cls(found["v6"] or found["name"], port)

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def allows(mode: Mode, address: str) -> bool:
    """Whether an IP address is in one of the networks of a gateway mode."""
    return any(ip_address(address) in ip_network(network) for network in _NETWORKS[mode])


def is_loopback(endpoint: Endpoint) -> bool:
    return endpoint.host in ("localhost", "::1") or endpoint.host.startswith("127.")


async def resolve(endpoint: Endpoint, mode: Mode) -> Endpoint:
    """Look up an endpoint's IP address. Raises unless the mode allows one of its addresses."""
    try:
        found = await trio.socket.getaddrinfo(endpoint.host, None, type=socket.SOCK_STREAM)
    except OSError:
        hint = "Check its spelling, or use an IP address."
        raise Refused("bad_endpoint", f"Cannot look up '{endpoint.host}'.", hint) from None
    for *_, place in sorted(found, key=lambda each: each[0]):  # IPv4 first
        if allows(mode, str(place[0])):
            return Endpoint(str(place[0]), endpoint.port)
    raise Refused(
        "outside_network",
        f"{endpoint.host} is not an address that gateway mode '{mode}' allows.",
        f"It allows {', '.join(_NETWORKS[mode])}. Both hosts need a mode that joins them.",
    )


async def to_listen_on(mode: Mode, configured: str | None) -> Endpoint:
    """Return the endpoint to bind: the configured one, or else this host's own address."""
    if not configured:
        return Endpoint(await own_address(mode))
    endpoint = Endpoint.parse(configured)
    return endpoint if endpoint.host == EVERY_INTERFACE else await resolve(endpoint, mode)


async def to_advertise(mode: Mode, configured: str | None, bound: Endpoint) -> Endpoint:
    """Return the endpoint that peers are told to dial."""
    if not configured:
        is_everywhere = bound.host == EVERY_INTERFACE
        return Endpoint(await own_address(mode), bound.port) if is_everywhere else bound
    endpoint = Endpoint.parse(configured)
    await resolve(endpoint, mode)
    return Endpoint(endpoint.host, endpoint.port or bound.port)


async def own_address(mode: Mode) -> str:
    return await _tailscale_address() if mode == "tailscale" else _lan_address()


def _lan_address() -> str:
    working = {name for name, state in psutil.net_if_stats().items() if state.isup}
    for name, addresses in psutil.net_if_addrs().items():
        if name in working and not name.startswith(_NOT_THE_LAN):
            for each in addresses:
                if each.family == socket.AF_INET and allows("lan", each.address):
                    return each.address
    hint = "Connect to one, or give --gateway-listen HOST:PORT."
    raise Refused("no_network", "This host has no address on a private network.", hint)


async def _tailscale_address() -> str:
    folders = [*os.get_exec_path(), *platforms.current.tailscale_folders]
    program = shutil.which("tailscale", path=os.pathsep.join(folders))
    if not program:
        hint = "Install Tailscale, or give this host's Tailscale address with --gateway-listen."
        raise Refused("no_tailscale", "The `tailscale` command is not on the daemon's PATH.", hint)
    try:
        env = children.own_environment("TS_*") | platforms.current.tailscale_variables
        ran = await children.run([program, "ip", "-4"], env=env, timeout=TAILSCALE_TIMEOUT)
        if ran.ok and allows("tailscale", address := ran.stdout.decode().strip()):
            return address
        said = (ran.stderr or ran.stdout).decode(errors="replace").strip()[:200]
    except (OSError, ValueError):
        said = ""
    problem = f"`tailscale ip -4` gave no Tailscale address{f': {said}' if said else ''}."
    raise Refused("no_tailscale", problem, "Run `tailscale up`, and try again.")
