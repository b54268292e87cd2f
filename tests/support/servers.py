"""Real Redis servers for tests."""

import datetime
import fcntl
import functools
import ipaddress
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

CHECKOUT = Path(__file__).parents[2]
CACHE = CHECKOUT / ".cache"
PROGRAM_NAMES = ("valkey-server", "redis-server")
PACKAGES = {
    "redis-6.2": "redis-server 6.2.*",
    "redis": "redis-server >=8",
    "valkey": "valkey-server >=8",
}
_GIVEN_PORTS = set()


@functools.cache
def server_folder():
    """Where the server program is: on PATH, or else fetched."""
    for program in filter(None, map(shutil.which, PROGRAM_NAMES)):
        return Path(program).parent
    return fetched("valkey")


def fetched(name):
    """The programs of one of `PACKAGES`, fetched once, as the product does it."""
    CACHE.mkdir(exist_ok=True)
    with (CACHE / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (CACHE / name).exists():
            fetch = [sys.executable, "-m", "rhizod.base._conda_fetch", CACHE / name, PACKAGES[name]]
            subprocess.run(fetch, check=True)
    return CACHE / name / "bin"


def documented_user(password, prefix="rhizo:"):
    """Server options for the user `rhizo`, with the ACL that the manual gives."""
    manual = (CHECKOUT / "docs/guides/shared-redis.md").read_text()
    rules = re.search(r"^ACL SETUSER (.*)", manual, re.MULTILINE)[1].replace("PASSWORD", password)
    return ["--user", *rules.replace("rhizo:*", f"{prefix}*").split()]


def tls_options(pem, port):
    """Server options for TLS on `port`, with a new self-signed certificate, saved in `pem`."""
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=test")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(1)
    loopback = x509.IPAddress(ipaddress.ip_address("127.0.0.1"))
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([loopback]), critical=False)
        .sign(key, hashes.SHA256())
    )
    encoding, form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    private = key.private_bytes(encoding, form, serialization.NoEncryption())
    pem.write_bytes(certificate.public_bytes(encoding) + private)
    files = ["--tls-cert-file", pem, "--tls-key-file", pem]
    return ["--tls-port", port, *files, "--tls-auth-clients", "no"]


def free_port():
    """One that was not given out before, since its server may not have started yet."""
    while True:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            if (port := probe.getsockname()[1]) not in _GIVEN_PORTS:
                _GIVEN_PORTS.add(port)
                return port


class RedisServer:
    """A server of the user's own, on loopback, that syncs every write."""

    def __init__(self, *options, folder=None, env=None):
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        self.options = ["--port", self.port, *options]
        self._env = env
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
        self.process = subprocess.Popen(
            command, cwd=self._data.name, env=self._env, stdout=subprocess.DEVNULL
        )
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
