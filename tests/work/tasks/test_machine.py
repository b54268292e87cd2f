"""Every command, death, landing outcome and timer, in any order, keeps the board consistent."""

from collections import Counter
from typing import get_args

import pytest
from hypothesis import Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from rhizod.work.landing import state as landing_state
from rhizod.work.tasks import events, index, readiness, state
from rhizod.work.tasks.index import TaskIndex
from rhizod.work.tasks.readiness import Worker
from rhizod.work.tasks.records import Attempt, HistoryEntry, LossReason, PlanItem, SessionUsage
from tests.work.tasks.simulation import MOST_DISPATCHES, Project

IDS = "abcde"
AGENTS = {"ana": (["dev"], True), "ben": ([], True), "cat": (["dev"], False)}
TARGETS = st.sampled_from(["", "", "ana", "cat", "@dev"])
STATES = {
    "blocked": {"BLOCKED"},
    "ready": {"QUEUED", "ORPHANED"},
    "stalled": {"QUEUED", "ORPHANED"},
    "completed": {"COMPLETED"},
    "cancelled": {"CANCELLED"},
}
RESULT = events.ResultGiven("ana", "It is 42.")
HALTED = events.Halted("it went over its budget")
CHOICE = st.sampled_from(range(60))


def pick(choices, number):
    choices = list(choices)
    return choices[number % len(choices)]


def has_holder(machine):
    return machine.project.leases


def has_session(machine):
    return machine.project.sessions


