"""A project in memory: the real task machine, index and dispatch rules, on a mock clock.

It stands in only for what does I/O: Redis, the merge queue's git, and the harness sessions.
"""

import math
from dataclasses import dataclass, field
from itertools import count
from types import SimpleNamespace

from rhizod.base.rpc.errors import Refused
from rhizod.bus.events.event_log import KINDS
from rhizod.bus.mail.questions import Question
from rhizod.work.dispatch import matching, supervision
from rhizod.work.landing.state import OPEN, state_after
from rhizod.work.tasks import events
from rhizod.work.tasks.index import TaskIndex
from rhizod.work.tasks.readiness import Worker
from rhizod.work.tasks.records import Attempt, StoredTask
from rhizod.work.tasks.snapshot import Snapshot, lease_news
from rhizod.work.tasks.state import step
from rhizod.work.tasks.upkeep import StallTimer

MOST_DISPATCHES = 3


@dataclass
class Session:
    worker: Worker
    is_idle: bool = True
    has_unread_task: bool = False
    questions: list = field(default_factory=list)
    told: list = field(default_factory=list)
    """The actions that dispatch has taken on it."""


@dataclass
class Landing:
    id: str
    task: str
    author: str
    state: str
    revision: int
    round: int = 0
    url: str = ""


class Project:
    def __init__(self):
        self.now = 1000.0
        self.index = TaskIndex()
        self.leases = {}
        self.sessions = {}
        self.landings = []
        self.history = {}
        self.published = []
        self.applied = set()
        """The types of the events that have changed a task."""
        self.assignments = {}
        self.due_at = math.inf
        """When dispatch and upkeep have asked to run again."""
        self._stall_timer = StallTimer()
        self._tokens = count(1)

    def snapshot(self):
        held = {task.id: task for task in self.index.tasks.values() if task.is_held}
        workers = [session.worker for session in self.sessions.values()]
        return Snapshot(self.index, self.now, MOST_DISPATCHES, workers, dict(self.leases), held)

    def situation(self, task_id):
        return self.snapshot().situation(self.index.tasks[task_id])

    def task(self, task_id):
        return self.situation(task_id).task

    def stage(self, task_id):
        return self.situation(task_id).stage(self.snapshot().workers)

    def held_by(self, name):
        return next((task for task, lease in self.leases.items() if lease.holder == name), None)

    def can_begin(self, name):
        held = self.held_by(name)
        return not held or (self.sessions[name].worker.is_spawned and self.task(held).is_submitted)

    def apply(self, task_id, *news):
        """As `changes.change`: the lease's news comes first, and a refusal changes nothing."""
        task, effects = self.index.tasks.get(task_id) or StoredTask(id=task_id), []
        for event in filter(None, (lease_news(task, self.leases.get(task_id)), *news)):
            before, (task, more) = task, step(task, event, self.now)
            effects += more
            self.applied |= {type(event)} if task != before else set()
        for effect in effects:
            self._carry_out(task, effect)
        self.index.put(task)
        return task

    def tries(self, task_id, *news):
        try:
            return self.apply(task_id, *news)
        except Refused as refusal:
            assert refusal.message and refusal.hint
            return None

    def _carry_out(self, task, effect):
        match effect:
            case events.GrantLease():
                assert task.id not in self.leases, "a lease was granted twice"
                token = next(self._tokens)
                self.leases[task.id] = SimpleNamespace(holder=task.worker, fencing_token=token)
            case events.EndLease():
                del self.leases[task.id]
            case events.AddToHistory():
                entries = self.history.setdefault(task.id, [])
                assert effect.number == len(entries), "an entry would be overwritten or skipped"
                entries.append(effect.entry)
            case events.Publish():
                assert f"task.{effect.kind}" in KINDS, "the event log would drop it"
                self.published.append((effect.kind, task.id))

    # Agents

    def start(self, name, *tags, spawned=True):
        worker = Worker(name=name, tags=list(tags), is_spawned=spawned)
        return self.sessions.setdefault(name, Session(worker))

    def kill(self, name):
        del self.sessions[name]
        self.leases.pop(self.held_by(name), None)

    def claim(self, task_id, name, *, dispatched=False):
        attempt = Attempt(agent=name, daemon="here", dispatched=dispatched)
        return self.tries(task_id, events.Claimed(attempt, self.situation(task_id).blockers))

    def begin_turn(self, name):
        self.sessions[name].is_idle = self.sessions[name].has_unread_task = False

    def end_turn(self, name):
        self.sessions[name].is_idle = True

    def ask(self, name, to):
        self.sessions[name].questions.append(Question(to=to, at=self.now))

    # Landings

    def submit(self, task_id, author, state="queued"):
        revision = self.index.tasks[task_id].revision
        landing = Landing(f"land_{len(self.landings)}", task_id, author, state, revision)
        self.landings.append(landing)
        self.report(landing)
        return landing

    def advance(self, landing, event):
        if state := state_after(landing.state, event):
            landing.state, landing.round = state, landing.round + 1
            landing.url = {"pushed": "a pull request", "requeued": ""}.get(event, landing.url)
            self.report(landing)

    def report(self, landing):
        author = Attempt(agent=landing.author, daemon="here")
        was_closed = bool(landing.url) and landing.state == "rejected" and landing.round % 2 == 0
        facts = {"tip": "abc", "url": landing.url, "was_closed": was_closed}
        news = events.LandingChanged(landing.id, landing.round, landing.state, author, **facts)
        self.apply(landing.task, news)

    def open_landings(self, task_id):
        return [each for each in self.landings if each.task == task_id and each.state in OPEN]

    # The daemon's own work

    def run_daemon(self):
        """Run dispatch and upkeep until they have nothing to do at this time."""
        for _ in range(50):
            before = dict(self.index.tasks), dict(self.assignments)
            wait = min(self._supervise(), self._upkeep())
            self._give_out_tasks()
            if before == (self.index.tasks, self.assignments):
                self.due_at = self.now + wait
                return
        raise AssertionError("the daemon never comes to rest")

    def wait(self, seconds):
        """Let time pass. The daemon runs only at the times for which it has asked."""
        end = self.now + seconds
        while self.due_at <= end:
            self.now = self.due_at
            self.run_daemon()
        self.now = end

    def _upkeep(self):
        for task in self.index.members("active"):
            self.apply(task.id)
        stalls, wait = self._stall_timer.due(self.snapshot())
        for task_id, cause in stalls.items():
            self.apply(task_id, events.StallAnnounced(cause))
        return min(wait, self.snapshot().next_problem_in())

    def _give_out_tasks(self):
        free = {name: each for name, each in self.sessions.items() if self.can_begin(name)}
        ready = matching.candidates(self.snapshot(), [each.worker for each in free.values()])
        for task, name in matching.match(ready, [name for name in free if free[name].is_idle]):
            if held := self.held_by(name):
                self.apply(held, events.SetAside())
            assert self.claim(task.id, name, dispatched=True), "dispatch chose what is refused"

    def _supervise(self):
        tokens, wait = {lease.fencing_token for lease in self.leases.values()}, math.inf
        for token in self.assignments.keys() - tokens:
            ended = self.assignments.pop(token)
            if session := self.sessions.get(ended.agent):
                session.has_unread_task = False
                if supervision.has_declined(ended, self.task(ended.task)):
                    self.apply(ended.task, events.Declined(ended.agent))
        for task_id, lease in list(self.leases.items()):
            if session := self.sessions.get(lease.holder):
                wait = min(wait, self._supervise_one(session, self.task(task_id), lease))
        return wait

    def _supervise_one(self, session, task, lease):
        assignment = self.assignments.get(lease.fencing_token) or supervision.Assignment(
            project_key="",
            task=task.id,
            token=lease.fencing_token,
            agent=lease.holder,
            session="",
            is_told=task.phase != "offered",
            edits=task.revision,
        )
        holder = supervision.HolderStatus(
            free_in=0 if session.is_idle else math.inf,
            has_read_task=not session.has_unread_task,
            open_questions=session.questions,
        )
        self.assignments[assignment.token] = assignment
        action = supervision.next_action(assignment, task, holder, self.now)
        if not isinstance(action, str):
            return action
        session.told.append(action)
        self.assignments[assignment.token] = supervision.after(assignment, action, task, self.now)
        match action:
            case "send_task":
                session.has_unread_task = True
            case "confirm_start":
                self.apply(task.id, events.Started())
            case "take_back_unread":
                self.apply(task.id, events.TakenBack("unread"))
            case "take_back":
                self.apply(task.id, events.TakenBack("unfinished"))
            case "remind" | "send_revision":
                session.is_idle = False
        return 0
