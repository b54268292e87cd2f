"""One of everything that both releases can store, and how to find it again."""

from pathlib import Path
from types import SimpleNamespace

from tests.harness.adapters.support import Window
from tests.peers.support import await_state, open_gateway, pair_up, receive
from tests.support.host import bodies, drain, kill, send, until
from tests.support.servers import free_port

_FORMAT_1_KINDS = {
    *("file_changes", "harness_sessions", "installation", "installed", "invitations", "leases"),
    *("peers", "private_sessions", "projects", "residents", "sessions", "subscriptions"),
    *("terminals", "transcript_roots", "transfers", "trust", "wake_pauses"),
}
LOCAL_KINDS = {
    "format-1": _FORMAT_1_KINDS,
    "format-2": _FORMAT_1_KINDS | {"repositories", "secret_files", "task_worktrees", "teams"},
}
"""The kinds of row that `store` leaves in local.db. The other suites cover teams and guests."""
READS = {
    "agent.list": {"tag": "qa"},
    "ballot.status": {"id": "vote"},
    "blackboard.snapshot": {"room": "room"},
    "config.secret": {},
    "feed.subscriptions": {"agent": "lead"},
    "files.list": {},
    "floor.status": {"room": "room"},
    "gateway.status": {},
    "leader.status": {"role": "chief"},
    "lock.list": {},
    "mail.peek": {"agent": "worker", "all": True},
    "mail.trace": {"id": "settled"},
    "peers.invitations": {},
    "quarantine.list": {},
    "queue.show": {"queue": "jobs"},
    "remind.list": {},
    "run.check": {"run_id": "run"},
    "session.list": {},
    "task.get": {"id": "first"},
    "workflow.status": {"id": "flow"},
}
VOLATILE = {"ttl", "elapsed_seconds", "age_human", "updated_at", "unread"}
"""Fields that change with time, or with any restart: a feed is in memory, and then shows a gap."""


def store(host, far):
    """Returns what `use` needs. `far` is a host to pair with."""
    owner = host.owner()
    lead, worker = host.agent("lead", owner=host.owner()), host.agent("worker", "qa", owner=owner)
    _store_mail(host, lead, worker)
    token = _store_coordination(lead, worker)
    window = _store_sessions(host, lead)
    _store_pairing(host, far, lead)
    return SimpleNamespace(owner=owner, lead=lead, worker=worker, token=token, window=window)


def _store_mail(host, lead, worker):
    send(lead, "worker", id="settled")
    send(lead, "worker", id="damaged")
    host.redis().hset(host.key("mail", "work"), "worker damaged", "not what was sent")
    assert len(drain(worker)) == 1
    send(lead, "worker", "plain")
    send(host.client("lead", env={"RHIZO_ENCRYPT": "true"}), "worker", "sealed")
    lead.call("remind.add", text="Run the tests", ttl=0, target="somebody")


def _store_coordination(lead, worker):
    for id in ("claimed", "waiting"):
        lead.call("queue.add", queue="jobs", id=id, subject="S", body=id)
    worker.call("queue.claim", queue="jobs", lease=3600)
    lead.call("task.create", id="first", title="First", spec="In full")
    lead.call("task.create", id="second", title="Second", depends_on=["first"])
    worker.call("task.claim", id="first", lease=3600)
    lead.call("workflow.define", id="flow", steps=["a", "b"], deps="b:a")
    worker.call("workflow.next", id="flow", claim=True, lease=3600)
    lead.call("blackboard.set", room="room", key="key", value="value")
    lead.call("blackboard.append", room="room", key="list", entry="entry")
    lead.call("ballot.open", id="vote", options=["yes", "no"])
    lead.call("ballot.cast", id="vote", vote="yes")
    lead.call("run.cancel", run_id="run", reason="Enough")
    lead.call("floor.request", room="room", lease=3600)
    lead.call("leader.acquire", role="chief", lease=3600)
    worker.call("lock.acquire", name="file:taken.txt", ttl=3600, reason="Mine")
    return worker.call("lock.acquire", name="db", ttl=3600, keep=True)["fencing_token"]


