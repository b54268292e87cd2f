"""One project on several hosts. Alice is its home, and Bob a guest."""

import json
import re

import pytest

from rhizoctl.client import RhizoError
from rhizod.core.sharing.remote_agents import REPORT_EVERY
from tests.app.mcp.support import Server
from tests.bus.coordination.support import in_background
from tests.conftest import end_own_sessions
from tests.harness.adapters.support import Window
from tests.peers.support import await_state, open_gateway, pair_up, peer, receive
from tests.support.attention import await_item, overview
from tests.support.host import Host, drain, has_ended, kill, send, until
from tests.work.landing.support import Shop, config
from tests.work.tasks.support import Worker, task_when

pytestmark = pytest.mark.slow


@pytest.fixture
def home(alice, bob):
    alice("peers", "allow", "bob", "--coordination")
    assert "is alice" in bob("peers", "home", "alice").text
    yield alice
    for host in (alice, bob):
        end_own_sessions(host)
    bob.call("peers.home", clear=True)
    alice.call("peers.allow", host="bob", coordination=False)


@pytest.fixture
def guest(home, bob):
    return bob


def holders(host):
    return {lease["name"]: lease["holder"] for lease in host.call("lease.list")}


def await_agent(host, name):
    until(lambda: name in {each["agent"] for each in overview(host)["agents"]}, name)


def test_a_lock_has_one_holder_and_each_host_names_it_as_it_would_write_to_it(home, guest):
    ann, also_ann = home.agent("ann"), guest.agent("ann")
    guest.shell("git init -q && mkdir src")
    assert also_ann.call("lock.acquire", name="file:src", reason="totals")["holder"] == "ann"
    refusal = home("lock", "file:src/a.py", "--agent-name", "ann", code=1).err
    assert "ann@bob (totals)" in refusal and "--to ann@bob" in refusal
    ann.call("lock.acquire", name="db")
    refusal = guest("lock", "db", "--agent-name", "ann", code=1).err
    assert "held by ann@alice" in refusal and "--to ann@alice" in refusal
    assert holders(guest) == {"file:src": "ann", "db": "ann@alice"}
    guest("unlock", "file:.", "--agent-name", "ann", cwd=guest.cwd / "src")
    assert holders(home) == {"db": "ann"}
    assert drain(also_ann) == []


def test_a_guest_waits_in_line_and_its_cancelled_wait_leaves_nothing(home, guest):
    ann = home.agent("ann")
    ann.call("floor.request", room="r")
    leaver = guest.start("floor", "request", "r", "--agent-name", "leaver")
    assert re.match(rb".*On alice: .* by ann .* Waiting", leaver.stderr.readline())
    stayer = in_background(guest.client("stayer").call, "floor.request", room="r")

    def waiters():
        return guest.call("floor.status", room="r")["waiters"]

    until(lambda: waiters() == ["leaver", "stayer"])
    leaver.kill()
    until(lambda: waiters() == ["stayer"])
    assert ann.call("floor.yield", room="r")["passed_to"] == "stayer@bob"
    assert stayer.result()["holder"] == "stayer"
    assert (
        guest.client("stayer").call("floor.yield", room="r", to="ann@alice")["passed_to"]
        == "ann@alice"
    )


def test_a_killed_guest_agents_lock_reaches_a_waiter_at_home(home, guest):
    owner = guest.owner()
    guest.agent("ben", owner=owner).call("lock.acquire", name="db", ttl=3600)
    waiter = in_background(home.client("ann").call, "lock.acquire", name="db", wait=True)
    kill(owner.pid)
    assert waiter.result()["holder"] == "ann"


