"""Hosts in network namespaces of their own."""

import ctypes
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.support.host import Host


class Machine(Host):
    """Every program runs in the namespace. The test reaches the daemon by its Unix socket."""

    def __init__(self, address, **env):
        super().__init__(**env)
        self.address = address
        self.env["PATH"] += f":/usr/sbin:/sbin:{self.folder}"
        self.holder = super().spawn("unshare", "--net", "sh", "-c", "echo made && exec cat")
        assert self.holder.stdout.readline() == b"made\n", self.holder.stderr.read()
        self._cleanup.callback(self, "daemon", "stop")  # while the namespace is still held
        self.ip("link set lo up")

    def spawn(self, *args, **options):
        if self.holder.poll() is not None:
            return super().spawn("unshare", "--net", *args, **options)
        return super().spawn("nsenter", f"--net=/proc/{self.holder.pid}/ns/net", *args, **options)

    def ip(self, words):
        self.spawn("ip", *words.split()).finish()

    def connect(self, address, timeout):
        """A connection from this machine. A socket stays in the namespace where it was made."""

        def inside():
            with Path(f"/proc/{self.holder.pid}/ns/net").open() as namespace:
                assert ctypes.CDLL(None).setns(namespace.fileno(), 0) == 0
            return socket.create_connection(address, timeout)

        with ThreadPoolExecutor() as threads:
            return threads.submit(inside).result()
