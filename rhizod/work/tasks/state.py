"""The task's state machine. `step` is the only thing that changes a task, and it does no I/O.

    new ──Created──► open ──Claimed──► offered ──Started──► working
                      ▲                   │                    │
                      ├───────────────────┴────────────────────┘
                      │   Yielded, TakenBack, Halted, SetAside, HolderLost, LeaseEnded, or a
                      │   third failed landing
             Reopened, or Reverted
                      │
          completed or cancelled ◄── Completed, Cancelled, or a landing of the current revision

A worker's own claim skips `offered`. A task is held exactly while it has a lease. The caller checks
that a command comes from the lease's holder, and reports `LeaseEnded` when it finds the lease gone.
"""

from collections.abc import Sequence
from typing import Any, assert_never

from rhizod.base.rpc.errors import Refused
from rhizod.work.tasks import events
from rhizod.work.tasks.completion_mail import about_completion
from rhizod.work.tasks.events import (
    AddToHistory,
    Effect,
    EndLease,
    Event,
    GrantLease,
    Publish,
    StoreResult,
)
from rhizod.work.tasks.records import (
    Attempt,
    Cost,
    EndReason,
    HistoryEntry,
    HistoryKind,
    OpenLanding,
    Phase,
    Release,
    StoredTask,
)

MOST_FAILED_LANDINGS = 3
ATTEMPTS_KEPT = 20
ENDED_LANDINGS_KEPT = 10
LONGEST_ENTRY = 4000
LONGEST_EXCERPT = 600
SESSIONS_KEPT = 50
PULL_REQUEST_CLOSED = "its pull request was closed"

HELD: set[Phase] = {"offered", "working"}
OPEN: set[Phase] = {"open", *HELD}
EXISTING: set[Phase] = {*OPEN, "completed", "cancelled"}

COMMANDS: dict[type[Event], set[Phase]] = {
    events.Created: {"new"},
    events.Edited: OPEN,
    events.Cancelled: {*OPEN, "cancelled"},
    events.Reopened: EXISTING,
    events.Imported: EXISTING,
    events.Claimed: OPEN,
    events.Progressed: HELD,
    events.Yielded: HELD,
    events.Completed: OPEN,
    events.CompletionDeferred: HELD,
    events.ResultGiven: OPEN,
}
"""The phases in which each command is accepted. In any other it is refused."""

REPORTS: dict[type[Event], set[Phase]] = {
    events.Started: {"offered"},
    events.Moved: HELD,
    events.TakenBack: HELD,
    events.GateFailed: HELD,
    events.Halted: HELD,
    events.SetAside: HELD,
    events.LeaseEnded: HELD,
    events.HolderLost: OPEN,
    events.Declined: OPEN,
    events.StallAnnounced: OPEN,
    events.Renamed: OPEN,
    events.LandingChanged: EXISTING,
    events.Reverted: EXISTING,
    events.MailRecorded: EXISTING,
    events.UsageReported: EXISTING,
}
"""The phases in which each report still matters. In any other it is late, and is ignored."""

RELEASES: dict[EndReason, str] = {
    "yielded": "gave it up",
    "unread": "never started on it",
    "unfinished": "left it unfinished after a reminder",
    "stopped": "was stopped",
    "lost": "went away or let its lease run out",
    "failed_landings": "could not land it",
    "halted": "was stopped by Rhizo",
    "submitted": "submitted it and went on to another task",
    "crashed": "crashed",
    "crashing": "keeps crashing",
    "rebooted": "ended together with the daemon, as in a reboot",
}
"""Why a holder stopped holding a task, to follow the holder's name in a sentence."""


def step(task: StoredTask, event: Event, now: float) -> tuple[StoredTask, list[Effect]]:
    """Return the task after `event`, and what must be done with it. Raises `Refused`."""
    if type(event) in COMMANDS:
        require_phase(task, COMMANDS[type(event)])
    elif task.phase not in REPORTS[type(event)]:
        return task, []
    transition = _Transition(task, now)
    transition.apply(event)
    return transition.task, transition.effects


