import pytest

from tests.harness.adapters.support import Window
from tests.support.host import drain, has_ended
from tests.work.landing.support import HeldGate, RunCounter, Shop

pytestmark = pytest.mark.slow


def test_approval_is_of_one_commit_and_survives_the_branch_moving(rhizo, refused):
    shop = Shop(rhizo, land_review="@qa")
    ann, bob = shop.author("ann", "qa"), shop.author("bob", "qa")
    landing = ann.submit({"a": "ann\n"})
    assert (landing["state"], landing["reviewer"]) == ("in_review", "bob")
    assert landing["id"] in bob.mail("review-request")["body"]
    with refused("own_landing"):
        ann.call("land.approve", id=landing["id"])
    ann.commit({"unreviewed": ""})
    shop.commit({"b": "person\n"})
    diff = bob.call("land.diff", id=landing["id"])["diff"]
    assert "+ann" in diff and "person" not in diff and "unreviewed" not in diff
    bob.call("land.approve", id=landing["id"])
    assert ann.outcome(landing)["state"] == "landed"
    assert not (shop.path / "unreviewed").exists()
    assert ann.submit()["state"] == "in_review"


def test_a_commit_that_was_rejected_or_is_in_review_cannot_ride_in_another_landing(rhizo):
    shop = Shop(rhizo)
    ann, bob, cy = map(shop.author, ("ann", "bob", "cy"))
    part = ann.commit({"part": ""})
    landing = ann.submit({"a": "ann\n"}, reviewer="bob")
    cy.git("merge", part)
    carrier = cy.submit({"c": ""})
    assert (carrier["state"], carrier["reviewer"]) == ("in_review", "bob")
    cy.call("land.cancel", id=carrier["id"])
    bob.call("land.reject", id=landing["id"], body="It needs a test")
    feedback = ann.mail("review-feedback")
    assert (feedback["from"], feedback["body"]) == ("bob", "It needs a test")
    fixed = ann.submit({"test": ""})
    assert fixed["state"] == "in_review"
    bob.call("land.approve", id=fixed["id"])
    assert ann.outcome(fixed)["state"] == ann.land({"more": ""})["state"] == "landed"


def test_a_rejection_stops_a_queued_landing_that_carries_the_commit(rhizo):
    gate = HeldGate(rhizo)
    shop = Shop(rhizo, gate_command=gate.command)
    ann, bob, tip = shop.author("ann"), shop.author("bob"), shop.tip
    first = ann.submit({"a": "ann\n"}, reviewer="bob")
    second = ann.submit({"b": "ann\n"})
    bob.call("land.approve", id=second["id"])
    gate.await_run()
    bob.call("land.reject", id=first["id"], body="No")
    gate.release()
    session = Window(rhizo, name="eve", cwd=shop.path).start().shell()
    assert session.call("land.wait", id=second["id"])["state"] == "in_review"
    assert shop.tip == tip


def test_a_session_cannot_approve_itself_under_another_name(rhizo, refused):
    shop = Shop(rhizo, land_review=True)
    ann = shop.author("ann")
    ann.commit({"a": "ann\n"})
    session = Window(rhizo, name="coder", cwd=ann.path).start().shell()
    landing = session.call("land.submit")
    assert landing["reviewer"] == "human"
    with refused("own_landing"):
        session.call("land.approve", id=landing["id"], agent="someone-else")
    session.call("agent.open", agent="renamed")
    assert ann.now(landing)["agent"] == "renamed"
    with refused("own_landing"):
        session.call("land.approve", id=landing["id"])


def test_a_reviewer_must_be_known_and_another(rhizo, refused):
    ann = Shop(rhizo).author("ann")
    with refused("unknown_reviewer"):
        ann.submit({"a": "ann\n"}, reviewer="nobody")
    with refused("own_landing"):
        ann.submit(reviewer="ann")
    assert ann.submit(reviewer="@nobody")["reviewer"] == "human"


def test_a_chosen_reviewer_that_goes_is_replaced(rhizo):
    shop = Shop(rhizo)
    ana, others = shop.author("ana"), {name: shop.author(name, "qa") for name in ("ben", "cleo")}
    landing = ana.submit({"a": "ana's\n"}, reviewer="@qa")
    others.pop(landing["reviewer"]).call("agent.close")
    (other,) = others.values()
    assert landing["id"] in other.mail("review-request")["subject"]


def test_amending_does_not_shake_off_a_review(rhizo):
    shop = Shop(rhizo)
    ann, bob = shop.author("ann"), shop.author("bob")
    first = ann.submit({"a": "ann\n"}, reviewer="bob")
    bob.call("land.reject", id=first["id"], body="No")
    for message in ("Reworded after a rejection", "Reworded in review"):
        ann.git("commit", "--amend", "--message", message)
        again = ann.submit()
        assert (again["state"], again["reviewer"]) == ("in_review", "bob")
    bob.call("land.approve", id=again["id"])
    assert ann.outcome(again)["state"] == ann.land({"more": ""})["state"] == "landed"


def test_a_review_follows_its_task_and_no_other(rhizo):
    shop = Shop(rhizo)
    ann, bob, cy = map(shop.author, ("ann", "bob", "cy"))
    for task in ("api", "docs"):
        ann.call("task.create", id=task)
    rejected = ann.submit({"a": "ann\n"}, task="api", reviewer="bob")
    bob.call("land.reject", id=rejected["id"], body="No")
    assert cy.submit({"a": "cy\n"}, task="api")["state"] == "in_review"
    ann.git("reset", "--hard", "main")
    assert ann.land({"docs": ""}, task="docs")["state"] == "landed"


