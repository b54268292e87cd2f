"""Two daemons on one server, 16 clients, two sessions, and what can go wrong with them."""

import mmap
import os
import signal
import struct
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
import redis

from rhizoctl.client import RhizoError
from tests.faults import checker, history
from tests.faults.client import CLIENTS, LEASE, SESSIONS
from tests.faults.proxy import Proxy
from tests.support.host import Host, has_ended, send, until
from tests.support.servers import CHECKOUT, RedisServer

LAST_CHANCE = 5 * LEASE
"""Seconds, from when the counts reach zero, for work that is in flight to reach a client."""


def outstanding(folder):
    """Name the accepted messages and jobs that no client has finished with yet.

    The daemon's counts cannot tell this. They leave out a job whose claim has lapsed and is not
    reaped yet, and whatever moves from one count to another while they are being read.
    """
    return list(checker.nothing_is_lost(history.History(history.read(folder))))


def fault(method):
    method.is_fault = True
    return method


class Clock:
    """A wall clock that can be moved, for the processes that have `env`."""

    def __init__(self, folder, name):
        library, offset = folder / "clock.so", folder / f"{name}.offset"
        if not library.exists():
            source = Path(__file__).with_name("clock.c")
            subprocess.run(["cc", "-shared", "-fPIC", "-O1", "-o", library, source], check=True)
        offset.write_bytes(bytes(8))
        with offset.open("r+b") as file:
            self._offset = mmap.mmap(file.fileno(), 8)
        self.env = {"LD_PRELOAD": str(library), "CLOCK_OFFSET": str(offset)}

    def move(self, seconds):
        self._offset[:] = struct.pack("l", struct.unpack("l", self._offset)[0] + seconds)