def require_phase(task: StoredTask, phases: set[Phase]) -> None:
    if task.phase in phases:
        return
    if task.phase == "new":
        raise unknown_task(task.id)
    if "new" in phases:
        raise Refused("task_exists", f"Task '{task.id}' exists.", "Choose another id.")
    if task.phase == "completed":
        raise Refused("task_completed", f"Task '{task.id}' is completed.", "Take another.")
    if task.phase == "cancelled":
        hint = f"Take another, or run `rhizoctl task reopen {task.id}`."
        raise Refused("task_cancelled", f"Task '{task.id}' was cancelled.", hint)
    raise _not_held(task)


def require_unblocked(task: StoredTask, blockers: Sequence[str]) -> None:
    """Work that is under way goes on, even if one of its dependencies has been reopened."""
    if blockers and not task.is_under_way:
        message = f"Task '{task.id}' is blocked by {', '.join(blockers)}."
        raise Refused("task_blocked", message, "Complete those first.")


def unknown_task(task_id: str) -> Refused:
    hint = "`rhizoctl task list` shows the ids."
    return Refused("unknown_task", f"There is no task '{task_id}'.", hint)


def _not_held(task: StoredTask) -> Refused:
    return Refused("not_held", f"Nobody holds task '{task.id}'.", "Claim it before you go on.")


