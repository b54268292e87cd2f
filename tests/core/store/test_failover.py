import redis

from tests.faults.proxy import Proxy
from tests.support.host import until
from tests.support.servers import RedisServer


def test_a_demoted_primary_is_left_for_the_one_that_its_address_leads_to(new_host):
    quick = ("--repl-diskless-sync-delay", 0)
    with RedisServer(*quick) as old, RedisServer("--replicaof", "127.0.0.1", old.port) as new:
        endpoint = Proxy(old.port)
        client = new_host(RHIZO_REDIS_URL=endpoint.url).client("a")
        token = client.call("lock.acquire", name="db", ttl=600)["fencing_token"]
        with redis.Redis(port=old.port) as demoted, redis.Redis(port=new.port) as promoted:
            until(lambda: promoted.info()["master_link_status"] == "up", "the replica")
            until(lambda: promoted.keys("*:leases"), "the lock to be replicated")
            promoted.replicaof("NO", "ONE")
            demoted.replicaof("127.0.0.1", new.port)
            endpoint.port = new.port
            client.call("lock.release", name="db", token=token)
            assert not promoted.keys("*:leases")
