"""A home and two guests, each in a network namespace with a store of its own."""

import os
import signal
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from rhizoctl.client import RhizoError
from tests.faults import history
from tests.faults.client import CLIENTS, LEASE
from tests.faults.guest_client import HOSTS
from tests.faults.world import Clock, World, fault
from tests.peers.machines import Machine
from tests.peers.support import open_gateway, pair_up
from tests.support.host import WAIT_TIMEOUT, send, until
from tests.support.servers import CHECKOUT


class Guests(World):
    def __init__(self, folder, disk, random, code=CHECKOUT):
        ExitStack.__init__(self)
        self.folder, self.random = folder, random
        self.history, self.sessions = history.History([], has_guests=True), []
        self._clocks = [Clock(folder, name) for name in HOSTS]
        self.hosts = []
        for number, (name, clock) in enumerate(zip(HOSTS, self._clocks, strict=True)):
            clock.move([0, 7200, -3600][number])
            env = {"RHIZO_HOME": str(disk / name), "PYTHONPATH": f"{code}:{CHECKOUT}"}
            machine = Machine(f"10.78.{number}.2", RHIZO_MAX_ATTEMPTS="1000", **env, **clock.env)
            self.hosts.append(self.enter_context(machine))
        self._join_up()
        for number in range(CLIENTS):
            self.hosts[number % len(HOSTS)].agent(f"c{number}").close()
        self._waiters = [self._start_waiters(n, host) for n, host in enumerate(self.hosts)]
        self.clients = [self._start_client(number) for number in range(CLIENTS)]

    def _join_up(self):
        home, *guests = self.hosts
        home.ip(f"address add {home.address}/32 dev lo")
        for number, guest in enumerate(guests, start=1):
            home.ip(f"link add eth{number} type veth peer name eth0 netns {guest.holder.pid}")
            home.ip(f"address add 10.78.{number}.1/24 dev eth{number}")
            guest.ip(f"address add {guest.address}/24 dev eth0")
            home.ip(f"link set eth{number} up"), guest.ip("link set eth0 up")
            guest.ip(f"route add default via 10.78.{number}.1")
        for name, host in zip(HOSTS, self.hosts, strict=True):
            limits = {"silence_limit": 2, "calls_per_minute": 10**6}
            open_gateway(host, name, listen=f"{host.address}:7947", **limits)
        for name, guest in zip(HOSTS[1:], guests, strict=True):
            pair_up(home, guest)
            home.call("peers.allow", host=name, coordination=True)
            guest.call("peers.home", host=HOSTS[0])

    def _start_client(self, number):
        return super()._start_client(number, "guest_client")

    def _waker(self, name, other):
        """Only the host that took a lock may release it."""
        send(waker := self.hosts[int(name[-1])].client("waker"), name)
        return waker

    def finish(self):
        def has_link(guest):
            with suppress(RhizoError):
                return guest.call("lock.list") is not None

        until(lambda: all(map(has_link, self.hosts)), "the links")
        return super().finish()

    def _await_drained(self, client):
        def outboxes():
            return [peer["outbox"] for host in self.hosts for peer in host.call("peers.list")]

        until(lambda: not any(outboxes()), "the outboxes to empty")
        super()._await_drained(self.hosts[0].client())

    def _cable_ends(self):
        """Both ends of one guest's cable, each as its host, its device and the far address."""
        number = self.random.choice([1, 2])
        guest = self.hosts[number]
        ends = [
            (self.hosts[0], f"eth{number}", guest.address),
            (guest, "eth0", f"10.78.{number}.1"),
        ]
        return self.random.sample(ends, 2)

    @contextmanager
    def _swallowing(self, host, device, far):
        host.ip(f"neighbour replace {far} lladdr 02:00:00:00:00:01 dev {device}")
        yield
        host.ip(f"neighbour delete {far} dev {device}")

    def _server(self, host):
        return int(Path(host.home.data, "store", "server.lock").read_text())

    kill_client, kill_daemon, stop_daemon = World.kill_client, World.kill_daemon, World.stop_daemon

    @fault
    def partition(self):
        near, far = self._cable_ends()
        with self._swallowing(*near), self._swallowing(*far):
            self._a_while(), self._a_while()

    def cut_off_guests(self):
        """For sabotage: until the home has had time to grant their leases again."""
        home = self.hosts[0]
        ends = [(home, f"eth{n}", self.hosts[n].address) for n in (1, 2)]

        def held_by_guests():
            locks = (each for each in home.call("lock.list") if "long" in each["name"])
            return {each["fencing_token"] for each in locks if "@" in each["holder"]}

        # A new one, since a guest that is about to let go would not outlast its lease.
        earlier = held_by_guests()
        until(lambda: held_by_guests() - earlier, "a guest to take a lock", 10 * WAIT_TIMEOUT)
        with self._swallowing(*ends[0]), self._swallowing(*ends[1]):
            time.sleep(2 * LEASE)

    @fault
    def partition_one_way(self):
        with self._swallowing(*self._cable_ends()[0]):
            self._a_while(), self._a_while()

    @fault
    def delay(self):
        """Packets queue behind a slow line, for up to two seconds."""
        host, device, _ = self._cable_ends()[0]
        host.shell(f"tc qdisc add dev {device} root tbf rate 64kbit burst 2k latency 2s")
        self._a_while()
        host.shell(f"tc qdisc delete dev {device} root")

    @fault
    def kill_server(self):
        with suppress(ProcessLookupError, ValueError):
            os.kill(self._server(self.random.choice(self.hosts)), signal.SIGKILL)

    @fault
    def sleep_and_wake(self):
        number = self.random.randrange(len(HOSTS))
        host, clients = self.hosts[number], self.clients[number :: len(HOSTS)]
        host.call("agent.list", with_peers=False)  # so that its server runs
        with self._stopped(self._daemon(host), self._server(host), *(c.pid for c in clients)):
            self._a_while(), self._a_while()

    @fault
    def step_a_guests_clock(self):
        self.random.choice(self._clocks[1:]).move(self.random.choice([-600, -30, 30, 600]))