def _store_sessions(host, lead):
    ann, bob = (Window(host, name=name) for name in ("ann", "bob"))
    for window in (ann, bob):
        window.env["RHIZO_WAKE_LIMIT"] = "1"
        window.start()
    while not host.row("ann")["paused_with"]:
        for sender, reader in ((ann, bob), (bob, ann)):
            send(sender.shell(), reader.name)
            until(lambda r=reader: r.bell.read_text() or host.row("ann")["paused_with"])
            reader.bell.write_text("")
            reader("FileChanged")
            reader("Stop")
    ann.edit("edited.txt", when="Post")
    lead.call("feed.subscribe", to="ann")
    bob.shell().call("session.visibility", visibility="private")
    return ann


def _store_pairing(host, far, lead):
    for each, name in ((host, "near"), (far, "far")):
        open_gateway(each, name, listen=f"127.0.0.1:{free_port()}")
    pair_up(host, far)
    host.call("peers.invite")
    (far.cwd / "gift").write_text("contents")
    far.agent("remote").call("files.send", to="work/lead@near", path="gift")
    until(lambda: host.call("files.list"), "the offer")
    far("daemon", "stop")
    send(lead, "default/remote@far", "from the outbox")


def read(host):
    with host.client("lead") as client:
        answers = {method: client.call(method, params) for method, params in READS.items()}
    assert all(answers.values()), answers
    answers["peers.invitations"].sort(key=lambda each: each["id"])  # they come in no set order
    return answers


def assert_kept(before, after, where=""):
    """Every field that there was has its old value. There may be new ones."""
    if isinstance(before, dict):
        for name in before.keys() - VOLATILE:
            assert name in after, f"{where} has lost {name}"
            assert_kept(before[name], after[name], f"{where} {name}")
    elif isinstance(before, list):
        assert len(before) == len(after), where
        for old, new in zip(before, after, strict=True):
            assert_kept(old, new, where)
    elif where.endswith(("expires_at", "lease_until")):  # a lease may have been renewed
        assert before == after or before < after, where
    else:
        assert before == after, where


def use(host, far, stored):
    """What was stored is not only shown: it goes on working."""
    lead, worker = stored.lead, stored.worker
    assert bodies(drain(worker))[:2] == ["plain", "sealed"]
    assert send(lead, "worker", id="settled")["duplicate"]
    assert host.state_of("waiting") == "queued"
    worker.call("queue.ack", queue="jobs", id="claimed")
    assert worker.call("queue.claim", queue="jobs")["body"] == "waiting"
    assert worker.call("task.complete", id="first")["unblocked"] == ["second"]
    assert worker.call("workflow.resolve", id="flow", step="a")["unlocked"] == ["b"]
    assert lead.call("ballot.tally", id="vote", close=True)["winner"] == "yes"
    assert lead.call("events.recent", count=1000, agents=["typist"])

    assert "the daemon restarted" in lead.call("feed.take")["text"]
    assert host.row("ann")["paused_with"] == ["bob"]
    assert "taken.txt is locked by worker" in stored.window.edit("taken.txt").denial
    stored.window("Stop")  # the edit began a turn, and only an idle window is rung
    send(lead, "ann", "Wake up")
    assert "Wake up" in stored.window.answer_bell()

    far("daemon", "start")
    await_state(host, "far", "connected")
    assert receive(far.client("remote"))["body"] == "from the outbox"
    (offer,) = host.call("files.list")
    assert Path(lead.call("files.accept", id=offer["id"])["path"]).read_text() == "contents"

    kill(stored.owner.pid)
    lease = lead.call("lock.acquire", name="db", wait=True, timeout=60)
    assert lease["fencing_token"] > stored.token
