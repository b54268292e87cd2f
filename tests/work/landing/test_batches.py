"""Waiting changes are checked together, and a red batch is split, with a real daemon and git."""

import pytest

from tests.support.attention import overview
from tests.support.host import drain, has_ended, until
from tests.support.marks import full_only
from tests.work.landing.support import HeldGate, RunCounter, Shop, add_hook, queue_up, tips_of

pytestmark = pytest.mark.slow


@pytest.fixture
def gate(rhizo):
    return HeldGate(rhizo)


def shop_with(rhizo, gate, files=None, test="test ! -e red", **settings):
    """A shop whose gate also notes each commit that passes."""
    command = f"{gate.command}; {test} && git rev-parse HEAD >> {rhizo.folder}/passed"
    return Shop(rhizo, files, gate_command=command, **settings)


def outcomes(shop, gate, author, landings):
    gate.release()
    ended = [author.outcome(each) for each in landings]
    passed = (shop.host.folder / "passed").read_text().split()
    assert set(tips_of(shop)[1:]) <= set(passed), "the branch pointed at a tree that never passed"
    return ended


def states_of(ended):
    return [each["state"] for each in ended]


def test_sixteen_green_changes_take_three_runs_and_are_merged_one_by_one(rhizo, gate):
    shop = shop_with(rhizo, gate)
    ann, landings = queue_up(shop, gate, *({f"f{n}": ""} for n in range(16)))
    ended = outcomes(shop, gate, ann, landings)
    assert (states_of(ended), len(gate.pids)) == (["landed"] * 16, 3)
    assert [len(each["runs"][0]["landings"]) for each in ann.call("land.list")] == [
        1,
        *[8] * 8,
        *[7] * 7,
    ]
    assert "in a batch of 8" in ended[1]["detail"] and ended[1]["tip"] == tips_of(shop)[2]
    parents = shop.git(
        "log", "--first-parent", "--reverse", "--format=%P", f"{ended[0]['tip']}..main"
    )
    assert [line.split()[1] for line in parents.splitlines()] == [e["commit"] for e in ended[1:]]
    assert tips_of(shop)[1] == ended[0]["commit"] and not shop.git("status", "--short")


@pytest.mark.parametrize("red", [0, 15, *full_only(5, 8)])
def test_one_red_change_among_sixteen_is_the_only_one_blamed(rhizo, gate, red):
    shop = shop_with(rhizo, gate)
    ann, landings = queue_up(shop, gate, *({"red" if n == red else f"f{n}": ""} for n in range(16)))
    ended = outcomes(shop, gate, ann, landings)
    assert states_of(ended) == ["failed" if n == red else "landed" for n in range(16)]
    assert len(gate.pids) <= 11 and not any(each["flaky"] for each in ended)
    failures = [each["subject"] for each in drain(ann.client) if each["subject"].endswith("failed")]
    assert failures == [f"{landings[red]['id']} failed"]


def test_of_two_that_are_red_together_the_older_lands(rhizo, gate):
    shop = shop_with(rhizo, gate, test="test ! -e x -o ! -e y")
    ann, landings = queue_up(shop, gate, {"first": ""}, {"x": ""}, {"other": ""}, {"y": ""})
    assert states_of(outcomes(shop, gate, ann, landings)) == [*["landed"] * 3, "failed"]


def test_conflicts_are_taken_out_first_and_none_is_with_a_change_that_fails(rhizo, gate):
    shop = shop_with(rhizo, gate, land_batch=2)
    changes = [{"a": "1"}, {"b": "1", "red": ""}, {"a": "2"}, {"b": "2"}, {"c": ""}]
    ann, landings = queue_up(shop, gate, *changes)
    ended = outcomes(shop, gate, ann, landings)
    assert states_of(ended) == ["landed", "failed", "conflict", "landed", "landed"]
    first_batch = ann.now(landings[1])["runs"][0]["landings"]
    assert first_batch == [landings[1]["id"], landings[4]["id"]]
    assert ann.now(landings[2])["runs"] == []


@pytest.mark.parametrize(("retries", "state"), [(None, "landed"), (0, "failed")])
def test_a_change_is_run_again_before_it_is_blamed(rhizo, retries, state):
    once = rhizo.folder / "flaked"
    shop = Shop(rhizo, gate_command=f"! mkdir {once}", gate_retries=retries)
    landing = shop.author("ann").land({"a": "ann\n"})
    assert (landing["state"], landing["flaky"]) == (state, state == "landed")
    if state == "landed":
        assert (
            "flaky" in landing["detail"] and "(flaky)" in rhizo("now", "--here", cwd=shop.path).out
        )


def test_cancelling_one_member_stops_the_run_and_the_others_land_without_it(rhizo, gate):
    shop = shop_with(rhizo, gate)
    ann, landings = queue_up(shop, gate, *({name: ""} for name in "wxyz"))
    ann.call("land.cancel", id=landings[0]["id"])
    gate.await_run(2)
    ann.call("land.cancel", id=landings[2]["id"])
    assert has_ended(gate.pids[1])
    assert states_of(outcomes(shop, gate, ann, landings)) == ["cancelled", "landed"] * 2
    assert shop.git("diff", "--name-only", tips_of(shop)[0], "main").split() == ["x", "z"]
    assert [run["outcome"] for run in ann.now(landings[1])["runs"]] == ["stopped", "passed"]


