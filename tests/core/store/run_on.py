"""`python -m tests.core.store.run_on SERVER [PYTEST ARGUMENTS]`: store tests on one server.

It is also the pytest plugin that picks those tests out.
"""

import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from tests.support.cluster import Cluster
from tests.support.servers import RedisServer, documented_user, fetched, free_port, tls_options

USER = documented_user("secret", prefix="?")  # tests have prefixes of their own


def urls(server):
    return {"REDIS_URL": server.url.replace("//", "//rhizo:secret@"), "ADMIN_URL": server.url}


@contextmanager
def oldest():
    with RedisServer(*USER, folder=fetched("redis-6.2")) as server:
        yield urls(server)


@contextmanager
def current(name):
    with RedisServer(folder=fetched(name)) as server:
        yield {"REDIS_URL": server.url.replace("redis", name)}


@contextmanager
def tls():
    with tempfile.TemporaryDirectory() as folder:
        pem, port = Path(folder, "tls.pem"), free_port()
        with RedisServer(*tls_options(pem, port), *USER, folder=fetched("valkey")) as server:
            url = f"rediss://rhizo:secret@127.0.0.1:{port}?ssl_ca_certs={pem}"
            yield urls(server) | {"REDIS_URL": url}


@contextmanager
def cluster():
    with Cluster(*USER) as made:
        yield urls(made.nodes[0]) | {"CLUSTER": "true"}


SERVERS = {
    "redis-6.2": oldest,
    "redis": partial(current, "redis"),
    "valkey": partial(current, "valkey"),
    "tls": tls,
    "cluster": cluster,
}


def pytest_collection_modifyitems(items):
    items[:] = [item for item in items if {"rhizo", "two_hosts"} & set(item.fixturenames)]


if __name__ == "__main__":
    with SERVERS[sys.argv[1]]() as chosen:
        env = os.environ | {f"RHIZO_TEST_{name}": value for name, value in chosen.items()}
        command = [sys.executable, "-m", "pytest", "-p", "tests.core.store.run_on", *sys.argv[2:]]
        sys.exit(subprocess.run(command, env=env, check=False).returncode)