class Board(RuleBasedStateMachine):
    reached = set()

    def __init__(self):
        super().__init__()
        self.project = Project()
        self.tasks = self.project.index.tasks

    def teardown(self):
        self.reached.update(self.project.applied)

    def holding(self, number):
        task_id = pick(self.project.leases, number)
        return task_id, self.project.leases[task_id].holder

    @initialize(
        wanted=st.lists(TARGETS, min_size=3, max_size=3), needs=st.lists(CHOICE, max_size=1)
    )
    def begin(self, wanted, needs):
        """Start in the thick of it, so that short runs reach the later stages too."""
        for task_id, target in zip(IDS, wanted, strict=False):
            self.create(task_id, target, needs if task_id == "c" else [])
        self.start_agent("ana")
        self.project.claim("a", "script")
        self.project.run_daemon()

    # Commands

    @rule(task_id=st.sampled_from(IDS), meant=TARGETS, needs=st.lists(CHOICE, max_size=2))
    def create(self, task_id, meant, needs):
        existed = task_id in self.tasks
        created = events.Created("lead", target=meant, depends_on=self.earlier(task_id, needs))
        assert bool(self.project.tries(task_id, created)) != existed

    def earlier(self, task_id, numbers):
        """Dependencies on earlier letters only, so that there is no cycle."""
        known = [each for each in self.tasks if each < task_id]
        return tuple({pick(known, number): None for number in numbers if known})

    @rule(number=CHOICE, meant=st.none() | TARGETS, needs=st.none() | st.lists(CHOICE, max_size=2))
    def edit(self, number, meant, needs):
        task_id, fields = pick(self.tasks, number), {}
        if meant is not None:
            fields["target"] = meant
        if needs is not None:
            fields["depends_on"] = self.earlier(task_id, needs)
        blockers = self.project.index.unfinished(fields.get("depends_on", ()))
        self.project.tries(task_id, events.Edited("lead", fields, not fields, blockers))

    @rule(number=CHOICE, priority=st.integers(0, 4))
    def change_priority(self, number, priority):
        self.project.tries(pick(self.tasks, number), events.Edited("lead", {"priority": priority}))

    @rule(number=CHOICE, status=st.sampled_from(["open", "completed", "cancelled"]))
    def import_again(self, number, status):
        before = self.project.task(task_id := pick(self.tasks, number))
        origin = PlanItem(plan="plan", source="", id=task_id, title=status)
        after = self.project.apply(task_id, events.Imported("lead", origin, status))
        assert after.phase == before.phase or (before.phase == "open" and not before.attempts)

    @rule(number=CHOICE)
    def cancel(self, number):
        was_completed = self.tasks[task_id := pick(self.tasks, number)].phase == "completed"
        assert bool(self.project.tries(task_id, events.Cancelled("lead"))) != was_completed

    @rule(number=CHOICE, note=st.sampled_from(["", "Also do this."]))
    def reopen(self, number, note):
        task_id = pick(self.tasks, number)
        self.project.apply(task_id, events.Reopened("lead", note, daemon="here"))
        assert self.project.stage(task_id) not in ("stalled", "completed", "cancelled")

    @precondition(has_session)
    @rule(number=CHOICE, who=CHOICE)
    def claim(self, number, who):
        task_id, name = pick(self.tasks, number), pick(self.project.sessions, who)
        if self.project.held_by(name) in (None, task_id):
            stage = self.project.stage(task_id)
            is_claimed = self.project.claim(task_id, name)
            assert is_claimed or stage not in ("ready", "stalled")
            assert not (is_claimed and stage in ("blocked", "completed", "cancelled"))

    @precondition(lambda self: not self.project.held_by("script"))
    @rule()
    def ask_for_next(self):
        script = Worker(name="script", is_asking=True)
        if tasks := self.project.snapshot().available_to(script, 1):
            assert self.project.claim(tasks[0].id, "script")

    @precondition(has_holder)
    @rule(number=CHOICE)
    def report_progress(self, number):
        task_id, _ = self.holding(number)
        self.project.apply(task_id, events.Moved(f"b{number}"), events.Progressed(f"{number}%"))
        if number % 2:
            self.project.apply(task_id, events.GateFailed("The gate failed."))

    @precondition(has_holder)
    @rule(
        number=CHOICE,
        event=st.sampled_from([events.Yielded("no"), events.TakenBack("stopped"), HALTED]),
    )
    def give_up(self, number, event):
        self.project.apply(self.holding(number)[0], event)

    @precondition(has_holder)
    @rule(number=CHOICE, event=st.sampled_from([events.CompletionDeferred(), RESULT]))
    def prepare_to_finish(self, number, event):
        self.project.apply(self.holding(number)[0], event)

    @precondition(has_holder)
    @rule(number=CHOICE, tokens=st.none() | CHOICE)
    def report_usage(self, number, tokens):
        before = self.project.task(task_id := self.holding(number)[0])
        usage = SessionUsage(session="one", harness="pi", seconds=number, tokens=tokens)
        news = events.UsageReported(before.last_attempt_number, usage)
        after = self.project.apply(task_id, news)
        assert self.project.apply(task_id, news) == after
        spent = [each.cost(0).tokens or 0 for each in (before, after)]
        assert spent[1] >= max(spent[0], tokens or 0)

    @rule(number=CHOICE)
    def complete(self, number):
        situation = self.project.situation(task_id := pick(self.tasks, number))
        done = events.Completed(Attempt(agent="script", daemon="here"), situation.blockers)
        if self.project.tries(task_id, done):
            assert situation.state in ("QUEUED", "IN_PROGRESS")

    # Agents and their sessions

    @rule(name=st.sampled_from(list(AGENTS)))
    def start_agent(self, name):
        tags, spawned = AGENTS[name]
        self.project.start(name, *tags, spawned=spawned)

    @precondition(has_session)
    @rule(who=CHOICE, reason=st.sampled_from([None, *get_args(LossReason)]), early=st.booleans())
    def die(self, who, reason, early):
        """The cause may be known before the lease has ended, or only afterwards."""
        project = self.project
        task_id = project.held_by(name := pick(project.sessions, who))
        if task_id and reason and early:
            project.apply(task_id, events.HolderLost(name, reason))
        project.kill(name)
        if task_id and reason:
            task = project.apply(task_id, events.HolderLost(name, reason))
            assert task.last_release.reason == reason

    @precondition(has_holder)
    @rule(number=CHOICE)
    def lease_runs_out(self, number):
        del self.project.leases[self.holding(number)[0]]

    @precondition(lambda self: self.project.held_by("script"))
    @rule()
    def rename(self):
        if not self.project.held_by("scribe"):
            self.project.leases[self.project.held_by("script")].holder = "scribe"
            for task_id in list(self.tasks):
                self.project.apply(task_id, events.Renamed("script", "scribe"))

    @precondition(has_session)
    @rule(who=CHOICE, turns=st.integers(1, 2), lapses=st.booleans())
    def work_without_finishing(self, who, turns, lapses):
        name = pick(self.project.sessions, who)
        for _ in range(turns):
            self.project.begin_turn(name)
            self.project.run_daemon()
            self.project.end_turn(name)
            self.project.run_daemon()
        if lapses:
            self.project.leases.pop(self.project.held_by(name), None)
            self.project.run_daemon()

    @precondition(has_holder)
    @rule(number=CHOICE, to=st.sampled_from(["human", "lead"]))
    def ask(self, number, to):
        task_id, name = self.holding(number)
        if name in self.project.sessions:
            self.project.ask(name, to)
            entry = HistoryEntry(at=self.project.now, kind="question", agent=name, text="Which?")
            self.project.apply(task_id, events.MailRecorded(entry))

    @precondition(has_session)
    @rule(who=CHOICE)
    def get_answers(self, who):
        pick(self.project.sessions.values(), who).questions.clear()

    # Landings

    @precondition(has_holder)
    @rule(number=CHOICE, state=st.sampled_from(landing_state.OPEN), then=st.none() | CHOICE)
    def submit(self, number, state, then):
        landing = self.project.submit(*self.holding(number), state)
        if then is not None:
            self.advance(landing, then)

    @precondition(lambda self: any(e.state in landing_state.OPEN for e in self.project.landings))
    @rule(number=CHOICE, which=CHOICE)
    def advance_landing(self, number, which):
        landing = pick((e for e in self.project.landings if e.state in landing_state.OPEN), number)
        self.advance(landing, which)

    def advance(self, landing, which):
        before = self.project.task(landing.task)
        event = pick(landing_state.TRANSITIONS[landing.state], which)
        self.project.advance(landing, event)
        self.reached.add(event)
        if before.phase != "completed":
            is_all_of_it = landing.state == "landed" and landing.revision == before.revision
            assert (self.project.stage(landing.task) == "completed") == is_all_of_it

    @precondition(has_holder)
    @rule(number=CHOICE)
    def fail_to_land_again_and_again(self, number):
        task_id, name = self.holding(number)
        for _ in range(3):
            if task_id in self.project.leases:
                self.project.advance(self.project.submit(task_id, name), "failed")
        assert task_id not in self.project.leases

    @precondition(lambda self: self.project.landings)
    @rule()
    def report_a_landing_twice(self):
        before = self.project.task((landing := self.project.landings[-1]).task)
        self.project.report(landing)
        assert self.project.task(landing.task) == before

    @precondition(lambda self: any(e.state == "landed" for e in self.project.landings))
    @rule(number=CHOICE, note=st.sampled_from(["", "Again"]))
    def revert(self, number, note):
        project = self.project
        landing = pick((e for e in project.landings if e.state == "landed"), number)
        was_completed = project.stage(landing.task) == "completed"
        revert_id = f"revert_{len(project.published)}_{len(project.history[landing.task])}"
        news = events.Reverted(
            revert_id, landing.id, "def", events.Reopened("pat", note, daemon="here")
        )
        after = project.apply(landing.task, news)
        assert project.apply(landing.task, news) == after
        if was_completed and project.stage(landing.task) not in ("blocked", "landing", "in_review"):
            assert project.stage(landing.task) == ("ready" if note else "stalled")

    # Time

    @rule(seconds=st.sampled_from([0, 0, 2, 59, 61, 700]))
    def pass_time(self, seconds):
        project = self.project
        project.run_daemon()
        project.wait(seconds)
        at_rest = dict(self.tasks)
        project.run_daemon()
        assert at_rest == self.tasks, "something was due, and the daemon had not asked to run"
        for name, session in project.sessions.items():
            if session.is_idle and project.can_begin(name):
                assert not self.expected_for(session.worker), "an idle agent was left without work"
        if seconds == 700:
            self.check_that_nothing_is_stuck_in_silence()

    def check_that_nothing_is_stuck_in_silence(self):
        project, snapshot = self.project, self.project.snapshot()
        wanted = {each for worker in snapshot.workers for each in self.expected_for(worker)}
        is_self_service = any(
            task.is_held and not task.target and not task.attempts[-1].dispatched
            for task in self.tasks.values()
        )
        stuck = set()
        for task in self.tasks.values():
            stage = project.stage(task.id)
            assert stage != "offered", "a task that no turn has begun on must go back"
            needs = [self.tasks[each].phase for each in task.depends_on]
            is_unwanted = task.id not in wanted and (task.target or not is_self_service)
            if (
                stage == "stalled"
                or (stage == "blocked" and "cancelled" in needs)
                or (stage == "ready" and is_unwanted)
            ):
                stuck.add(task.id)
        problems = snapshot.problems()
        assert {each.task.id for each in problems} <= stuck
        assert sum(1 + each.others for each in problems) == len(stuck)

    # What must always hold

    def expected_for(self, worker):
        """The ids of the tasks that may go to a worker, worked out from the simulation alone."""
        names = [worker.name, *(f"@{tag}" for tag in worker.tags)]
        return {
            task.id
            for task in self.tasks.values()
            if task.is_open and task.id not in self.project.leases
            if not self.project.open_landings(task.id)
            if all(self.tasks[each].phase == "completed" for each in task.depends_on)
            if (task.target in names if task.target else worker.is_spawned or worker.is_asking)
            if worker.name not in task.declined_by
            if task.dispatches < MOST_DISPATCHES and task.failed_landings < 3
            if not task.awaits_instructions and not task.halted_for
        }

    @invariant()
    def a_task_is_held_exactly_while_it_has_a_lease(self):
        holders = {each: lease.holder for each, lease in self.project.leases.items()}
        tasks = map(self.project.task, self.tasks)
        assert {task.id: task.worker for task in tasks if task.is_held} == holders

    @invariant()
    def a_task_knows_its_open_landings(self):
        for task in self.tasks.values():
            expected = {(each.id, each.state) for each in self.project.open_landings(task.id)}
            assert {(each.id, each.state) for each in task.landings} == expected

    @invariant()
    def everyone_is_offered_what_they_may_take(self):
        snapshot = self.project.snapshot()
        for worker in (*snapshot.workers, Worker(name="script", is_asking=True)):
            offered = [task.id for task in snapshot.available_to(worker, len(IDS))]
            assert sorted(offered) == sorted(self.expected_for(worker))
            if worker in snapshot.workers:
                assert {self.project.stage(each) for each in offered} <= {"ready"}

    @invariant()
    def tasks_are_offered_rework_first_then_by_priority_then_chain_then_age(self):
        def chain(task):
            behind = (e for e in self.tasks.values() if e.is_open and task.id in e.depends_on)
            return max((1 + chain(each) for each in behind), default=0)

        snapshot, script = self.project.snapshot(), Worker(name="script", is_asking=True)
        tasks = map(self.tasks.get, self.expected_for(script))
        expected = sorted(
            (not e.has_come_back, e.priority, -chain(e), e.created_at, e.id) for e in tasks
        )
        first = snapshot.available_to(script, 1)[:1]
        assert [each.id for each in first] == [each[-1] for each in expected[:1]]

    @invariant()
    def stages_states_and_counts_agree(self):
        stages = [self.project.stage(each) for each in self.tasks]
        states = [self.project.situation(each).state for each in self.tasks]
        for stage, state_name in zip(stages, states, strict=True):
            assert state_name in STATES.get(stage, {"IN_PROGRESS"})
        assert self.project.snapshot().counts() == (Counter(states), Counter(stages))
        self.reached.update(stages)

    @invariant()
    def the_index_is_what_a_fresh_one_would_be(self):
        kept, fresh = self.project.index, TaskIndex()
        for task in reversed(self.tasks.values()):
            fresh.put(task)
        assert (kept.queues, kept.removable.keys()) == (fresh.queues, fresh.removable.keys())
        assert kept.plans == fresh.plans
        assert all(kept.groups[group] == fresh.groups[group] for group in get_args(index.Group))


EVERYTHING = {*get_args(events.Event), *get_args(readiness.Stage), *get_args(landing_state.Event)}
SEEDS = range(50)


def run_machine(number):
    chosen = settings(max_examples=25, stateful_step_count=40, phases=[Phase.generate])
    run_state_machine_as_test(seed(number)(Board), settings=chosen)


@pytest.mark.slow
def test_the_board_stays_consistent_whatever_happens():
    """It goes on until it has reached every event, stage and landing outcome."""
    Board.reached.clear()
    for number in SEEDS:
        run_machine(number)
        if number >= 5 and Board.reached == EVERYTHING:
            break
    assert Board.reached == EVERYTHING


@pytest.mark.parametrize(
    ("owner", "name", "flawed"),
    [
        (index, "_is_untried", lambda task: not task.is_held),
        (index.TaskIndex, "dependants", lambda self, task_id: ()),
        (state, "MOST_FAILED_LANDINGS", 4),
        (state, "require_unblocked", lambda task, blockers: None),
    ],
)
def test_a_flaw_is_noticed(monkeypatch, owner, name, flawed):
    monkeypatch.setattr(owner, name, flawed)
    with pytest.raises((AssertionError, ExceptionGroup)):
        for number in SEEDS:
            run_machine(number)
