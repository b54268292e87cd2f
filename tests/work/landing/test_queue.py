"""From a commit to the branch: the merge, the gate, the task and the commands."""

import pytest

from tests.app.mcp.support import Server
from tests.harness.adapters.support import Window
from tests.support.host import has_ended, kill, until
from tests.work.landing.support import HeldGate, Shop


def test_a_fast_forward_and_then_a_merge_land_and_the_checkout_follows(rhizo):
    shop = Shop(rhizo, gate_command="test -e a")
    ann, bob = shop.author("ann"), shop.author("bob")
    first = ann.land({"a": "ann\n", "sub/new": "new\n"})
    assert (first["state"], first["tip"], first["gate"]) == ("landed", ann.head, "test -e a")
    second = bob.land({"b": "bob\n"})
    assert (second["commit"], second["tip"]) == (bob.head, shop.tip)
    assert shop.git("rev-parse", "main^@").split() == [ann.head, bob.head]
    assert (shop.read("a"), shop.read("b"), shop.git("status", "-s")) == ("ann\n", "bob\n", "")
    assert (shop.path / "sub/new").stat().st_mode == (ann.path / "sub/new").stat().st_mode
    assert ann.mail("merged")["from"] == "bob"


def test_a_conflict_or_a_pair_that_is_red_together_moves_nothing(rhizo):
    shop = Shop(rhizo, gate_command="if [ -e x -a -e y ]; then echo both are there; exit 1; fi")
    ann, bob, cy = map(shop.author, ("ann", "bob", "cy"))
    tip = ann.land({"a": "ann\n", "x": ""})["tip"]
    assert bob.land({"a": "bob\n"})["files"] == ["a"]
    assert bob.mail("landing")["body"].endswith("\na")
    assert cy.land({"y": ""})["state"] == "failed"
    assert "both are there" in cy.mail("landing")["body"]
    assert shop.tip == tip
    assert cy.land({"y": None, "z": ""})["state"] == "landed"


def test_a_branch_that_moves_during_the_gate_is_merged_and_checked_again(rhizo):
    gate = HeldGate(rhizo)
    shop = Shop(rhizo, gate_command=gate.command)
    ann = shop.author("ann")
    landing = ann.submit({"a": "ann\n"})
    gate.await_run()
    persons = shop.commit({"b": "person\n"})
    later = ann.commit({"later": ""})
    gate.release()
    assert ann.outcome(landing)["state"] == "landed"
    assert shop.git("rev-parse", "main^@").split() == [persons, landing["commit"]]
    assert (len(gate.pids), ann.head) == (2, later)


def test_cancelling_stops_the_gate_and_a_repeat_joins_the_open_landing(rhizo, refused):
    gate = HeldGate(rhizo)
    shop = Shop(rhizo, gate_command=gate.command)
    ann, tip = shop.author("ann"), shop.tip
    landing = ann.submit({"a": "ann\n"})
    gate.await_run()
    assert ann.submit()["id"] == landing["id"]
    with refused("not_author"):
        Window(rhizo, name="eve", cwd=shop.path).start().shell().call(
            "land.cancel", id=landing["id"]
        )
    assert ann.call("land.cancel", id=landing["id"])["state"] == "cancelled"
    until(lambda: has_ended(gate.pids[0]))
    assert shop.tip == tip
    gate.release()
    landed = ann.land()
    with refused("landing_ended"):
        ann.call("land.cancel", id=landed["id"])


def test_landing_completes_the_task_and_a_failure_keeps_it(rhizo, refused):
    shop = Shop(rhizo, gate_command="test ! -e red")
    ann, bob = shop.author("ann"), shop.author("bob")
    ann.call("task.create", id="schema")
    ann.call("task.create", id="api", depends_on=["schema"])
    ann.call("task.claim", id="schema")
    with refused("not_holder"):
        bob.submit({"b": "bob\n"}, task="schema")
    assert ann.land({"red": ""}, task="schema")["state"] == "failed"
    assert ann.call("task.current")["id"] == "schema"
    ann.land({"red": None, "a": "ann\n"}, task="schema")
    task = ann.call("task.get", id="schema")
    assert (task["state"], task["commit"], task["gate"]) == ("COMPLETED", shop.tip, "passed")
    assert ann.call("task.get", id="api")["state"] == "QUEUED"


def test_cancelling_a_task_names_its_landing_and_tells_a_shell_that_holds_it(rhizo):
    ann = Shop(rhizo).author("ann")
    ann.call("task.create", id="api")
    ann.call("task.claim", id="api")
    landing = ann.submit({"a": "ann\n"}, task="api", reviewer="human")
    assert f"land cancel {landing['id']}" in rhizo("task", "cancel", "api", cwd=ann.path).err
    assert "rhizoctl task get api" in ann.mail("notice")["body"]


def test_a_landing_completes_no_task_of_the_repository_that_a_terminal_came_from(rhizo):
    shop, blog = Shop(rhizo), Shop(rhizo, name="blog")
    ann, ours = blog.author("ann"), {"owner": rhizo.owner()}
    ann.commit({"a": "ann\n"})
    rhizo("open", "me", cwd=shop.path, **ours)
    project = rhizo("config", "get", "project", cwd=shop.path, **ours).text
    rhizo("task", "create", "fix", cwd=shop.path, **ours)
    refusal = rhizo("land", "--task", "fix", cwd=ann.path, code=None, **ours)
    assert "is not its repository" in refusal.err and blog.tip != ann.head
    rhizo("--project", project, "land", "--task", "fix", cwd=ann.path, **ours)
    assert blog.tip == ann.head