def test_queues_boards_ballots_leaders_workflows_and_runs_are_the_homes(home, guest, refused):
    ann, ben = home.agent("ann"), guest.agent("ben")
    added = ann.call("queue.add", queue="q", body="job")
    job = ben.call("queue.claim", queue="q")
    assert (job["from"], guest.state_of(added["id"])) == ("ann@alice", "delivered")
    ben.call("mail.reply", reply_to=job["id"], body="done")
    assert receive(ann)["from"] == "ben@bob"
    ben.call("queue.ack", queue="q", id=job["id"])

    ben.call("blackboard.set", room="r", key="k", value="x" * 900_000)
    assert len(ann.call("blackboard.get", room="r", key="k")["value"]) == 900_000
    with pytest.raises(RhizoError) as mismatch:
        ben.call("blackboard.set", room="r", key="k", value="y", if_rev=0)
    assert mismatch.value.details["rev"] == 1

    opened = ben.call("ballot.open", id="b", options=["x", "y"], voters=["ben", "ann@alice"])
    assert opened["voters"] == "ben,ann@alice"
    with refused("not_eligible"):
        guest.client("ann").call("ballot.cast", id="b", vote="y")
    for voter in (ann, ben):
        voter.call("ballot.cast", id="b", vote="x")
    assert ben.call("ballot.tally", id="b")["winner"] == "x"

    ben.call("leader.acquire", role="lead")
    assert ann.call("leader.status", role="lead")["leader"] == "ben@bob"
    ann.call("workflow.define", id="w", steps=["a"])
    assert ben.call("workflow.next", id="w", claim=True, run_id="run")["step"] == "a"
    ann.call("run.cancel", run_id="run")
    assert "was cancelled by ann" in receive(ben)["subject"]


def test_a_guest_cannot_act_as_another_use_force_or_land(home, guest, refused):
    ann, ben = home.agent("ann"), guest.agent("ann")
    token = ann.call("lock.acquire", name="db")["fencing_token"]
    ann.call("floor.request", room="r")
    ann.call("queue.add", queue="q", body="job")
    for method, params in [
        ("lock.release", {}),
        ("lock.release", {"token": token}),
        ("lock.renew", {"token": token}),
    ]:
        with refused("not_holder"):
            ben.call(method, params, name="db")
    for method, params in [
        ("lock.release", {"name": "db", "force": True}),
        ("lease.free", {"resource": "lock:db", "token": token}),
        ("floor.yield", {"room": "r", "force": True}),
        ("queue.purge", {"queue": "q"}),
        ("land.submit", {}),
    ]:
        with refused("home_only"):
            ben.call(method, params)
    assert holders(home) == {"db": "ann", "r": "ann"}


def test_the_home_trusts_nothing_that_a_guest_sends(alice, puppet, project):
    _, link = puppet("mole" + project)
    token = alice.agent("ann").call("lock.acquire", name="db")["fencing_token"]

    def call(method, params, **changes):
        fields = {"id": "0" * 16, "project": project, "agent": "ann", "method": method}
        fields |= {"in_session": False, "workplace": None} | changes
        answer = link.call("project.call", json.dumps(params).encode(), **fields)
        return (
            answer if isinstance(answer, str) else answer["failure"] and answer["failure"]["code"]
        )

    assert call("lock.list", {}) == "no_consent"
    alice.call("peers.allow", host="mole" + project, coordination=True)
    assert call("lock.list", {}) is None
    assert call("lock.list", {}, project="default") == "no_consent"
    assert call("lock.list", {}, agent="ann@alice") == "invalid_params"
    for method in ("mail.send", "land.submit", "spawn.start", "peers.allow", "route.enqueue"):
        assert call(method, {}) == "method_not_found"
    assert call("lock.release", {"name": "db", "agent": "ann"}) == "not_holder"
    stolen = {"resource": "lock:db", "token": token}
    call("lease.end", stolen | {"why": "died"}), call("lease.take_over", stolen)
    call("lease.extend", stolen | {"seconds": 1})
    assert alice.call("lock.check", name="db", token=token)["lease_sec"] == 30
    assert holders(alice) == {"db": "ann"}
    assert call("task.complete", {"id": "t", "commit": "--output=x"}) == "invalid_params"

    alice.call("task.create", id="t")
    kinds = ("verdict", "answer")
    entries = [{"at": 1e300, "kind": kind, "agent": "human", "text": "Ship it"} for kind in kinds]
    for method in ("task.correspond", "task.claim", "task.correspond"):
        assert not call(method, {"id": "t"} | ({} if "claim" in method else {"entries": entries}))
    assert "Ship it" in alice("task", "get", "t").out
    _, claimed, asked, answered = alice.call("task.get", id="t")["history"]
    assert (asked["kind"], asked["agent"]) == ("question", claimed["agent"])
    assert answered["text"] == f"(As {claimed['agent']} reports it.) Ship it"


def test_a_gate_runs_on_the_host_of_the_agent_that_completes(home, guest):
    ben = guest.agent("ben", env={"RHIZO_GATE_COMMAND": "touch ran"})
    home.call("task.create", id="t")
    ben.call("task.claim", id="t")
    assert ben.call("task.complete", id="t")["gate"] == "passed"
    assert (guest.cwd / "ran").exists() and not (home.cwd / "ran").exists()


