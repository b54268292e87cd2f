"""The planner ends every change, in few runs, and blames only a change that is red itself."""

import random
from dataclasses import replace

import pytest

from rhizod.work.landing import planner
from tests.work.landing.planner_simulation import Simulation

SEEDS = range(1500)
EVERYTHING = {
    *("Check", "CheckTip", "Blame", "Hold", "Wait", "review", "flake"),
    *("landed", "failed", "conflict", "cancelled"),
}


def live_through(seed):
    """Drive a queue through generated events, and then leave it in peace until all has ended."""
    dice = random.Random(seed)
    queue = Simulation(batch_size=dice.choice([1, 2, 3, 8]), retries=dice.choice([0, 1, 1, 2]))

    def submit():
        older = dice.choice([*queue.changes, None])
        odd = [{"is_bad": True}, {"red_with": older}, {"conflicts_with": older}, {"is_fix": True}]
        queue.submit(needs_review=dice.random() < 0.1, **dice.choice([*odd, *[{}] * 6]))

    def something_happens():
        match dice.choice(
            ["submit", "flake", "cancel", "move", "break", "mend", "outage", *[""] * 12]
        ):
            case "submit":
                submit()
            case "flake" if not queue.is_outage:
                queue.flakes_next = True
            case "cancel" if queue.waiting:
                queue.cancel(dice.choice(queue.waiting))
            case "move":
                queue.move_tip()
            case "break" | "mend" as what:
                queue.move_tip(is_broken=what == "break")
            case "outage" if queue.may_begin_outage():
                queue.is_outage = True

    for _ in range(dice.randint(0, 20)):
        submit()
    for _ in range(dice.randint(0, 60)):
        something_happens()
        if isinstance(action := queue.step(something_happens), planner.Wait):
            queue.now += min(action.seconds, 5000)
        if queue.findings.red and dice.random() < 0.3:  # an outage lasts until it is noticed
            queue.is_outage = False
    if queue.is_outage:
        while queue.waiting and not queue.findings.red:
            queue.step()
    queue.is_outage = False
    queue.move_tip(is_broken=False)
    queue.drain(most_steps=12 * len(queue.waiting) + 12)
    return queue


@pytest.mark.slow
def test_every_change_ends_and_only_the_guilty_are_blamed():
    reached = set()
    for seed in SEEDS:
        queue = live_through(seed)
        reached |= queue.reached
        assert queue.outcomes.keys() == queue.changes.keys(), seed
    assert reached == EVERYTHING


def always_green(findings, commit, *_):
    return planner.after_tip_passed(replace(findings, red=None), commit)


def with_enough_runs(findings, changes, base, output):
    return replace(findings, failure=planner.Failure(tuple(changes), base, output, runs=9))


@pytest.mark.parametrize(
    ("name", "flawed"),
    [
        ("after_tip_failed", always_green),
        ("after_failure", with_enough_runs),
        ("after_failure", lambda findings, *_: findings),
        ("_still_holds", lambda failure, queue: set(failure.changes) & set(queue.waiting)),
    ],
)
def test_a_flaw_is_noticed(monkeypatch, name, flawed):
    monkeypatch.setattr(planner, name, flawed)
    with pytest.raises(AssertionError):
        for seed in SEEDS:
            live_through(seed)


@pytest.mark.parametrize("seed", range(20))
def test_no_change_starves_under_a_flood_and_a_tip_that_keeps_moving(seed):
    dice, queue = random.Random(seed), Simulation()
    first = [
        queue.submit(is_bad=dice.random() < 0.3, needs_review=dice.random() < 0.3)
        for _ in range(10)
    ]

    def flood():
        queue.submit(is_bad=dice.random() < 0.3)
        if len(queue.batches) % 2:
            queue.move_tip()

    for _ in range(12 * len(first)):
        queue.step(flood)
    assert not set(first) & set(queue.waiting)


@pytest.mark.parametrize("arrive_during_first_run", [False, True])
@pytest.mark.parametrize("red", [None, *range(16)])
def test_sixteen_changes_take_few_runs(red, arrive_during_first_run):
    queue = Simulation()

    def submit_up_to(count):
        while len(queue.changes) < count:
            queue.submit(is_bad=len(queue.changes) == red)

    submit_up_to(1 if arrive_during_first_run else 16)
    queue.drain(during_run=lambda: submit_up_to(16))
    failed = [each for each, outcome in queue.outcomes.items() if outcome != "landed"]
    assert failed == ([] if red is None else [f"c{red}"])
    assert len(queue.batches) <= (4 if red is None else 11)


def test_batches_shrink_after_failures_and_grow_again():
    queue = Simulation()
    for number in range(40):
        queue.submit(is_bad=number % 2)
    queue.drain()
    queue.batches.clear()
    for _ in range(80):
        queue.submit()
    queue.drain()
    assert len(queue.batches[0]) == 1 and len(queue.batches[-2]) == 8


def test_a_flake_is_recorded_on_one_change_and_blames_nobody():
    queue = Simulation(flakes_next=True)
    changes = [queue.submit() for _ in range(8)]
    queue.drain()
    assert set(queue.outcomes.values()) == {"landed"} and queue.flaky == {changes[-1]}


def test_a_red_tip_is_tried_again_after_a_minute_then_less_often_and_when_it_moves():
    queue = Simulation(is_outage=True)
    change, pauses = queue.submit(), []
    while len(pauses) < 8:
        if isinstance(action := queue.step(), planner.Wait):
            pauses.append(action.seconds)
            queue.now += action.seconds
    assert pauses == [60, 120, 240, 480, 960, 1920, 3600, 3600]
    assert queue.holds == {change: 1}
    queue.step()
    queue.move_tip()
    assert queue.step() == planner.CheckTip(queue.tip)


def test_a_fix_for_a_red_tip_does_not_wait_behind_the_others():
    queue = Simulation()
    queue.move_tip(is_broken=True)
    for _ in range(16):
        queue.submit()
    while not queue.findings.red:
        queue.step()
    assert len(queue.batches) == 3
    fix = queue.submit(is_fix=True)
    queue.drain()
    assert queue.batches[3] == [fix] and len(queue.batches) == 6


def test_an_old_fix_for_a_red_tip_is_reached_under_a_flood():
    queue = Simulation()
    queue.move_tip(is_broken=True)
    queue.submit()
    while not queue.findings.red:
        queue.step()
    fix = queue.submit(is_fix=True)
    for _ in range(12):
        queue.submit()
        queue.step()
    assert queue.outcomes[fix] == "landed"


def test_changes_that_are_held_are_tried_together_after_each_check_of_a_red_tip():
    queue = Simulation(is_outage=True)
    changes = [queue.submit(), queue.submit()]
    while not isinstance(wait := queue.step(), planner.Wait):
        pass
    queue.now += wait.seconds
    queue.batches.clear()
    while not isinstance(queue.step(), planner.Wait):
        pass
    assert queue.batches[:2] == [[], changes]


@pytest.mark.parametrize("is_broken", [False, True])
def test_an_upstream_that_never_rests_holds_up_no_verdict_and_is_not_held_up(is_broken):
    queue, moves = Simulation(), 0
    queue.move_tip(is_broken=is_broken)
    first, bad, last = queue.submit(is_fix=True), queue.submit(is_bad=True), queue.submit()
    while queue.waiting:
        now = planner.Queue(list(queue.waiting), frozenset(), queue.tip, queue.batch_size, 1)
        if planner.may_move_tip(queue.findings, now, queue.now):
            queue.move_tip()
            moves += 1
        queue.step()
    assert queue.outcomes == {first: "landed", bad: "failed", last: "landed"} and moves > 1
