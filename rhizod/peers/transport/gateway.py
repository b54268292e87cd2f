"""The gateway: this host's key and its listening port, kept as the settings ask."""

import importlib
import logging
import math
import os
from contextlib import suppress

import trio

from rhizod.base.rpc.errors import Refused, RhizoError
from rhizod.core.config.peers import PeerKeys
from rhizod.core.config.settings import Settings
from rhizod.core.daemon.projects import Projects
from rhizod.core.daemon.runtime import Daemon
from rhizod.peers.transport import endpoints, handshake
from rhizod.peers.transport.endpoints import Endpoint
from rhizod.peers.transport.handshake import HandshakeResponder, LocalHost
from rhizod.peers.transport.hosts import Hosts
from rhizod.peers.transport.links import Links

log = logging.getLogger(__name__)

HOST_KEY = "host-key"
MAX_STRANGERS = 64
"""The most connections that may be unauthenticated at once.

One more displaces the oldest, so that silent callers cannot keep a peer out.
"""
RECHECK = 60
"""Seconds between looks at the settings and at this host's address, while the gateway is on."""
KEYRING_RECHECK = 600
"""The longest pause between tries of a locked keyring. Each try may show a prompt."""


class Gateway:
    """Listens for peers, and hands their authenticated connections to `Links`."""

    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self._links = daemon.service(Links)
        self._changing = trio.Lock()
        self._listener: trio.SocketListener | None = None
        self._asked_for: Endpoint | None = None
        self._strangers: list[trio.CancelScope] = []
        self.settings: Settings | None = None
        self.listening: Endpoint | None = None
        self.problem: RhizoError | None = None
        self.applied = trio.Event()

    @property
    def is_wanted(self) -> bool:
        return bool(self.settings and self.settings.gateway_mode != "off")

    async def follow_settings(self) -> None:
        """Catch up with a config file that was edited by hand."""
        settings = self._daemon.settings()
        keys = set(PeerKeys.model_fields)
        before = self.settings and self.settings.model_dump(include=keys)
        if settings.model_dump(include=keys) != before:
            await self.apply()

    async def apply(self, trial: Settings | None = None) -> None:
        """Bring the gateway in line with `trial`, or else with the daemon's settings.

        A failure is left in `problem`, not raised. A host that cannot listen can still dial.
        """
        async with self._changing:
            settings = trial or self._daemon.settings()
            if self.settings and self.settings.gateway_mode != settings.gateway_mode:
                await self._stop_listening()
                self._links.close()
            self.settings, before = settings, self.problem and self.problem.code
            try:
                if self.is_wanted:
                    await self._run(settings)
                self.problem = None
            except RhizoError as error:
                if error.code != before:
                    log.warning("the gateway is held up: %s", error.code)
                self.problem = error
            self.applied.set()
            self.applied = trio.Event()

    async def ready(self, *, to_listen: bool) -> LocalHost:
        """Apply the settings, and raise unless this host can dial and, with `to_listen`, listen."""
        await self.apply()
        if self.problem and (to_listen or not self._links.local_host):
            raise self.problem
        if not self._links.local_host:
            hint = "Turn it on with `rhizoctl setup --gateway-mode lan`, or `tailscale`."
            raise Refused("gateway_off", "Pairing is off on this host.", hint)
        return self._links.local_host

    async def _run(self, settings: Settings) -> None:
        local_host = self._links.local_host or await self._new_local_host(settings)
        local_host.settings, mode = settings, settings.gateway_mode
        try:
            wanted = await endpoints.to_listen_on(mode, settings.gateway_listen)
            bound = self.listening if wanted in (self._asked_for, self.listening) else None
            bound = bound or await self._listen(local_host, wanted)
            local_host.advertised = await endpoints.to_advertise(
                mode, settings.gateway_advertise, bound
            )
        except RhizoError:
            await self._stop_listening()
            local_host.advertised = None
            raise
        finally:
            if not self._links.local_host:
                self._links.open(local_host)

    async def _new_local_host(self, settings: Settings) -> LocalHost:
        """Load the host key, or create it if this host has never had one."""
        await trio.to_thread.run_sync(importlib.import_module, "rhizod.peers.transport._wire")
        from rhizod.peers.transport import _identity

        vault = self._daemon.vault
        if (pem := await vault.get(HOST_KEY)) is None:
            if self._daemon.service(Hosts).paired():
                raise Refused(
                    "bad_host_key",
                    "The host key is gone, and paired hosts know this one only by it.",
                    f"Restore {HOST_KEY}* in {self._daemon.home.config}/secrets, or revoke those "
                    "hosts and pair again.",
                )
            await vault.put(HOST_KEY, pem := _identity.generate())
        try:
            identity = _identity.Identity(pem)
        except (ValueError, TypeError, Refused):
            raise Refused(
                "bad_host_key",
                f"The host key is damaged. Its place is the {vault.place_of(HOST_KEY)}.",
                f"Restore it, or remove {HOST_KEY}* from {self._daemon.home.config}/secrets "
                "and pair again.",
            ) from None
        for peer in self._daemon.service(Hosts).rows.values():
            identity.recognise(peer.certificate)
        await self._daemon.service(Projects).resume()  # or early mail would find no recipient
        return LocalHost(identity, settings)

    async def _listen(self, local_host: LocalHost, wanted: Endpoint) -> Endpoint:
        await self._stop_listening()
        try:
            (self._listener,) = await trio.open_tcp_listeners(wanted.port, host=wanted.host)
        except OSError as error:
            raise Refused(
                "cannot_listen",
                f"Cannot listen on {wanted}: {os.strerror(error.errno or 0)}.",
                "Give a free port on an address of this host: --gateway-listen HOST:PORT.",
            ) from None
        self._asked_for = wanted
        self.listening = Endpoint(wanted.host, self._listener.socket.getsockname()[1])
        self._daemon.spawn(self._accept, local_host, self._listener)
        log.info("the gateway listens on %s", self.listening)
        return self.listening

    async def _stop_listening(self) -> None:
        listener, self._listener, self.listening, self._asked_for = self._listener, None, None, None
        for stranger in self._strangers:
            stranger.cancel()
        if listener:
            await listener.aclose()

    async def _accept(self, local_host: LocalHost, listener: trio.SocketListener) -> None:
        with suppress(trio.ClosedResourceError):
            while True:
                try:
                    self._daemon.spawn(self._receive, local_host, await listener.accept())
                except OSError:  # out of descriptors
                    await trio.sleep(1)

    async def _receive(self, local_host: LocalHost, socket: trio.SocketStream) -> None:
        """Run the handshake on an incoming connection, and serve it if it becomes a link."""
        from rhizod.peers.transport import _wire

        settings, opening = local_host.settings, trio.move_on_after(handshake.HANDSHAKE_TIMEOUT)
        with socket.socket, suppress(RhizoError, OSError), opening:
            if not endpoints.allows(settings.gateway_mode, socket.socket.getpeername()[0]):
                return
            self._strangers.append(opening)
            try:
                if len(self._strangers) > MAX_STRANGERS:
                    self._strangers.pop(0).cancel()
                limit = settings.gateway_silence_limit
                async with _wire.answer(socket, local_host.identity.server, limit) as wire:
                    await (responder := HandshakeResponder(self._daemon, local_host, wire)).run()
                    if responder.joined:
                        self._links.keep_linked(responder.joined)
                    if responder.mismatched:
                        self._links.note_mismatch(*responder.mismatched)
                    if responder.linked:
                        self._forget(opening)
                        await self._links.run_link(wire, *responder.linked, dialled=False)
                    else:
                        await wire.hang_up()
            finally:
                self._forget(opening)

    def _forget(self, stranger: trio.CancelScope) -> None:
        """Stop counting a connection as unauthenticated, and lift its handshake deadline."""
        stranger.deadline = math.inf
        if stranger in self._strangers:
            self._strangers.remove(stranger)


async def maintain_gateway(daemon: Daemon) -> None:
    """Reapply the settings at intervals, for as long as the daemon runs.

    This notices a keyring that is unlocked, a network that comes up or an address that changes.
    """
    gateway, retry = daemon.service(Gateway), 1.0
    while True:
        with suppress(RhizoError):  # callers are told what is wrong with the settings
            await gateway.apply()
        daemon.service(Links).started.set()
        longest = RECHECK if daemon.service(Links).local_host else KEYRING_RECHECK
        retry = min(2 * retry, longest) if gateway.problem else 1
        while not gateway.is_wanted:
            await gateway.applied.wait()
        await trio.sleep(retry if gateway.problem else RECHECK)
