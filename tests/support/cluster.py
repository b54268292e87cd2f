"""A real Cluster on loopback: three primaries, each with a replica."""

import subprocess
from contextlib import ExitStack

import redis
from redis.crc import key_slot

from tests.support.host import until
from tests.support.servers import RedisServer, fetched, free_port


class Node(RedisServer):
    def __init__(self, *options):
        cluster = ["--cluster-enabled", "yes", "--cluster-port", free_port()]
        quick = ["--cluster-node-timeout", 2000, "--repl-diskless-sync-delay", 0]
        quick += ["--repl-ping-replica-period", 1]  # a replica is listed after its first ping
        super().__init__(*cluster, *quick, *options, folder=fetched("redis"))

    def __call__(self, *command):
        """The raw reply: each word goes apart, so that redis-py does not know the command."""
        with redis.Redis(port=self.port, decode_responses=True, protocol=2) as client:
            return client.execute_command(*command)

    @property
    def id(self):
        return self("cluster", "myid")

    @property
    def is_ready(self):
        role = self("role")
        synced = role[0] == "master" or role[3] == "connected"
        shards = self("cluster", "slots")
        knows_replicas = all(len(shard) == 4 for shard in shards)
        return synced and knows_replicas and "cluster_state:ok" in self("cluster", "info")


class Cluster:
    def __init__(self, *options):
        self.nodes = [Node(*options) for _ in range(6)]

    def __enter__(self):
        with ExitStack() as cleanup:
            addresses = [f"127.0.0.1:{cleanup.enter_context(node).port}" for node in self.nodes]
            create = ["--cluster", "create", *addresses, "--cluster-replicas", "1", "--cluster-yes"]
            ran = subprocess.run([fetched("redis") / "redis-cli", *create], capture_output=True)
            assert ran.returncode == 0, ran
            until(lambda: all(node.is_ready for node in self.nodes), "the Cluster to form")
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *exception):
        self._cleanup.close()

    @property
    def primaries(self):
        running = (node for node in self.nodes if node.process.poll() is None)
        return [node for node in running if node("role")[0] == "master"]

    def holders(self, key):
        """The primary that has a key, and then its replica."""
        slot, by_port = key_slot(key.encode()), {node.port: node for node in self.nodes}
        shards = self.primaries[0]("cluster", "slots")
        shard = next(each for each in shards if each[0] <= slot <= each[1])
        return [by_port[port] for _, port, *_ in shard[2:]]

    def migrate(self, key, between_keys):
        """Move a key's slot to another primary, a few keys at a time, as resharding does."""
        slot, source = key_slot(key.encode()), self.holders(key)[0]
        target, bystander = (node for node in self.primaries if node is not source)
        target("cluster", "setslot", slot, "importing", source.id)
        source("cluster", "setslot", slot, "migrating", target.id)
        while keys := source("cluster", "getkeysinslot", slot, 5):
            source("migrate", "127.0.0.1", target.port, "", 0, 5000, "keys", *keys)
            between_keys()
        for node in (target, source, bystander):
            node("cluster", "setslot", slot, "node", target.id)
