"""A Cluster changes under load: mail flows from one daemon to a blocked listener on another."""

import itertools
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from rhizoctl.client import RhizoError
from tests.support.cluster import Cluster
from tests.support.host import WAIT_TIMEOUT, send, until
from tests.support.servers import documented_user

SENDERS = ["ann", "bob", "cat"]


@pytest.fixture
def cluster():
    with Cluster(*documented_user("secret")) as made:
        yield made


class Load:
    """Continuous mail traffic. Each sender numbers its messages, and retries as a client would."""

    def __init__(self, cluster, new_host):
        self.key = "{rhizo:default}:v1:mail"
        self.primary, self.replica = cluster.holders(self.key)
        url = self.primary.url.replace("//", "//rhizo:secret@")
        env = {"RHIZO_REDIS_URL": url, "RHIZO_CLUSTER": "true", "RHIZO_SECRET": "shared"}
        self.here, self.there = (new_host(RHIZO_HOSTNAME=name, **env) for name in ("a", "b"))
        self.accepted, self.received, self.failures = {}, [], []
        self._stopping = False

    @contextmanager
    def running(self):
        reader, senders = self.there.agent("reader"), [self.here.agent(name) for name in SENDERS]
        with ThreadPoolExecutor() as threads:
            reading = threads.submit(self._read, reader)
            sending = [
                threads.submit(self._send, *each) for each in zip(SENDERS, senders, strict=True)
            ]
            try:
                self.await_traffic()
                yield
                self.await_traffic()
            finally:
                self._stopping = True
            for each in sending:
                each.result(WAIT_TIMEOUT)
            send(senders[0], "reader", "end")
            reading.result(WAIT_TIMEOUT)

    def await_traffic(self):
        """Wait until another hundred messages have been accepted and received."""
        before = len(self.accepted), len(self.received)
        until(lambda: len(self.accepted) > before[0] + 100, "sends to be accepted")
        until(lambda: len(self.received) > before[1] + 100, "mail to arrive")

    def _send(self, name, client):
        for number in itertools.takewhile(lambda _: not self._stopping, itertools.count()):
            call = {"to": "reader", "subject": "S", "body": str(number)}
            self._retry(client, "mail.send", request_id=f"{name}-{number}", **call)
            self.accepted[name, number] = time.monotonic()
            time.sleep(0.01)  # so that the reader keeps up, and has to be woken

    def _read(self, client):
        while (message := self._retry(client, "mail.receive", timeout=30))["body"] != "end":
            self.received.append((message["from"], int(message["body"])))
            self._retry(client, "mail.confirm", id=message["id"])

    def _retry(self, client, method, **params):
        while True:
            try:
                return client.call(method, params)
            except RhizoError as error:
                self.failures.append(error.code)
                if error.code == "unknown_message":  # its send was lost with the primary
                    return None
                if error.code != "store_unreachable" or len(self.failures) > 50:
                    raise

    def assert_all_came_once_and_in_order(self):
        assert sorted(self.received, key=lambda each: each[0]) == sorted(self.accepted)


@pytest.fixture
def load(cluster, new_host):
    return Load(cluster, new_host)


def test_a_slot_migrates_and_migrates_again(cluster, load):
    with load.running():
        for _ in range(3):
            before = cluster.holders(load.key)[0]
            cluster.migrate(load.key, lambda: time.sleep(0.1))
            assert cluster.holders(load.key)[0] is not before
            load.await_traffic()
    load.assert_all_came_once_and_in_order()
    assert load.failures == []


def test_a_planned_failover_loses_nothing(cluster, load):
    with load.running():
        load.replica("cluster", "failover")
        until(lambda: load.primary("role")[0] == "slave", "the primary to step down")
    load.assert_all_came_once_and_in_order()
    assert load.failures == []


def test_the_primary_in_the_url_is_killed(cluster, load):
    with load.running():
        load.primary.kill()
        killed_at = time.monotonic()
        until(lambda: load.replica in cluster.primaries, "the replica to take over")
    unreplicated = {each for each, at in load.accepted.items() if abs(at - killed_at) < 1}
    assert set(load.accepted) - set(load.received) <= unreplicated
    sure = [each for each in load.received if each not in unreplicated]
    assert sorted(sure, key=lambda each: each[0]) == sorted(set(load.accepted) - unreplicated)


def test_the_doorbell_outlives_the_node_that_carried_it(cluster, new_host):
    bell = cluster.holders("rhizo:v1:doorbell")[0]
    project = next(f"p{n}" for n in range(99) if bell not in cluster.holders(f"{{rhizo:p{n}}}"))
    env = {"RHIZO_REDIS_URL": bell.url, "RHIZO_CLUSTER": "true", "RHIZO_SECRET": "shared"}
    here, there = (new_host(RHIZO_PROJECT=project, **env) for _ in range(2))
    lead, listener = here.agent("lead"), there.listen("worker", "--timeout", "50")

    def subscribers():
        return sum(node("pubsub", "numsub", "rhizo:v1:doorbell")[1] for node in cluster.primaries)

    until(lambda: bell("pubsub", "numsub", "rhizo:v1:doorbell")[1] == 2, "both to subscribe")
    bell.kill()
    until(lambda: len(cluster.primaries) == 3 and subscribers() == 2, "both to subscribe again")
    send(lead, "worker", "rung")
    assert listener.finish().json["body"] == "rung"


def test_a_wrong_setting_or_password_is_named(cluster, own):
    url = next(n for n in cluster.primaries if n not in cluster.holders("{rhizo:default}")).url
    assert "Set cluster = true" in own("who", "-u", url, code=3).err
    wrong = url.replace("//", "//rhizo:wrong@")
    assert "refused us" in own("who", "-u", wrong, env={"RHIZO_CLUSTER": "true"}, code=3).err