def test_a_member_that_the_persons_file_blocks_is_left_out_before_the_run(rhizo, gate):
    shop = shop_with(rhizo, gate)
    shop.write({"b": "the person's"})
    ann, landings = queue_up(shop, gate, {"w": ""}, {"x": ""}, {"b": "ann\n"}, {"z": ""})
    blocked = landings.pop(2)
    assert states_of(outcomes(shop, gate, ann, landings)) == ["landed"] * 3
    assert "b" in ann.blocked(blocked) and len(gate.pids) == 2
    shop.git("checkout", "b")
    assert ann.outcome(blocked)["state"] == "landed"


def test_a_batch_that_has_passed_is_not_run_again_while_the_branch_is_busy(rhizo, gate):
    shop = shop_with(rhizo, gate)
    ann, (first, *landings) = queue_up(shop, gate, *({name: ""} for name in "wxy"))
    ann.call("land.cancel", id=first["id"])
    gate.await_run(2)
    shop.git("bisect", "start")
    gate.release()
    assert all("bisect" in ann.blocked(each) for each in landings)
    shop.git("bisect", "reset")
    assert (states_of(outcomes(shop, gate, ann, landings)), len(gate.pids)) == (["landed"] * 2, 2)


def test_a_member_whose_files_cannot_be_written_does_not_hold_up_the_others(rhizo, gate):
    shop = shop_with(rhizo, gate, {".gitattributes": "*.big filter=f\n"})
    smudge = "case $GIT_INDEX_FILE in *rhizo-move*) exit 1;; esac; cat"
    for key, value in {"smudge": smudge, "clean": "cat", "required": "true"}.items():
        shop.git("config", f"filter.f.{key}", value)
    ann, landings = queue_up(shop, gate, {"w": ""}, {"x.big": "x"}, {"y": ""})
    stuck = landings.pop(1)
    assert states_of(outcomes(shop, gate, ann, landings)) == ["landed"] * 2
    assert ann.blocked(stuck)
    ann.call("land.cancel", id=stuck["id"])


def test_setup_runs_once_for_a_batch_and_hooks_see_every_merge(rhizo, gate):
    setups = RunCounter(rhizo)
    shop = shop_with(rhizo, gate, worktree_setup=f"{setups.command}; mkdir built")
    ann, landings = queue_up(shop, gate, *({name: ""} for name in "wxyz"))
    add_hook(shop, "pre-merge-commit", f"ls built && echo >> {rhizo.folder}/merges")
    assert states_of(outcomes(shop, gate, ann, landings)) == ["landed"] * 4
    assert (setups.runs, (rhizo.folder / "merges").read_text()) == (2, "\n" * 3)


def test_a_hook_that_refuses_one_merge_fails_only_that_change(rhizo, gate):
    shop = shop_with(rhizo, gate)
    ann, landings = queue_up(shop, gate, *({name: ""} for name in "wxyz"))
    add_hook(shop, "pre-merge-commit", "! ls y")
    assert states_of(outcomes(shop, gate, ann, landings)) == [
        "landed",
        "landed",
        "failed",
        "landed",
    ]


def test_stacked_changes_and_new_attributes_land_as_they_would_one_at_a_time(rhizo, gate):
    shop = shop_with(rhizo, gate)
    changes = [{"w": ""}, {"a": "a\nx\n"}, {".gitattributes": "a merge=union\n"}, {"y": ""}]
    ann, landings = queue_up(shop, gate, *changes)
    landings.append(ann.submit({"y": "on top"}))
    assert states_of(outcomes(shop, gate, ann, landings)) == ["landed"] * 5
    assert [len(run["landings"]) for run in ann.now(landings[2])["runs"]] == [1]
    assert shop.read("y") == "on top"


def test_now_and_the_list_show_the_queue_the_run_and_recent_failures(rhizo, gate):
    shop = shop_with(rhizo, gate, test="! ls red", land_batch=2)
    ann, (first, *landings) = queue_up(shop, gate, {"w": ""}, {"x": ""}, {"red": ""}, {"z": ""})
    ann.call("land.cancel", id=first["id"])
    gate.await_run(2)
    listed = ann.call("land.list")[1:]
    assert [(e["position"], bool(e["checking_since"])) for e in listed] == [
        (1, True),
        (2, True),
        (3, False),
    ]
    table = rhizo("land", "list", cwd=shop.path).out
    assert "in a batch of 2" in table and "number 3, queued for" in table
    shown = rhizo("now", "--here", cwd=shop.path).out
    assert "main: 3 queued; checking 2 for " in shown and landings[0]["id"] in shown
    outcomes(shop, gate, ann, landings)
    now = until(lambda: (now := overview(ann)) and not now["merge_queues"] and now)
    assert [(each["id"], each["cause"]) for each in now["failed"]] == [(landings[1]["id"], "red")]
    assert "Did not land" in rhizo("now", "--here", cwd=shop.path).out


def test_a_waiting_caller_is_told_its_place_and_each_run(rhizo, gate):
    shop = shop_with(rhizo, gate)
    _, landings = queue_up(shop, gate, *({name: ""} for name in "wxy"))
    notices = []

    def note(text):
        notices.append(text)
        gate.release()

    with rhizo.client(cwd=str(shop.path), on_notice=note) as waiter:
        waiter.call("land.wait", id=landings[2]["id"], progress=True)
    assert "number 3 of 3 in the queue. The gate is checking 1 other (" in notices[0]
    assert "number 2 of 2 in the queue. The gate is checking it with 1 other (" in notices[-1]