@pytest.mark.parametrize("how", ["amended", "committed afresh"])
def test_rejected_work_needs_review_under_any_task_and_on_any_branch(rhizo, how):
    shop = Shop(rhizo)
    ann, bob = shop.author("ann"), shop.author("bob")
    for task in ("api", "docs"):
        ann.call("task.create", id=task)
    code = "".join(f"a line of the rejected work, number {n}\n" for n in range(10))
    ann.write({"a": code})
    ann.git("commit", "-am", "Add the API", "--date", "2020-01-01")
    bob.call("land.reject", id=ann.submit(task="api", reviewer="bob")["id"], body="No")
    ann.git("branch", "--move", "another")
    if how == "amended":
        ann.write({"a": "quite different\n"})
        ann.git("commit", "-a", "--amend", "--no-edit")
    else:
        ann.git("reset", "--hard", "main")
        ann.commit({"moved": f"{code}and one more\n"})
    shop.git("reflog", "expire", "--expire=now", "--all")
    shop.git("gc", "--quiet", "--prune=now")
    again = ann.submit(task="docs")
    assert (again["state"], again["reviewer"]) == ("in_review", "bob")


def test_a_session_decides_only_its_own_reviews_and_never_the_persons(rhizo, refused):
    shop = Shop(rhizo)
    ann, bob, _ = map(shop.author, ("ann", "bob", "cy"))
    eve, qa = (Window(rhizo, name=name, cwd=shop.path).start().shell() for name in ("eve", "qa"))
    for_person = ann.submit({"a": "ann\n"}, reviewer="human")["id"]
    for_cy = bob.submit({"b": "bob\n"}, reviewer="cy")["id"]
    for landing, claimed in ((for_person, None), (for_cy, None), (for_cy, "cy")):
        with refused("not_reviewer"):
            eve.call("land.approve", id=landing, agent=claimed)
        with refused("not_reviewer"):
            eve.call("land.reject", id=landing, agent=claimed, body="No")
    for_qa = shop.author("di").submit({"d": ""}, reviewer="qa")["id"]
    assert qa.call("land.approve", id=for_qa)["decided_by"] == "qa"


def test_an_agent_is_asked_only_about_what_has_passed_and_gets_its_task_and_verdict(rhizo):
    runs = RunCounter(rhizo)
    shop = Shop(rhizo, gate_command=f"{runs.command}; test ! -e red", land_review="bob")
    ann, bob = shop.author("ann"), shop.author("bob")
    ann.call("task.create", id="t", title="Add a", spec="Two lines\ndiff --git a/x b/x")
    assert ann.land({"red": ""}, task="t")["state"] == "failed"
    assert not drain(bob.client)
    landing = ann.submit({"red": None, "a": "ann\n"}, task="t")
    request = bob.mail("review-request")["body"]
    assert landing["id"] in request and "It passed `" in request
    shown = rhizo("land", "diff", landing["id"]).out
    assert "title: Add a" in shown and "\n    diff --git a/x" in shown and "+ann" in shown
    assert " failed. The gate" in shown and "Gate: It passed `" in shown
    before = runs.runs
    bob.call("land.approve", id=landing["id"])
    assert (ann.outcome(landing)["state"], runs.runs) == ("landed", before)


def test_a_change_for_a_reviewer_is_checked_alone_and_an_early_decision_counts(rhizo):
    gate = HeldGate(rhizo)
    shop = Shop(rhizo, gate_command=gate.command)
    ann, bob, cy, di = map(shop.author, ("ann", "bob", "cy", "di"))
    rejected = ann.submit({"a": ""}, reviewer="bob")
    gate.await_run()
    approved, undecided = cy.submit({"c": ""}, reviewer="bob"), di.submit({"d": ""}, reviewer="bob")
    plain = bob.submit({"b": ""})
    assert "not been through the gate" in bob.call("land.diff", id=approved["id"])["verdict"]
    bob.call("land.approve", id=approved["id"])
    assert bob.call("land.reject", id=rejected["id"], body="No")["state"] == "rejected"
    assert has_ended(gate.pids[0])
    gate.release()
    assert cy.outcome(approved)["state"] == bob.outcome(plain)["state"] == "landed"
    assert [run["landings"] for run in di.when(undecided, "in_review")["runs"]] == [
        [undecided["id"]]
    ]
    assert undecided["id"] in bob.mail("review-request")["subject"]


def test_a_commit_whose_review_is_yet_to_be_asked_for_cannot_ride_in_another_landing(rhizo):
    gate = HeldGate(rhizo)
    shop = Shop(rhizo, gate_command=gate.command)
    ann, _, tip = shop.author("ann"), shop.author("bob"), shop.tip
    ann.submit({"a": "ann\n"}, reviewer="bob")
    carrier = ann.submit({"b": "ann\n"})
    gate.release()
    assert (ann.when(carrier, "in_review")["reviewer"], shop.tip) == ("bob", tip)


def test_a_review_that_was_asked_for_outlasts_a_failure_of_the_gate(rhizo):
    shop = Shop(rhizo, gate_command="test ! -e red")
    ann, _ = shop.author("ann"), shop.author("bob")
    assert ann.land({"red": ""}, reviewer="bob")["state"] == "failed"
    assert ann.when(ann.submit({"red": None, "a": "ann\n"}), "in_review")["reviewer"] == "bob"
