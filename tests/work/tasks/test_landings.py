"""A task and its landings tell the same story."""

import pytest

from tests.support.attention import await_item, await_nothing, needs, overview
from tests.support.host import drain, kill, until
from tests.support.terminal import Terminal
from tests.work.landing.support import HeldGate, Shop
from tests.work.tasks.support import task_when, worker_in


@pytest.fixture
def shop(rhizo):
    return Shop(rhizo, land_review="human")


@pytest.fixture
def lead(rhizo, shop):
    return rhizo.agent("lead", cwd=str(shop.path))


def in_review(shop, lead):
    """Ana claims a new task `a`, and submits her work on it."""
    ana = shop.author("ana")
    lead.call("task.create", id="a", spec="Red.")
    ana.call("task.claim", id="a")
    return ana, ana.submit({"a": "red"}, task="a")


def test_a_task_in_review_goes_to_nobody_when_its_author_closes(rhizo, shop, lead, refused):
    ana, landing = in_review(shop, lead)
    ana.call("agent.close")
    task = task_when(lead, "a", lease=None)
    assert (task["state"], task["stage"]) == ("IN_PROGRESS", "in_review")
    assert (task["owner"], task["landing"]) == ("ana", landing["id"])
    with refused("no_task"):
        lead.call("task.next")
    with refused("held"):
        lead.call("task.claim", id="a")
    assert overview(lead)["stages"] == {"in_review": 1}

    lead.call("land.reject", id=landing["id"], body="Use the other table.")
    task_when(lead, "a", stage="ready")
    assert "Use the other table." in " ".join(lead.call("task.next")["notes"])


def test_a_cancelled_task_that_lands_is_completed_for_wait_too(shop, lead, refused):
    ana, landing = in_review(shop, lead)
    lead.call("task.cancel", id="a")
    with refused("task_cancelled"):
        lead.call("task.wait")
    lead.call("land.approve", id=landing["id"])
    assert ana.outcome(landing)["state"] == "landed"
    assert lead.call("task.get", id="a")["state"] == "COMPLETED"
    assert lead.call("task.wait") == lead.call("task.wait", ids=["a"]) == {"completed": ["a"]}


@pytest.mark.parametrize(
    ("method", "change", "completes"),
    [
        ("task.edit", {"spec": "Blue."}, False),
        ("task.edit", {"title": "Paint it blue"}, False),
        ("task.reopen", {"note": "Blue too."}, False),
        ("task.edit", {"spec": "Red.", "target": "ana"}, True),
    ],
)
def test_a_landing_completes_only_the_revision_that_it_was_for(
    shop, lead, method, change, completes
):
    ana, landing = in_review(shop, lead)
    lead.call(method, change, id="a")
    lead.call("land.approve", id=landing["id"])
    assert ana.outcome(landing)["tip"] == shop.tip
    assert lead.call("task.get", id="a")["stage"] == ("completed" if completes else "working")
    if not completes:
        assert "was changed after you submitted" in ana.mail("landing")["body"]
        rest = ana.submit({"a": "blue"}, task="a")
        lead.call("land.approve", id=rest["id"])
        task_when(lead, "a", stage="completed")


def test_the_history_has_every_landing_and_verdict(rhizo, shop, lead):
    ana, first = in_review(shop, lead)
    lead.call("land.reject", id=first["id"], body="Too red.")
    ana.outcome(first)
    second = ana.submit({"a": "pink"}, task="a")
    lead.call("land.approve", id=second["id"])
    history = task_when(lead, "a", stage="completed")["history"]
    assert [(each["agent"], each["text"]) for each in history if each["kind"] == "verdict"] == [
        ("lead", f"{first['id']} was rejected. Too red."),
        ("lead", f"{second['id']} was approved."),
        ("", f"{second['id']} landed as {shop.tip[:12]}. Nothing was checked."),
    ]


