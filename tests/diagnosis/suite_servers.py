"""`doctor` against servers that are slow to get or to start."""

import subprocess
import sys

from tests.diagnosis.support import check, only
from tests.support.cluster import Cluster
from tests.support.servers import CACHE, RedisServer


def test_a_server_that_is_too_old(own):
    if not (folder := CACHE / "redis-6.0").exists():
        fetch = [sys.executable, "-m", "rhizod.store._fetch", folder, "redis-server 6.0.*"]
        subprocess.run(fetch, check=True)
    with RedisServer(folder=folder / "bin") as server:
        own.env["RHIZO_REDIS_URL"] = server.url
        assert "6.0." in only(check(own), "store_too_old", "failure")["message"]


def test_a_cluster(own):
    with Cluster("--maxmemory", "1gb", "--maxmemory-policy", "allkeys-lru") as cluster:
        own.env["RHIZO_REDIS_URL"] = cluster.nodes[0].url
        # A node turns away only the projects that others have.
        codes = {code for name in "abcdef" for code in check_project(own, name)}
        assert "store_is_cluster" in codes
        own.env["RHIZO_CLUSTER"] = "true"
        only(check(own), "store_evicts", "failure")


def check_project(host, name):
    host.env["RHIZO_PROJECT"] = name
    return check(host)