def test_a_remotes_branch_is_not_made_a_local_one(rhizo, refused):
    shop = Shop(rhizo, land_branch="origin/main")
    shop.git("update-ref", "refs/remotes/origin/main", "HEAD")
    with refused("no_branch"):
        shop.author("ann").submit({"a": "ann\n"})
    assert not shop.git("branch", "--list", "origin/main")


def test_what_cannot_be_submitted_is_refused_with_its_cause(rhizo, refused):
    shop = Shop(rhizo)
    ann = shop.author("ann")
    with refused("no_repository"):
        rhizo.call("land.submit")
    with refused("nothing_to_land"):
        ann.submit()
    ann.commit({"a": "ann\n"})
    ann.write({"b": "edited\n", "forgotten": ""})
    with refused("uncommitted_changes") as caught:
        ann.submit()
    assert caught.value.message.endswith("b, forgotten.")
    with refused("unknown_landing"):
        ann.call("land.diff", id="land_0")
    with refused("landing_off"):
        Shop(rhizo, name="blog", land_branch=None).author("bob").submit({"a": "bob\n"})


def test_a_missing_branch_is_created_and_never_from_the_authors_own_work(rhizo):
    shop = Shop(rhizo, land_branch="team/next", gate_command="test ! -e red")
    base = shop.tip
    shop.git("switch", "-c", "feature")
    shop.commit({"red": ""})
    person = rhizo.client("pat", cwd=str(shop.path))
    assert person.call("land.wait", id=person.call("land.submit")["id"])["state"] == "failed"
    assert shop.git("rev-parse", "team/next") == base
    assert shop.author("ann").land({"a": "ann\n"})["tip"] == shop.git("rev-parse", "team/next")
    assert (shop.tip, shop.read("a")) == (base, "a\n")


@pytest.mark.slow
def test_the_commands(rhizo):
    shop = Shop(rhizo)
    ann, bob = shop.author("ann"), shop.author("bob")
    ann.commit({"a": "ann\n", "sub/file": ""})
    landed = rhizo("--agent-name", "ann", "land", cwd=ann.path / "sub")
    assert landed.text.startswith("LANDED") and "Nothing was checked" in landed.text
    bob.commit({"a": "bob\n"})
    conflict = rhizo("land", "--json", "--agent-name", "bob", cwd=bob.path, code=1).json
    assert (conflict["agent"], conflict["state"], conflict["commit"]) == (
        "bob",
        "conflict",
        bob.head,
    )
    queued = rhizo("land", "--no-wait", "--reviewer", "ann", "-j", cwd=bob.path).json
    assert "+bob" in rhizo("land", "diff", queued["id"]).out
    rhizo("--agent-name", "ann", "land", "reject", queued["id"], "--body", "No", cwd=ann.path)
    listed = rhizo("land", "list", "--json", cwd=shop.path).json
    assert [each["state"] for each in listed] == ["landed", "conflict", "rejected"]
    assert queued["id"] in rhizo("land", "list", cwd=shop.path).out


@pytest.mark.slow
def test_all_of_it_works_through_mcp(rhizo):
    shop = Shop(rhizo, gate_command="test -e a")
    ann, bob = shop.author("ann"), shop.author("bob")
    author, reviewer = Server(rhizo, "coder", cwd=ann.path), Server(rhizo, "critic", cwd=bob.path)
    ann.commit({"a": "ann\n"})
    landing = author("land", reviewer="critic").json
    assert landing["id"] in reviewer("inbox", "wait").text
    assert "+ann" in reviewer("land", "diff", id=landing["id"]).json["diff"]
    assert "own_landing" in author("land", "approve", id=landing["id"]).text
    reviewer("land", "approve", id=landing["id"])
    assert "has landed" in author("inbox", "wait").text
    assert [each["tip"] for each in author("land", "list").json] == [shop.tip]


def test_a_landing_survives_the_daemons_death_and_keeps_its_task(own):
    gate = HeldGate(own)
    shop = Shop(own, gate_command=gate.command)
    ann, owner = shop.author("ann"), own.owner()
    ann.commit({"a": "ann\n"})
    ann.call("task.create", id="t")
    as_worker = {"cwd": ann.path, "owner": owner, "env": {"RHIZO_AGENT_NAME": "worker"}}
    own("task", "claim", "t", "--lease", "4", **as_worker)
    waiting = own.start("land", "--task", "t", "--json", **as_worker)
    gate.await_run()
    ends = ann.call("task.get", id="t")["lease"]["expires_at"]
    until(lambda: ann.call("task.get", id="t")["lease"]["expires_at"] > ends + 1, "a renewal")
    kill(own.status["pid"])
    gate.await_run(2)
    assert has_ended(gate.pids[0])
    gate.release()
    assert waiting.finish().json["tip"] == shop.tip == ann.head
    assert ann.call("task.get", id="t")["state"] == "COMPLETED"


def test_two_daemons_on_one_server_each_land_in_their_own_clone(own, new_host, refused):
    here = Shop(own)
    shared = {"RHIZO_REDIS_URL": own.status["store"]["url"], "RHIZO_SECRET": own("get-secret").text}
    there = Shop(new_host(**shared, RHIZO_HOSTNAME="there"))
    ann, bob = here.author("ann"), there.author("bob")
    ann.call("task.create", id="t")
    waiting, tip = ann.submit({"a": "ann\n"}, reviewer="human"), here.tip
    with refused("unknown_landing"):
        bob.call("land.approve", id=waiting["id"])
    with refused("unknown_reviewer"):
        bob.submit({"b": "bob\n"}, reviewer="ann")
    assert bob.land(task="t")["tip"] == there.tip == ann.call("task.get", id="t")["commit"]
    assert (here.tip, [each["id"] for each in ann.call("land.list")]) == (tip, [waiting["id"]])
