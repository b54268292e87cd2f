"""Real Redis servers for tests."""

import fcntl
import functools
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

CHECKOUT = Path(__file__).parents[2]
CACHE = CHECKOUT / ".cache"
PROGRAM_NAMES = ("valkey-server", "redis-server")


@functools.cache
def server_folder():
    """Where the server program is: on PATH, or else fetched once, as the product does it."""
    for program in filter(None, map(shutil.which, PROGRAM_NAMES)):
        return Path(program).parent
    CACHE.mkdir(exist_ok=True)
    with (CACHE / "valkey.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (CACHE / "valkey").exists():
            fetch = [sys.executable, "-m", "rhizod.store._fetch", CACHE / "valkey"]
            subprocess.run(fetch, check=True)
    return CACHE / "valkey" / "bin"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class RedisServer:
    """A server of the user's own, on loopback, that syncs every write."""

    def __init__(self, *options, folder=None):
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        self.options = ["--port", self.port, *options]
        self._programs = folder or server_folder()
        self._data = tempfile.TemporaryDirectory(prefix="rz-redis-", dir="/tmp")

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exception):
        self.kill()
        self._data.cleanup()

    def start(self):
        program = next(filter(None, (shutil.which(n, path=self._programs) for n in PROGRAM_NAMES)))
        durable = ["--appendonly", "yes", "--appendfsync", "always", "--save", ""]
        command = [program, "--bind", "127.0.0.1", *durable, *map(str, self.options)]
        self.process = subprocess.Popen(command, cwd=self._data.name, stdout=subprocess.DEVNULL)
        while self.process.poll() is None:
            with (
                suppress(ConnectionRefusedError),
                socket.create_connection(("127.0.0.1", self.port)),
            ):
                return
            time.sleep(0.01)
        raise RuntimeError(f"{command} did not start")

    def kill(self):
        self.process.kill()
        self.process.wait()