class _Transition:
    """Builds the result of one step."""

    def __init__(self, task: StoredTask, now: float) -> None:
        self.task = task
        self.effects: list[Effect] = []
        self._now = now

    def apply(self, event: Event) -> None:
        match event:
            case events.Created():
                self._create(event)
            case events.Edited():
                self._edit(event)
            case events.Cancelled():
                self._cancel(event.by)
            case events.Reopened():
                self._reopen(event)
            case events.Imported():
                self._follow_plan(event)
            case events.Claimed():
                self._claim(event)
            case events.Started():
                self._set(phase="working")
                self.effects.append(Publish("started", self.task.worker))
            case events.Moved():
                self._update_attempt(branch=event.branch, worktree=event.worktree)
            case events.Progressed():
                self._progress(event.text)
            case events.Yielded():
                self._release("yielded", event.reason)
            case events.TakenBack():
                self._release(event.reason)
            case events.GateFailed():
                self._note_failed_gate(event.failure)
            case events.Halted():
                self._release("halted", f"The task waits, since {event.cause}.")
                self._set(halted_for=event.cause)
            case events.SetAside():
                if self.task.is_submitted:
                    self._release("submitted")
            case events.LeaseEnded():
                self._release("lost")
            case events.HolderLost():
                self._lose_holder(event)
            case events.Declined():
                self._decline(event.agent)
            case events.Completed():
                self._complete_without_landing(event)
            case events.CompletionDeferred():
                self._set(phase="working", completes_after_turn=True)
            case events.ResultGiven():
                self._keep_result(event.by, event.text)
            case events.LandingChanged():
                self._follow_landing(event)
            case events.Reverted():
                self._revert(event)
            case events.Renamed():
                self._rename(event.old, event.new)
            case events.MailRecorded():
                self._record_mail(event.entry)
            case events.UsageReported():
                self._count_usage(event)
            case events.StallAnnounced():
                self._announce_stall(event.cause)
            case _:
                assert_never(event)

    # Planning

    def _create(self, event: events.Created) -> None:
        self._set(
            phase="open",
            title=event.title,
            deliverable=event.deliverable,
            target=event.target,
            depends_on=tuple(event.depends_on),
            round=event.round,
            creator=event.by,
            tells_creator=event.by_session,
            person_on=event.person_on,
            created_at=self._now,
            priority=event.priority,
            no_commit=event.no_commit,
            origin=event.origin,
            issue=event.issue,
        )
        self._record("created", event.by)
        self.effects.append(Publish("created"))

    def _edit(self, event: events.Edited) -> None:
        task = self.task
        if task.is_under_way and set(event.blockers) - set(task.depends_on):
            worker = task.worker if task.is_held else task.landings[-1].author
            message = f"Task '{task.id}' would be blocked, and {worker} is at work on it."
            hint = "Have it yielded, and its landing cancelled, first."
            raise Refused("held", message, hint, holder=worker)
        fields = {name: new for name, new in event.fields.items() if new != getattr(task, name)}
        changed = [*fields, "spec"] if event.changes_spec else [*fields]
        if not changed:
            return
        self._set(**fields)
        if "target" in fields:
            self._set(retargeted=None)
        if {"title", "spec", "deliverable", "no_commit"}.intersection(changed):
            self._revise()
        if task.origin and {"title", "spec"}.intersection(changed):
            self._set(origin=task.origin.model_copy(update={"was_edited_by_hand": True}))
        if changed != ["priority"]:
            self._note_author(event.person_on)
        self._record("edited", event.by, f"Changed: {', '.join(changed)}.")
        self.effects.append(Publish("edited"))

    def _revise(self) -> None:
        """The task now asks for something else, so what was said of it earlier no longer holds."""
        self._set(revision=self.task.revision + 1, awaits_instructions=False)
        self._set(completes_after_turn=False)
        if self.task.is_held:
            self._set(progress="")

    def _follow_plan(self, event: events.Imported) -> None:
        """A plan may close a task, but only one that nobody has begun."""
        self._set(origin=event.origin)
        if event.status != "open" and self.task.is_open and not self.task.has_begun:
            self._close(event.status, event.by, "Its plan says so.")
            # In no round, it is neither counted as work done nor fails a `task wait`.
            self._set(round=0, was_done_before=True)

    def _cancel(self, by: str) -> None:
        if self.task.phase != "cancelled":
            self._close("cancelled", by)

    def _reopen(self, event: events.Reopened) -> None:
        task = self.task
        if not task.is_held:
            self._set(phase="open", worker="")
        self._set(round=event.round, gate="", commit="", landed=False, uncommitted="")
        self._set(closed_at=None, was_done_before=False, is_result_outdated=task.result_length > 0)
        own = tuple(each for each in task.landings if each.daemon == event.daemon)
        abandoned = (*task.abandoned_landings, *(e for e in task.landings if e not in own))
        self._set(landings=own, abandoned_landings=abandoned[-ENDED_LANDINGS_KEPT:])
        if task.phase == "completed":
            self._set(once_completed=task.depends_on)
        self._set(on_hold="", awaits_instructions=False, announced_stalls=(), declined_by=())
        if all(event.by != each.agent for each in task.attempts[-1:]):  # no agent renews its own
            self._set(cost_when_reopened=task.cost(self._now))
        self._forget_failures()
        if event.note:
            self._set(note=event.note)
            self._revise()
            self._note_author(event.person_on)
        self._record("reopened", event.by, event.note)
        self.effects.append(Publish("reopened"))

    def _note_author(self, person_on: str | None) -> None:
        """A task is the person's own words only until somebody else changes it."""
        if person_on != self.task.person_on:
            self._set(person_on=None)

    # Holding

    def _claim(self, event: events.Claimed) -> None:
        task, attempt = self.task, event.attempt
        if task.may_claim and task.worker == attempt.agent and not attempt.dispatched:
            self._set(phase="working", may_claim=False, strand_path=event.strand_path)
            return
        if task.is_held:
            message = f"Task '{task.id}' is already held by {task.worker}."
            raise Refused("held", message, "Take another.", holder=task.worker)
        self._require_no_landing_of_another(attempt.agent)
        require_unblocked(task, event.blockers)
        self._begin(attempt)
        self._set(awaits_instructions=False, halted_for="")
        self._set(may_claim=attempt.dispatched, strand_path=event.strand_path, announced_stalls=())
        self.effects.append(GrantLease())
        if attempt.dispatched:
            self._set(phase="offered", dispatches=task.dispatches + 1)
            self._record("dispatched", attempt.agent)
            self.effects.append(Publish("dispatched", attempt.agent))
        else:
            self._set(phase="working")
            self._record("claimed", attempt.agent)

    def _require_no_landing_of_another(self, agent: str) -> None:
        if other := next((each for each in self.task.landings if each.author != agent), None):
            message = f"The work of {other.author} on task '{self.task.id}' is waiting to land."
            hint = f"Take another, or withdraw that with `rhizoctl land cancel {other.id}`."
            raise Refused("held", message, hint, holder=other.author)

    def _begin(self, attempt: Attempt) -> None:
        task = self.task
        if task.result_length and not (task.attempts and task.attempts[-1].agent == attempt.agent):
            self._set(is_result_outdated=True)
        self._add_attempt(attempt)
        self._set(worker=attempt.agent)

    def _add_attempt(self, attempt: Attempt) -> None:
        self._end_attempt()
        task, number = self.task, self.task.last_attempt_number + 1
        new = attempt.model_copy(update={"number": number, "began_at": self._now})
        attempts = (*task.attempts, new)
        self._set(attempts=attempts[-ATTEMPTS_KEPT:], last_attempt_number=number)
        for dropped in attempts[:-ATTEMPTS_KEPT]:
            self._set(earlier_cost=(self.task.earlier_cost or Cost()) + dropped.cost(self._now))

    def _end_attempt(self) -> None:
        self._set(completes_after_turn=False)
        if self.task.attempts and self.task.attempts[-1].ended_at is None:
            self._update_attempt(ended_at=self._now)

    def _count_usage(self, event: events.UsageReported) -> None:
        def with_report(attempt: Attempt) -> Attempt:
            by_session, new = {each.session: each for each in attempt.usage}, event.usage
            if old := by_session.get(new.session):
                counts = (each for each in (old.tokens, new.tokens) if each is not None)
                most = {
                    "seconds": max(old.seconds, new.seconds),
                    "tokens": max(counts, default=None),
                }
                new = new.model_copy(update=most)
            by_session[new.session] = new
            return attempt.model_copy(update={"usage": (*by_session.values(),)[:SESSIONS_KEPT]})

        attempts = self.task.attempts
        self._set(
            attempts=tuple(with_report(e) if e.number == event.attempt else e for e in attempts)
        )

    def _update_attempt(self, **fields: object) -> None:
        given = {name: value for name, value in fields.items() if value is not None}
        *earlier, last = self.task.attempts
        self._set(attempts=(*earlier, last.model_copy(update=given)))

    def _progress(self, text: str) -> None:
        task = self.task
        self._set(phase="working", progress=text or task.progress, reports=task.reports + 1)
        if text:
            self._set(progress_at=self._now)
        if text and text != task.progress:
            self._record("progress", task.worker, text)
        self.effects.append(Publish("progressed", task.worker))

    def _record_mail(self, entry: HistoryEntry) -> None:
        task = self.task
        self._add_to_history(entry)
        is_answer = entry.kind == "answer" and task.is_held and entry.agent != task.worker
        if is_answer and entry.at >= int(task.progress_at):  # mail is dated in whole seconds
            self._set(progress="")

    def _note_failed_gate(self, failure: str) -> None:
        if failure != self.task.last_failure:
            self._set(last_failure=failure)
            self._record("verdict", "", failure)

    def _release(self, reason: EndReason, words: str = "") -> None:
        """End the current attempt, and leave the task open."""
        holder = self.task.worker
        self._end_attempt()
        self._set(phase="open", may_claim=False, last_release=Release(agent=holder, reason=reason))
        if reason in ("yielded", "unfinished"):
            self._decline(holder)
        if reason == "yielded":
            self._set(worker="", progress=f"Yielded: {words}" if words else self.task.progress)
        elif reason == "unread":
            self._set(worker="", attempts=self.task.attempts[:-1])
        elif reason == "stopped":  # by the person, which is no fault of the task
            self._set(dispatches=0)
        elif reason == "submitted":
            self._set(worker="")
            self._refund_dispatch()
        self._record("released", holder, f"It {RELEASES[reason]}. {words}".strip())
        if reason != "lost":
            self.effects.append(EndLease(is_expected=True))
            self.effects.append(Publish("yielded" if reason == "yielded" else "returned", holder))

    def _lose_holder(self, event: events.HolderLost) -> None:
        task, agent = self.task, event.agent
        if task.is_held and task.worker == agent:
            self._release(event.reason)
        elif not task.is_held and task.last_release == Release(agent=agent, reason="lost"):
            self._set(last_release=Release(agent=agent, reason=event.reason))
            self._record("released", agent, f"It {RELEASES[event.reason]}.")
        else:
            return
        if event.reason != "crashing":  # which the task may be causing
            self._refund_dispatch()

    def _refund_dispatch(self) -> None:
        """An attempt that ended through no fault of the task does not count towards the limit."""
        if self.task.attempts and self.task.attempts[-1].dispatched:
            self._set(dispatches=max(self.task.dispatches - 1, 0))

    def _decline(self, agent: str) -> None:
        self._set(declined_by=tuple(sorted({*self.task.declined_by, agent})))

    def _rename(self, old: str, new: str) -> None:
        task = self.task
        if task.target == old:
            self._set(target=new, retargeted=(old, self._now))
            self.effects.append(Publish("edited"))
        if task.worker == old:
            self._set(worker=new)
            self._update_attempt(agent=new)
        if old in task.declined_by:
            self._decline(new)
        landings = [
            each.model_copy(update={"author": new}) if each.author == old else each
            for each in task.landings
        ]
        self._set(landings=tuple(landings))

    def _announce_stall(self, cause: str) -> None:
        if cause not in self.task.announced_stalls:
            self._set(announced_stalls=(*self.task.announced_stalls, cause))
            self._record("stalled", "", cause)
            self.effects.append(Publish("stalled"))

    # Landing

    def _follow_landing(self, event: events.LandingChanged) -> None:
        task = self.task
        known = next(
            (e for e in (*task.landings, *task.abandoned_landings) if e.id == event.id), None
        )
        if event.id in task.ended_landings or (known and event.round <= known.round):
            return
        revision = known.revision if known else event.revision
        revision = task.revision if revision is None else revision
        if not known:
            self._set(progress="")
            self._record("landing", event.author.agent, f"{event.id} was submitted.")
        is_approved = bool(event.decided_by) and event.state not in ("rejected", "cancelled")
        if is_approved and known and not known.is_approved:
            self._record("verdict", event.decided_by, f"{event.id} was approved.")
        self._set(last_failure=event.failure)
        if entry := _describe(event):
            self._record(*entry)

        others = tuple(each for each in task.landings if each is not known)
        if event.state == "queued" or event.state == "in_review":
            landing = OpenLanding(
                id=event.id,
                author=event.author.agent,
                daemon=event.author.daemon,
                state=event.state,
                round=event.round,
                revision=revision,
                is_approved=is_approved,
                url=event.url,
            )
            self._set(landings=(*others, landing))
            if not known and task.halted_for == PULL_REQUEST_CLOSED:
                self._set(halted_for="")
            return
        ended = (*task.ended_landings, event.id)[-ENDED_LANDINGS_KEPT:]
        self._set(landings=others, ended_landings=ended)
        if event.state == "landed":
            self._land(event, is_current=revision == task.revision)
        elif event.was_closed and task.is_open:
            self._await_person()
        elif task.is_open and _counts_as_failure(event):
            self._count_failed_landing(event.author.agent)

    def _land(self, event: events.LandingChanged, *, is_current: bool) -> None:
        """The commits are on the branch. That completes the task whoever holds it by now."""
        if not is_current:
            self._forget_failures()
            text = f"The task was changed after {event.id} was submitted, so the rest is yet to do."
            self._record("verdict", "", text)
            return
        self._set(commit=event.tip, landed=True, uncommitted="", reverted_by="")
        if self.task.phase == "completed":
            return
        self._set(gate="passed" if event.passed_gate else "")
        attempts = self.task.attempts
        if attempts and attempts[-1].agent == event.author.agent:
            self._update_attempt(worktree=event.author.worktree, branch=event.author.branch)
        else:
            self._add_attempt(event.author)
        self._complete(event.author.agent)

    def _revert(self, event: events.Reverted) -> None:
        task, reopening = self.task, event.reopening
        if event.id in task.ended_landings:
            return
        self._set(ended_landings=(*task.ended_landings, event.id)[-ENDED_LANDINGS_KEPT:])
        self._set(reverted_by=event.commit)
        self._record(
            "reverted", reopening.by, f"{event.original} was undone by {event.commit[:12]}."
        )
        if task.phase != "cancelled":
            self._reopen(reopening)
            self._set(awaits_instructions=not reopening.note and not task.is_under_way)

    def _await_person(self) -> None:
        """Keep Rhizo from asking again for work whose pull request somebody has closed."""
        if self.task.is_held and self.task.attempts[-1].dispatched:
            self._release("halted", f"The task waits, since {PULL_REQUEST_CLOSED}.")
        self._set(halted_for=PULL_REQUEST_CLOSED)

    def _count_failed_landing(self, author: str) -> None:
        self._set(failed_landings=self.task.failed_landings + 1)
        is_holder = self.task.is_held and self.task.worker == author
        if is_holder and self.task.failed_landings >= MOST_FAILED_LANDINGS:
            self._release("failed_landings")

    def _forget_failures(self) -> None:
        self._set(dispatches=0, failed_landings=0, last_release=None, last_failure="")
        self._set(halted_for="")

    # Closing

    def _complete_without_landing(self, event: events.Completed) -> None:
        require_unblocked(self.task, event.blockers)
        if not self.task.is_held:
            if self.task.worker:
                raise _not_held(self.task)
            self._require_no_landing_of_another(event.attempt.agent)
            self._begin(event.attempt)
        self._set(gate=event.gate, commit=event.commit, uncommitted=event.uncommitted)
        self._keep_result(self.task.worker, event.result)
        self._complete(self.task.worker, event.result)

    def _keep_result(self, by: str, text: str) -> None:
        if text:
            self._store_result(text)
            self._record("result", by, self.task.result_excerpt)

    def _store_result(self, text: str) -> None:
        self._set(result_excerpt=text[:LONGEST_EXCERPT], result_length=len(text))
        self._set(is_result_outdated=False)
        self.effects.append(StoreResult(text))

    def _complete(self, by: str, result: str = "") -> None:
        if self.task.is_result_outdated:
            self._store_result("")
        self._close("completed", by)
        self._set(worker=by, was_done_before=False)
        self.effects += about_completion(self.task, result or self.task.result_excerpt)

    def _close(self, phase: Phase, by: str, why: str = "") -> None:
        if self.task.is_held:
            self.effects.append(EndLease(is_expected=self.task.worker == by))
        self._end_attempt()
        self._set(phase=phase, may_claim=False, announced_stalls=(), closed_at=self._now)
        self._set(progress="")
        self._record("completed" if phase == "completed" else "cancelled", by, why)
        self.effects.append(Publish(phase, by))

    def _set(self, **fields: Any) -> None:
        self.task = self.task.model_copy(update=fields)

    def _record(self, kind: HistoryKind, agent: str, text: str = "") -> None:
        self._set(changed_at=self._now)
        self._add_to_history(HistoryEntry(at=self._now, kind=kind, agent=agent, text=text))

    def _add_to_history(self, entry: HistoryEntry) -> None:
        entry = entry.model_copy(update={"text": entry.text[:LONGEST_ENTRY]})
        self.effects.append(AddToHistory(self.task.history_length, entry))
        self._set(history_length=self.task.history_length + 1)