def test_tasks_are_dispatched_to_a_guests_sessions_and_now_shows_them_all(home, guest):
    lead, ana, ben = home.agent("lead"), Worker(home, "ana", "dev"), Worker(guest, "ben", "db")
    lead.call("task.create", id="schema", target="@db", spec="Add orders.")
    ben.call("task.create", id="api", target="ana@alice", depends_on=["schema"])
    told = ben.takes("schema")
    assert "Add orders." in told and "Written by: " in told and "task complete schema" in told
    await_agent(home, "ben@bob"), await_agent(guest, "ana@alice")
    for host, name in ((home, "ben@bob"), (guest, "ben")):
        seen = overview(host)
        assert seen["tasks"] == {"BLOCKED": 1, "IN_PROGRESS": 1}
        assert {each["agent"]: each["task"] for each in seen["agents"]}[name] == "schema"
    ben.rests()
    assert "you still hold task 'schema'" in ben.answer_bell()
    ben.call("task.complete", id="schema")
    assert "Written by: ben@bob" in ana.takes("api")
    ana.call("task.complete", id="api")
    until(lambda: "board is finished" in ben("PostToolBatch").text, "the creator to be told")
    assert "task.completed" in {each["kind"] for each in guest.call("events.recent")}


def test_a_guest_is_told_of_landed_code_that_it_lacks_and_lists_large_tasks(home, guest, refused):
    shop = Shop(home)
    ana, ben = shop.author("ana"), guest.agent("ben")
    ana.call("task.create", id="a")
    ana.call("task.create", id="b", depends_on=["a"], target="ben@bob")
    with refused("unknown_target"):
        ana.call("task.create", id="c", target="ben@bbo")
    for number in range(5):
        ana.call("task.create", id=f"large{number}", target="ana", spec="x" * 4_000_000)
    assert len(ben.call("task.list")) == 7
    assert ana.land({"a": "red"}, task="a")["state"] == "landed"
    (note,) = ben.call("task.next")["notes"]
    assert f"landed as {shop.tip[:12]}" in note and "on another host" in note


def test_a_guest_imports_a_plan_and_its_session_answers_a_task_with_its_last_words(home, guest):
    ben = Worker(guest, "ben")
    (guest.cwd / "plan.md").write_text("## Survey\n- [ ] Compare\n## Build\n- [ ] Use the best\n")
    guest("task", "import", "plan.md")
    guest("task", "edit", "survey", "--no-commit", "--target", "ben")
    assert "plan.md" in ben.takes("survey")
    ben.rests("SQLite is the best.")
    ann = home.agent("ann")
    (note,) = ann.call("task.next", wait=True, timeout=60)["notes"]
    assert "SQLite is the best." in note
    assert "Use the best" in guest("task", "get", "survey", "--plan").out
    assert guest("task", "get", "survey", "--result").text == "SQLite is the best."
    until(lambda: "SQLite is the best." in str(overview(home)["needs_you"]), "the person's mail")
    assert "SQLite is the best." in guest("report").out


def test_the_task_of_a_guest_session_that_dies_goes_to_another_host(home, guest):
    lead, ben = home.agent("lead"), Worker(guest, "ben", "dev")
    lead.call("task.create", id="a", target="@dev")
    ben.takes("a")
    ana = Worker(home, "ana", "dev")
    kill(ben.process.pid)
    assert "held before by ben@bob" in ana.takes("a")
    assert task_when(guest.client(), "a", owner="ana@alice")["holders"] == ["ben", "ana@alice"]


def test_a_dialog_on_a_guest_is_shown_at_home_without_its_words(home, guest):
    ben = Window(guest, name="ben").start()
    ben("UserPromptSubmit"), ben("PreToolUse-Bash", hook_event_name="PermissionRequest")
    item = await_item(home, "permission")
    assert (item["agent"], item["answerable"]) == ("ben@bob", False)


