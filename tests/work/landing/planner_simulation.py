"""A merge queue in memory: the real planner, with a model of git and of the gate."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import count

from rhizod.work.landing import planner

RUN_SECONDS = 600
MOST_STEPS = 1000


@dataclass
class Change:
    id: str
    is_bad: bool = False
    red_with: str | None = None
    """An older change. Each is green alone, and they are red together."""
    conflicts_with: str | None = None
    needs_review: bool = False
    is_fix: bool = False
    """It mends a tip that has been broken."""


@dataclass(frozen=True)
class Tree:
    changes: frozenset = frozenset()
    is_broken: bool = False


@dataclass
class Simulation:
    batch_size: int = 8
    retries: int = 1
    changes: dict = field(default_factory=dict)
    waiting: list = field(default_factory=list)
    outcomes: dict = field(default_factory=dict)
    flaky: set = field(default_factory=set)
    batches: list = field(default_factory=list)
    """The changes of each run, in order. A run of the tip alone has none."""
    holds: Counter = field(default_factory=Counter)
    reached: set = field(default_factory=set)
    findings: planner.Findings = field(default_factory=planner.Findings)
    now: float = 0
    is_outage: bool = False
    """Something outside the repository fails every run."""
    flakes_next: bool = False

    def __post_init__(self):
        self._commits, self._numbers = {}, count()
        self._flakes, self._steps = Counter(), count()
        self._evidence = {}
        """By change: the tree without it, and with it, when it was last the newest in a red run."""
        self.tip = self._commit(Tree())

    # What happens to the queue

    def submit(self, **traits):
        change = Change(f"c{len(self.changes)}", **traits)
        self.changes[change.id] = change
        self.waiting.append(change.id)
        return change.id

    def cancel(self, change):
        self._end(change, "cancelled")

    def move_tip(self, *, is_broken=None):
        """The person commits, which may break the tip or mend it."""
        tree = self._commits[self.tip]
        self.tip = self._commit(
            Tree(tree.changes, tree.is_broken if is_broken is None else is_broken)
        )

    # The queue's own work

    def step(self, during_run=lambda: None):
        """Do what the planner says, as `queue.MergeQueue` does. Return the action."""
        alone = frozenset(each for each in self.waiting if self.changes[each].needs_review)
        queue = planner.Queue(list(self.waiting), alone, self.tip, self.batch_size, self.retries)
        findings, action = planner.plan(self.findings, queue, self.now)
        self.reached.add(type(action).__name__)
        assert next(self._steps) < MOST_STEPS, "the queue never comes to an end"
        match action:
            case planner.Check():
                self._check(findings, action, during_run)
            case planner.CheckTip():
                if self._run([], self._commits[action.commit], during_run):
                    self.findings = planner.after_tip_passed(findings, action.commit)
                else:
                    self.findings = planner.after_tip_failed(
                        findings, action.commit, "", queue, self.now
                    )
            case planner.Blame():
                self._require_guilty(action)
                self.findings = findings
                self._end(action.change, "failed")
            case planner.Hold():
                assert action.output.split()[-1] == action.change, "it is another's output"
                self.findings = findings
                self.holds[action.change] += 1
            case planner.Wait():
                assert action.seconds > 0
                assert findings.red or not self.waiting, "changes wait, and nothing is done"
        return action

    def drain(self, most_steps=MOST_STEPS, during_run=lambda: None):
        for _ in range(most_steps):
            if isinstance(action := self.step(during_run), planner.Wait):
                if not self.waiting:
                    return
                self.now += action.seconds
        raise AssertionError(f"these never ended: {self.waiting}")

    def _check(self, findings, check, during_run):
        members, tree = self._merge(check)
        if not members:
            return
        assert len(members) <= self.batch_size
        assert len(members) == 1 or not any(self.changes[each].needs_review for each in members)
        assert members == [each for each in self.waiting if each in members], "not oldest first"
        has_passed = self._run(members, tree, during_run)
        if not set(members) <= set(self.waiting):  # one was cancelled, which stops the gate
            return
        if not has_passed:
            self._evidence[members[-1]] = self._tree_with(members[:-1], check.base), tree
            self.findings = planner.after_failure(findings, members, check.base, " ".join(members))
            return
        if planner.is_flaky(findings, members, check.base):
            self.flaky.update(members)
        self.findings = planner.after_pass(findings, members)
        if self.changes[members[0]].needs_review:
            self.changes[members[0]].needs_review = False
            self.reached.add("review")
        elif check.base == self.tip:
            assert not self._is_red(tree), "the branch would point at a red tree"
            self.tip = self._commit(tree)
            self.findings = planner.after_landing(self.findings, members, check.base, self.tip)
            for each in members:
                self._end(each, "landed")

    def _merge(self, check):
        members = []
        for change in map(self.changes.get, check.changes):
            if change.conflicts_with in self._commits[check.base].changes:
                self._end(change.id, "conflict")
            elif change.conflicts_with not in members:
                members.append(change.id)
            if len(members) == check.size:
                break
        return members, self._tree_with(members, check.base)

    def _tree_with(self, members, base):
        tree = self._commits[base]
        is_mended = any(self.changes[each].is_fix for each in members)
        return Tree(tree.changes | set(members), tree.is_broken and not is_mended)

    def _run(self, members, tree, during_run):
        """Run the gate. No change meets more flakes than it has retries, which nothing could tell
        from a failure of its own.
        """
        has_passed = not (self._is_red(tree) or self.is_outage)
        if self.flakes_next and has_passed and all(self._flakes[e] < self.retries for e in members):
            self._flakes.update(members)
            has_passed, self.flakes_next = False, False
            self.reached.add("flake")
        self.batches.append(members)
        self.now += RUN_SECONDS
        during_run()
        return has_passed

    def may_begin_outage(self):
        """An outage that fails the rerun after a flake is as good as a second flake."""
        failure = self.findings.failure
        return (
            not (failure and any(self._flakes[each] for each in failure.changes))
            and not self.flakes_next
        )

    def _is_red(self, tree):
        changes = map(self.changes.get, tree.changes)
        return tree.is_broken or any(e.is_bad or e.red_with in tree.changes for e in changes)

    def _require_guilty(self, blame):
        before, after = self._evidence[blame.change]
        assert not self._is_red(before), "blamed for a failure that was there without it"
        assert self._is_red(after), "blamed for a flake or an outage"
        assert blame.output.split()[-1] == blame.change, "it is another's output"

    def _commit(self, tree):
        self._commits[commit := f"t{next(self._numbers)}"] = tree
        return commit

    def _end(self, change, outcome):
        assert change not in self.outcomes, "it ended twice"
        self.waiting.remove(change)
        self.outcomes[change] = outcome
        self.reached.add(outcome)
