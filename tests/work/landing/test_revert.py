"""`land revert` undoes one landing through the queue, and reopens its task."""

import pytest

from tests.harness.adapters.support import Window
from tests.support.attention import await_item
from tests.support.terminal import Terminal
from tests.work.landing.support import HeldGate, Shop, queue_up

pytestmark = pytest.mark.slow


def revert(author, landing, **params):
    return author.outcome(author.call("land.revert", params, id=landing["id"]))


def landed_task(shop):
    ann = shop.author("ann")
    ann.call("task.create", id="t")
    ann.call("task.create", id="after", depends_on=["t"])
    ann.commit({"a": "ann\n"})
    return ann, ann.land({"new": ""}, task="t")


def test_without_a_note_the_task_is_stalled_until_the_person_says_what_next(rhizo, refused):
    shop = Shop(rhizo, gate_command="true")
    before = shop.git("rev-parse", "main:")
    ann, landing = landed_task(shop)
    undone = rhizo("land", "revert", landing["id"], "--json", cwd=shop.path).json
    assert (undone["state"], undone["reverts"], undone["gate"]) == ("landed", landing["id"], "true")
    assert shop.git("rev-parse", "main:") == before and not shop.git("status", "--short")
    task = ann.call("task.get", id="t")
    assert (task["stage"], task["stalled"], task["commit"]) == (
        "stalled",
        "its landing was reverted",
        "",
    )
    assert ann.call("task.get", id="after")["stage"] == "blocked"
    await_item(ann, "stalled", "task reopen t --note")
    with refused("no_task"):
        ann.call("task.next")
    with refused("nothing_to_land"):
        revert(ann, landing)
    ann.call("task.reopen", id="t", note="Keep a")
    assert ann.call("task.next")["note"] == "Keep a"


def test_with_a_note_the_task_is_ready_and_the_work_can_be_brought_back(rhizo):
    shop = Shop(rhizo)
    ann, landing = landed_task(shop)
    undone = revert(ann, landing, note="It broke the report")
    task = ann.call("task.next")
    assert (task["id"], task["note"]) == ("t", "It broke the report")
    assert f"git revert {undone['commit'][:12]}" in " ".join(task["notes"])
    ann.git("merge", "main")
    ann.git("revert", "--no-edit", undone["commit"])
    assert ann.land({"more": ""}, task="t")["state"] == "landed" and shop.read("a") == "ann\n"


def test_one_member_of_a_batch_is_undone_and_the_others_stay(rhizo):
    gate = HeldGate(rhizo)
    shop = Shop(rhizo, gate_command=gate.command)
    ann, landings = queue_up(shop, gate, *({name: name} for name in "wxyz"))
    gate.release()
    ann.outcome(landings[-1])
    assert revert(ann, landings[2])["state"] == "landed"
    assert [name for name in "wxyz" if (shop.path / name).exists()] == ["w", "x", "z"]


def test_one_that_came_in_by_hand_is_undone_too(rhizo):
    shop = Shop(rhizo)
    ann = shop.author("ann")
    waiting = ann.submit({"a": "ann\n"}, reviewer="human")
    shop.commit({"b": "person\n"})
    shop.git("merge", "--no-edit", "ann")
    shop.author("bob").land({"c": ""})
    assert revert(ann, ann.outcome(waiting))["state"] == "landed"
    assert (shop.read("a"), shop.read("b")) == ("a\n", "person\n")


@pytest.mark.parametrize(
    ("later", "state"), [({"a": "bob\n"}, "conflict"), ({"uses": ""}, "failed")]
)
def test_a_revert_that_does_not_land_leaves_the_task_completed(rhizo, later, state):
    shop = Shop(rhizo, gate_command="test -e new -o ! -e uses")
    ann, landing = landed_task(shop)
    tip = shop.author("bob").land(later)["tip"]
    assert (revert(ann, landing)["state"], shop.tip) == (state, tip)
    assert ann.call("task.get", id="t")["stage"] == "completed"


def test_what_is_not_on_the_branch_cannot_be_reverted(rhizo, refused):
    shop = Shop(rhizo)
    ann = shop.author("ann")
    landing = ann.land({"a": "ann\n"})
    with refused("not_landed"):
        revert(ann, ann.submit({"b": "ann\n"}, reviewer="human"))
    shop.git("reset", "--hard", "main~")
    with refused("not_landed"):
        revert(ann, landing)


def test_only_the_persons_own_revert_needs_no_review(rhizo, refused):
    shop = Shop(rhizo)
    ann, bob = shop.author("ann"), shop.author("bob")
    bob.call("land.approve", id=(landing := ann.submit({".mcp.json": "{}"}))["id"])
    ann.outcome(landing)
    session = Window(rhizo, name="eve", cwd=shop.path).start().shell()
    for agent in (session, bob):
        waiting = agent.call("land.revert", id=landing["id"])
        assert (waiting["state"], waiting["reviewer"]) == ("in_review", "human")
        with refused("already_submitted"):
            revert(ann, landing)
        agent.call("land.cancel", id=waiting["id"])
    assert "LANDED" in Terminal(rhizo)(f"rhizoctl land revert {landing['id']}").out


@pytest.mark.parametrize(("undone", "left"), [(1, "xz"), (2, "xy")])
def test_of_stacked_landings_only_the_one_is_undone(rhizo, undone, left):
    gate = HeldGate(rhizo)
    shop = Shop(rhizo, gate_command=gate.command)
    ann, bob = shop.author("ann"), shop.author("bob")
    landings = [
        ann.submit({"x": ""}),
        ann.submit({"y": ""}, reviewer="human"),
        ann.submit({"z": ""}),
    ]
    bob.call("land.approve", id=landings[2]["id"])
    gate.release()
    assert ann.outcome(landings[1])["state"] == "landed"
    assert revert(ann, landings[undone])["state"] == "landed"
    assert "".join(name for name in "xyz" if (shop.path / name).exists()) == left
