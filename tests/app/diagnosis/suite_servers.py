"""`doctor` against servers that are slow to get or to start."""

import re

from tests.app.diagnosis.support import check, only
from tests.support.cluster import Cluster
from tests.support.servers import RedisServer, fetched


def test_a_server_that_is_too_old(own):
    """conda-forge has nothing older than 6.2, so 6.2 is patched to report itself as 6.0."""
    programs = fetched("redis-6.2")
    (old := own.folder / "bin" / "redis-server").parent.mkdir()
    (own.folder / "lib").symlink_to(programs.parent / "lib")
    old.write_bytes(re.sub(rb"6\.2(\.\d+\0)", rb"6.0\1", (programs / old.name).read_bytes()))
    old.chmod(0o755)
    with RedisServer(folder=programs) as server:
        own.env["RHIZO_REDIS_URL"] = server.url
        assert check(own) == {}
    with RedisServer(folder=old.parent) as server:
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