def _counts_as_failure(event: events.LandingChanged) -> bool:
    """Whether a landing that did not land brings its task nearer to the limit of failures.

    A pull request's reviews and conflicts each take somebody else's act, so they cannot run away.
    """
    return event.state == "failed" or (event.state != "cancelled" and not event.url)


def _describe(event: events.LandingChanged) -> tuple[HistoryKind, str, str] | None:
    """The kind, agent and text of the history's entry for a landing's new state, if any."""
    # A gate's output ends with what matters.
    detail = event.detail[-(LONGEST_ENTRY - 200) :]
    match event.state:
        case "queued" if event.is_held:
            why = f"{event.id} waits, since its branch fails the gate by itself."
            return "landing", "", f"{why} {event.failure}".strip()
        case "queued":
            return None
        case "in_review" if event.url:
            return "landing", "", f"{event.id} is in the pull request {event.url}"
        case "in_review":
            return "landing", "", f"{event.id} waits for {event.reviewer} to review it."
        case "landed":
            return "verdict", "", f"{event.id} landed as {event.tip[:12]}. {detail}".strip()
        case "conflict":
            return "verdict", "", f"{event.id} had a conflict. {detail}".strip()
        case "failed":
            return "verdict", "", f"{event.id} failed. {detail}".strip()
        case "rejected":
            return "verdict", event.decided_by, f"{event.id} was rejected. {event.detail}"
        case "cancelled":
            return "landing", event.decided_by, f"{event.id} was withdrawn."