@pytest.mark.parametrize("where", ["home", "guest"])
def test_a_session_that_turns_private_or_public_is_listed_so_at_once(home, guest, where):
    own, other, name = (home, guest, "ann@alice") if where == "home" else (guest, home, "ann@bob")
    ann = Window(own, name="ann").start()
    await_agent(other, name)

    def is_listed():
        return name in {each["agent"] for each in overview(other)["agents"]}

    soon = REPORT_EVERY / 4  # the periodic report would also do it
    own.call("session.visibility", session=ann.session, visibility="private")
    until(lambda: not is_listed(), "it to be hidden", soon)
    own.call("session.visibility", session=ann.session, visibility="public")
    until(is_listed, "it to be shown", soon)


def test_a_guest_sees_no_landing_of_a_private_session(home, guest):
    shop = Shop(home)
    author = shop.author("pat")
    ann = Window(home, name="ann", cwd=author.path).start()

    def land(subject, **params):
        author.commit({subject: "text"}, subject)
        return ann.shell().call("land.submit", params)["id"]

    ann.shell().call("land.wait", id=land("Earlier"), timeout=60)
    assert [each["subject"] for each in overview(guest)["landed"]] == ["Earlier"]
    home.call("session.visibility", session=ann.session, visibility="private")
    assert overview(guest)["landed"] == []
    ann.shell().call("agent.rename", old="ann", new="anna")
    assert overview(guest)["landed"] == []
    assert [each["subject"] for each in overview(home)["landed"]] == ["Earlier"]

    shop.commit({".rhizo.toml": config(land_review="human")})
    shop.trust()
    later = land("Later")
    await_item(home, "review", "Later")
    assert overview(guest)["needs_you"] == []
    home.call("task.create", id="marker")
    until(lambda: guest.call("events.recent", kinds=["task.created"]), "the guest to catch up")
    assert not guest.call("events.recent", about=later)


def test_a_model_on_a_guest_uses_the_same_tools(home, guest):
    tools = Server(guest, "ben")
    assert not tools("lock", "acquire", name="file:a.py").is_error
    assert holders(home) == {"file:a.py": "ben@bob"}


def test_a_renamed_guest_agent_keeps_its_lease(home, guest):
    ben = Window(guest, name="ben").start().shell()
    ben.call("lock.acquire", name="db")
    guest("rename", "ben", "bea")
    assert holders(home) == {"db": "bea@bob"}
    ben.call("lock.release", name="db")


@pytest.mark.parametrize("where", ["home", "guest"])
def test_a_wait_and_a_targeted_task_follow_a_rename(home, guest, where):
    host, suffix = (guest, "@bob") if where == "guest" else (home, "")
    ann, shell = home.agent("ann"), {"owner": host.owner()}
    host("open", "ben", **shell)
    ann.call("lock.acquire", name="db", ttl=600)
    ann.call("task.create", id="api", target=f"ben{suffix}")
    waiter = host.start("lock", "db", "600", "--wait", **shell)
    assert b"Waiting" in waiter.stderr.readline()
    host("rename", "ben", "bea")
    ann.call("lock.release", name="db")
    waiter.finish()
    assert holders(home) == {"db": f"bea{suffix}"}
    host("unlock", "db", **shell)
    host("task", "next", **shell)
    assert home("task", "current", f"bea{suffix}", "--json").json["id"] == "api"


@pytest.mark.parametrize("where", ["home", "guest"])
def test_a_wait_for_a_task_gets_one_that_followed_its_rename(home, guest, where):
    host, suffix = (guest, "@bob") if where == "guest" else (home, "")
    ann = home.agent("ann")
    ann.call("task.create", id="schema", target="ann")
    ann.call("task.create", id="api", target=f"ben{suffix}", depends_on=["schema"])
    waiter = host.start("task", "next", "--wait", "--json", "--agent-name", "ben")
    await_agent(home, f"ben{suffix}")  # whom only the wait has registered
    ann.call("task.claim", id="schema")
    host("rename", "ben", "bea")
    ann.call("task.complete", id="schema")
    assert waiter.finish().json["id"] == "api"


def test_a_guest_whose_pairing_was_revoked_can_still_rename(own, new_host):
    alice, bob = own, new_host()
    open_gateway(alice, "alice"), open_gateway(bob, "bob")
    pair_up(alice, bob)
    alice("peers", "allow", "bob", "--coordination")
    bob("peers", "home", "alice")
    shell = {"owner": bob.owner()}
    bob("open", "ben", **shell)
    bob("lock", "db", "600", **shell)
    alice("peers", "revoke", "bob")
    until(lambda: "host_revoked" in bob("locks", "--json", code=None).err, "the revocation")
    bob("rename", "ben", "bea")
    bob("drain", **shell)
    assert bob.row("bea")