class World(ExitStack):
    """`disk` is a small file system of its own. `code` is the folder that holds `rhizod`."""

    def __init__(self, folder, disk, random, code=CHECKOUT):
        super().__init__()
        self.folder, self.disk, self.random = folder, disk, random
        self.history = history.History([])
        self._clock = Clock(folder, "all")
        clock = self._clock.env
        (disk / "redis").mkdir()
        self.server = RedisServer("--dir", disk / "redis", env=clock)
        self.enter_context(self.server)
        self.proxies = [Proxy(self.server.port) for _ in range(2)]
        settings = {"SECRET": "shared", "HEARTBEAT_TTL": str(LEASE), "MAX_ATTEMPTS": "1000"}
        self.hosts = [
            self.enter_context(
                Host(
                    RHIZO_HOME=str(disk / f"host{number}"),
                    RHIZO_HOSTNAME=f"host{number}",
                    RHIZO_REDIS_URL=proxy.url,
                    PYTHONPATH=f"{code}:{CHECKOUT}",
                    **{f"RHIZO_{key}": value for key, value in settings.items()},
                    **clock,
                )
            )
            for number, proxy in enumerate(self.proxies)
        ]
        self._waiters = [self._start_waiters(n, host) for n, host in enumerate(self.hosts)]
        self.clients = [self._start_client(number) for number in range(CLIENTS)]
        self.sessions = [self._start_client(number, "session") for number in range(SESSIONS)]

    @classmethod
    def faults(cls):
        return [name for name, each in vars(cls).items() if getattr(each, "is_fault", False)]

    def _start_client(self, number, kind="client"):
        words = ["-m", f"tests.faults.{kind}", self.folder, number, self.random.random()]
        return self.hosts[number % len(self.hosts)].spawn(
            sys.executable, *words, stdout=None, stderr=None
        )

    def _start_waiters(self, number, host):
        """Commands that block from before the first fault until after the last."""
        name = f"waiter{number}"
        keeper = host.client("keeper")
        token = keeper.call("lock.acquire", name=name, ttl=30 * 86400)["fencing_token"]
        waiters = [
            host.listen(name),
            host.start("claim", name, "--agent-name", f"{name}-claim"),
            host.start("lock", name, "--wait", "--agent-name", f"{name}-lock"),
        ]
        for kind in ("claim", "lock"):
            host.await_row(f"{name}-{kind}", status="ACTIVE")
        return name, token, waiters

    def operations(self):
        return sum(path.read_bytes().count(b'"ended"') for path in self.folder.glob("*.jsonl"))

    def finish(self):
        """Let the clients take what is left, and check that every waiter is still waiting."""
        (self.folder / "drain").touch()
        for client in self.clients:
            until((self.folder / f"draining.{client.pid}").exists, f"client {client.pid}")
        for (name, token, waiters), other in zip(self._waiters, self.hosts[::-1], strict=True):
            waker = self._waker(name, other)
            waker.call("queue.add", queue=name, body="wake")
            waker.call("lock.release", name=name, token=token)
            assert all(waiter.finish().out for waiter in waiters)
        self._await_drained(waker)
        with suppress(AssertionError):  # the checker names whatever is still outstanding
            until(lambda: not outstanding(self.folder) or time.sleep(0.5), timeout=LAST_CHANCE)
        for client in self.clients + self.sessions:
            assert client.poll() is None, f"{client.args} crashed"
            self._kill(client)
        self.history.calls = history.read(self.folder)
        return self.history

    def _waker(self, name, other):
        send(waker := other.client("waker"), name)
        return waker

    def _await_drained(self, client):
        def backlog():
            rows, queue = client.call("agent.list"), client.call("queue.show", queue="q", count=1)
            counts = {row["agent"]: row["unread"] for row in rows if row["agent"][0] in "cs"}
            counts |= {"queued": queue["depth"], "claimed": queue["claimed"]}
            return {name: count for name, count in counts.items() if count}

        while left := backlog():
            until(lambda left=left: time.sleep(0.2) or backlog() != left, f"{left} to shrink")

    def _kill(self, client):
        self.history.killed_at[client.pid] = time.monotonic()
        client.kill()
        client.wait()

    def _daemon(self, host):
        def running():
            with suppress(RhizoError), host.client() as client:
                return client.call("daemon.status")["pid"]

        return until(lambda: os.access(host.home.socket, os.F_OK) and running(), "a daemon")

    def _some_daemon(self):
        return self._daemon(self.random.choice(self.hosts))

    def _a_while(self):
        """Usually brief, and now and then past a lease, a heartbeat and the store's patience."""
        time.sleep(self.random.choice([0.05, 0.1, 0.2, 0.3, 0.5, 0.5, 1, 2 * LEASE]))

    @contextmanager
    def _stopped(self, *pids):
        for pid in pids:
            os.kill(pid, signal.SIGSTOP)
        try:
            yield
        finally:
            for pid in pids:
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGCONT)

    def _command(self, *words):
        def done():
            with suppress(redis.ConnectionError), redis.Redis(port=self.server.port) as server:
                return server.execute_command(*words)

        until(done, words)

    @fault
    def kill_client(self):
        number = self.random.randrange(CLIENTS)
        self._kill(self.clients[number])
        self.clients[number] = self._start_client(number)

    @fault
    def stop_client(self):
        with self._stopped(self.random.choice(self.clients + self.sessions).pid):
            self._a_while()

    @fault
    def kill_daemon(self):
        os.kill(pid := self._some_daemon(), signal.SIGKILL)
        until(lambda: has_ended(pid))  # its clients start the next one

    @fault
    def stop_daemon(self):
        with self._stopped(self._some_daemon()):
            self._a_while()

    @fault
    def kill_server(self):
        self.server.kill()
        self._a_while()
        self.server.start()

    @fault
    def stop_server(self):
        with self._stopped(self.server.process.pid):
            self._a_while()

    @fault
    def cut_connections(self):
        self.random.choice(self.proxies).cut()

    @fault
    def drop_replies(self):
        proxy = self.random.choice(self.proxies)
        proxy.drops_replies = True
        self._a_while()
        proxy.drops_replies = False

    @fault
    def flush_scripts(self):
        self._command("SCRIPT", "FLUSH")

    @fault
    def fill_memory(self):
        self._command("CONFIG", "SET", "maxmemory", 1)
        self._a_while()
        self._command("CONFIG", "SET", "maxmemory", 0)

    @fault
    def fill_disk(self):
        filler = self.disk / "filler"
        with suppress(OSError), filler.open("wb", buffering=0) as file:
            os.posix_fallocate(file.fileno(), 0, max(psutil.disk_usage(self.disk).free - 2**20, 1))
            file.seek(0, os.SEEK_END)
            while True:
                file.write(bytes(4096))
        self._a_while()
        filler.unlink()
        self.server.kill()  # a server that cannot sync a write exits, and its owner restarts it
        self.server.start()

    @fault
    def sleep_and_wake(self):
        began = time.monotonic()
        processes = [*map(self._daemon, self.hosts), *(c.pid for c in self.clients + self.sessions)]
        with self._stopped(self.server.process.pid, *processes):
            self._clock.move(self.random.choice([30, 600, 3600]))
        self.history.jumps.append((began, time.monotonic()))