def test_a_reviewer_is_pointed_to_the_task(rhizo):
    shop = Shop(rhizo, land_review="rev")
    reviewer = shop.author("rev")
    in_review(shop, reviewer.client)
    assert "task 'a', whose history comes with the diff" in reviewer.mail("review-request")["body"]


def test_a_holders_lease_is_renewed_for_just_as_long_as_its_landing_takes(rhizo):
    gate = HeldGate(rhizo)
    shop = Shop(rhizo, gate_command=gate.command)
    ana = shop.author("ana")
    ana.call("task.create", id="a")
    ana.commit({"a": "red"})
    ana.call("task.claim", id="a")
    landing = ana.submit(task="a")
    ends_at = ana.call("task.progress", id="a", lease=3)["lease"]["expires_at"]
    assert ana.call("task.get", id="a")["stage"] == "landing"
    until(lambda: ana.call("task.get", id="a")["lease"]["expires_at"] > ends_at, "a renewal")
    ana.call("land.cancel", id=landing["id"])
    task_when(ana.client, "a", state="ORPHANED")


def test_a_dependant_in_another_clone_is_told_that_it_lacks_the_landed_code(rhizo):
    shop = Shop(rhizo)
    shop.git("clone", "--quiet", shop.path, clone := rhizo.cwd / "elsewhere" / "shop")
    rhizo("config", "trust", cwd=clone)
    ana, ben = shop.author("ana"), rhizo.agent("ben", cwd=str(clone))
    ana.call("task.create", id="a")
    for name in ("far", "near"):
        ana.call("task.create", id=name, depends_on=["a"])
    assert ana.land({"a": "red"}, task="a")["state"] == "landed"
    (note,) = ben.call("task.claim", id="far")["notes"]
    assert f"Task 'a' landed as {shop.tip[:12]}" in note and "You lack that commit" in note
    (note,) = ana.call("task.claim", id="near")["notes"]
    assert note.startswith("Your worktree has the work")


class TestUnnoticedFailure:
    @pytest.fixture
    def shop(self, rhizo):
        rhizo.env["RHIZO_PROJECT"] = "shop"
        gate = HeldGate(rhizo)
        shop = Shop(rhizo, gate_command=f"{gate.command}; echo it is bad; test ! -e bad")
        shop.gate = gate
        return shop

    def test_it_is_an_item_after_the_persons_terminal_has_closed(self, rhizo, shop):
        pat, terminal = shop.author("pat"), Terminal(rhizo)
        pat.commit({"bad": ""})
        terminal(f"cd {pat.path} && rhizoctl land --no-wait")
        kill(terminal.shell.pid)
        shop.gate.release()
        item = await_item(rhizo, "stalled", "did not land")
        assert "it is bad" in item["text"]
        rhizo("answer", item["id"], "--dismiss")
        assert not needs(rhizo)

    def test_it_goes_once_it_is_read_or_superseded_and_never_comes_if_watched(self, rhizo, shop):
        pat = shop.author("pat")
        shop.gate.release()
        assert pat.land({"bad": "1"})["state"] == "failed"
        assert not needs(rhizo)
        pat.submit({"bad": "2"})
        await_item(rhizo, "stalled", "did not land")
        drain(pat.client)
        await_nothing(rhizo)
        pat.submit({"bad": "3"})
        await_item(rhizo, "stalled", "did not land")
        assert pat.land({"bad": None, "good": ""})["state"] == "landed"
        assert not needs(rhizo)

    def test_a_session_is_woken_instead_unless_it_has_gone(self, rhizo, shop):
        ana, anas = worker_in(shop, "ana")
        anas.commit({"bad": ""})
        ana.call("land.submit")
        shop.gate.release()
        until(lambda: ana.call("mail.peek"), "the outcome")
        assert not needs(rhizo, "stalled")
        kill(ana.process.pid)
        await_item(rhizo, "stalled", "did not land")