def test_a_guests_file_lock_gives_way_to_another_project_on_its_host(home, guest, project, refused):
    guest.shell("git init -q")
    name, ben = f"file:{guest.cwd}/a.py", guest.agent("ben")
    boss = guest.agent("boss", project=f"{project}-above", cwd=str(guest.folder))
    boss.call("lock.acquire", name=name, ttl=600)
    with refused("held"):
        ben.call("lock.acquire", name="file:a.py")
    ben.call("run.cancel", run_id="over")
    with refused("run_cancelled"):
        ben.call("lock.acquire", name="file:a.py", wait=True, timeout=60, run_id="over")
    waiter = guest.start("lock", "file:a.py", "--wait", "--agent-name", "ben")
    assert b"-above/boss" in waiter.stderr.readline()
    boss.call("lock.release", name=name)
    waiter.finish()
    assert holders(home) == {"file:a.py": "ben@bob"}


def test_a_guests_worker_loop_waits_for_its_home_and_finishes_its_job(home, guest, network):
    ann = home.agent("ann")
    for body in ("first", "second"):
        ann.call("queue.add", queue="jobs", body=body)
    script = "cat; echo; until [ -e go ]; do sleep 0.02; done"
    worker = guest.start("claim", "jobs", "--loop", "--raw", "--", "sh", "-c", script)
    assert worker.stdout.readline().strip() == b"first"
    network.cut()
    (guest.cwd / "go").touch()
    assert b"Waiting for it" in worker.stderr.readline()
    network.heal()
    guest("lock", "db", code=None)  # which dials at once
    assert until(lambda: worker.stdout.readline().strip()) == b"second"


def test_the_guard_answers_from_the_copy_and_says_when_that_is_stale(home, guest, network):
    ann, ben = home.agent("ann"), Window(guest, name="ben").start()
    ann.call("lock.acquire", name="file:src/", ttl=1)
    ann.call("lock.renew", name="file:src/", ttl=600)
    until(lambda: "ann@alice" in (ben.edit("src/a.py").denial or ""), "the copy")
    network.cut()
    await_item(guest, "broken", "no link to alice")
    ann.call("lock.release", name="file:src/")
    assert "last heard of from alice" in ben.edit("src/a.py").denial
    assert "last heard of" in ben.edit("b.py").text and not ben.edit("c.py").text
    assert "no link to alice" in guest("lock", "db", code=3).err
    assert "home_unreachable" in guest("doctor", "--json", code=1).out
    network.heal()
    guest("lock", "db", code=None)
    until(lambda: not ben.edit("src/a.py").denial, "the release to be heard of")
    ben.shell().call("lock.acquire", name="file:lib/*.py")
    assert "ben@bob" in Window(home).start().edit("lib/x.py").denial
    assert "by ben " in Window(guest).start().edit("lib/x.py").denial


def test_with_no_link_a_lease_is_given_up_first_and_a_waiter_recovers(home, guest, network):
    ann, ben = home.agent("ann"), guest.agent("ben", owner=guest.owner())
    ann.call("lock.acquire", name="later", ttl=600)
    waiter = guest.start("lock", "later", "--wait", "--agent-name", "cat")
    assert b"Waiting" in waiter.stderr.readline()
    held = ben.call("lock.acquire", name="db", ttl=2, keep=True)
    watched = {"resource": held["resource"], "token": held["fencing_token"], "timeout": 0.001}
    until(
        lambda: holders(home) and home.call("lock.list")[0]["expires_at"] > held["expires_at"] + 1
    )
    network.cut()
    ann.call("lock.acquire", name="db", wait=True)
    assert ben.call("lease.watch", watched)["state"] == "lost"
    assert "no longer hold lock 'db'" in receive(ben)["subject"]
    ann.call("lock.release", name="later")
    network.heal()
    waiter.finish()
    until(lambda: not peer(home, "bob")["outbox"])
    assert drain(ben) == [], "it is told once"


def test_with_no_link_a_broadcast_says_which_copies_wait(home, guest, network):
    ben, _ = guest.agent("ben", owner=guest.owner()), home.agent("cat")
    await_agent(home, "ben@bob")
    network.cut()
    said = home("broadcast", "--subject=S", "--body=Late", "--agent-name=ann", "--json")
    assert said.json["recipients"] == ["ben@bob", "cat"]
    assert (said.json["delivered"], said.json["in_outbox"]) == (1, ["ben@bob"])
    assert "waits in the outbox for ben@bob" in said.err
    network.heal()
    assert receive(ben)["body"] == "Late"


