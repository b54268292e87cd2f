import resource

import psutil
import pytest

from tests.support.servers import RedisServer


@pytest.mark.skipif(not hasattr(psutil.Process, "rlimit"), reason="needs Linux")
def test_a_daemon_that_cannot_write_says_so_and_holds_no_lock_unseen(new_host, refused):
    with RedisServer() as server:
        host = new_host(RHIZO_REDIS_URL=server.url)
        ana, daemon = host.agent("ana"), psutil.Process(host.status["pid"])
        limits = daemon.rlimit(resource.RLIMIT_FSIZE)
        daemon.rlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
        with refused("store_full"):
            ana.call("lock.acquire", name="db")
        daemon.rlimit(resource.RLIMIT_FSIZE, limits)
        assert ana.call("lock.acquire", name="db")["holder"] == "ana"