def test_withdrawn_consent_stops_a_command_and_then_frees_its_lease(home, guest, refused):
    running = guest.start("lock", "db", "3600", "--", "sh", "-c", "echo $$; exec sleep 600")
    pid = int(running.stdout.readline())
    waiter = in_background(home.client("ann").call, "lock.acquire", name="db", wait=True)
    home("peers", "allow", "bob", "--no-coordination")
    waiter.result()
    assert has_ended(pid)
    with refused("no_consent"):
        guest.call("lock.acquire", name="other")


def test_joining_needs_consent_and_no_work_of_ones_own(alice, bob, refused):
    assert "peers allow bob --coordination" in bob("peers", "home", "alice", code=1).err
    alice.call("peers.allow", host="bob", coordination=True)
    ben = bob.agent("ben")
    ben.call("lock.acquire", name="db"), ben.call("task.create", id="t")
    ben.call("queue.add", queue="q", body="job"), ben.call("workflow.define", id="w", steps=["a"])
    refusal = bob("peers", "home", "alice", code=1).err
    assert all(each in refusal for each in ("lock 'db'", "task 't'", "queue 'q'", "workflow 'w'"))
    ben.call("lock.release", name="db"), ben.call("task.cancel", id="t")
    ben.call("queue.purge", queue="q"), ben.call("workflow.resolve", id="w", step="a")

    worker = in_background(bob.client("worker").call, "queue.claim", queue="q")
    bob.await_row("worker", status="ACTIVE")
    bob.call("peers.home", host="alice")
    alice.call("queue.add", queue="q", body="from home")
    assert worker.result()["body"] == "from home"
    with refused("has_home"):
        bob.call("peers.allow", host="alice", coordination=True)
    with refused("has_guests"):
        alice.call("peers.home", host="bob")

    bob("peers", "home", "--clear")
    assert holders(alice) == holders(bob) == {}
    assert "no longer hold" in receive(bob.client("worker"))["subject"]
    alice.call("peers.allow", host="bob", coordination=False)


def test_announcements_and_mail_reach_a_second_guest_through_the_home(home, guest, project):
    with Host(RHIZO_PROJECT=project) as carol:
        open_gateway(carol, "carol")
        code = home.call("peers.invite", name=project)["code"]
        carol.call("peers.join", code=code)
        home.call("peers.allow", host=project, coordination=True)
        carol.call("peers.home", host="alice")
        ann, ben, cat = home.agent("ann"), guest.agent("ben"), carol.agent("cat")
        await_agent(guest, relayed := f"cat+{project}@alice")
        sent = ben.call("mail.announce", event="review-request", detail="Look, @ann@alice")
        assert (sent["recipients"], sent["named"]) == (["ann@alice", relayed], ["ann@alice"])
        assert not receive(ann)["quiet"]
        heard = receive(cat)
        assert (heard["from"], heard["quiet"]) == ("ben+bob@alice", True)
        cat.call("mail.reply", reply_to=heard["id"], body="Seen.")
        assert receive(ben)["from"] == relayed

        cat.call("lock.acquire", name="db", ttl=3600)
        assert holders(guest) == {"db": relayed}
        send(ben, f"cat@{project}", "as the home writes it")
        assert receive(cat)["body"] == "as the home writes it"
        home("peers", "revoke", project)
        await_state(carol, "alice", "revoked")
        assert "revoked" in receive(cat)["body"]
        assert "peers home --clear" in carol("lock", "x", code=1).err


def test_a_backlog_leaves_in_runs_in_order_and_stops_at_a_full_inbox(own, new_host):
    far = new_host(RHIZO_MAX_INBOX_MESSAGES="150")
    open_gateway(own, "near"), open_gateway(far, "far")
    pair_up(own, far)
    writer, reader = own.agent("writer"), far.agent("reader")
    own.call("gateway.configure", mode="off")
    for number in range(220):
        send(writer, "reader@far", str(number))
    own.call("gateway.configure", mode="lan")
    until(lambda: peer(own, "far")["outbox"] == 70)
    read = []
    until(lambda: read.extend(drain(reader)) or len(read) >= 220)
    assert [int(each["body"]) for each in read] == list(range(220))
