"""Reporting a landing's new state: by mail, as an event, and to its task.

Each step is idempotent, and `reported` is set only after the last, so a crash loses no report.
"""

from contextlib import suppress

from rhizod.base.names import HUMAN
from rhizod.base.rpc.errors import Refused, is_transient
from rhizod.base.rpc.registry import Model
from rhizod.bus.leases import transactions
from rhizod.bus.leases.transactions import Transaction
from rhizod.bus.mail import mailbox, withdrawal
from rhizod.bus.mail.message import SYSTEM, derive_id
from rhizod.core.agents import roster
from rhizod.core.agents.roster import Agent
from rhizod.core.agents.wording import Wording
from rhizod.core.daemon.projects import reconciler
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.store.project import Again, Project
from rhizod.work.landing import private_authors, refs, review_request
from rhizod.work.landing.findings import FindingsStore
from rhizod.work.landing.pull_requests import PullRequests
from rhizod.work.landing.queue import MergeQueues
from rhizod.work.landing.records import TOPIC, Landings, StoredLanding
from rhizod.work.landing.setbacks import Notice, setback_of
from rhizod.work.landing.task_updates import report_to_task
from rhizod.work.tasks import spawned_workers
from rhizod.work.tasks.views import Task
from rhizod.work.workspace.trusted_settings import TrustedSettingsStore


@reconciler(TOPIC)
async def report_landings(daemon: Daemon, project: Project) -> Again:
    """Report each state change that is still unreported, and start the merge queues in use."""
    landings = daemon.service(Landings)
    for repository in daemon.service(FindingsStore).red_tips(project.key):
        daemon.service(MergeQueues).of(repository)  # a red tip is watched even if nothing waits
    for landing in landings.under_way(project.key):
        daemon.service(MergeQueues).of(landing.repository)  # restarts the queue after a crash
        if not landing.reported:
            await _Report(daemon, project, landing).make()
            if landings.find(landing.id).round == landing.round:
                landings.update(landing.id, reported=True)
    return Again()


def follow_rename(daemon: Daemon, old: Agent, new: Agent) -> None:
    """Give a renamed agent's new name to the unfinished landings that it wrote or reviews."""
    landings = daemon.service(Landings)
    for landing in landings.under_way(old.project.key):
        if landing.agent == old.name:
            landings.update(landing.id, agent=new.name)
        if landing.reviewer == old.name:
            landings.update(landing.id, reviewer=new.name)
    daemon.service(PullRequests).follow_rename(old.project.key, old.name, new.name)


async def withdraw_merge_notices(daemon: Daemon, reader: Agent) -> None:
    """Withdraw an agent's unread news of landed work, which piles up while it is idle."""
    ids = {message_id(each) for each in daemon.service(Landings).all() if each.state == "landed"}
    unread = await mailbox.list_messages(reader, ["inbox"])
    notices = (each for each in unread if each.message and each.message.type != "landing")
    await withdrawal.withdraw(reader, [each.id for each in notices if each.id in ids])


def message_id(landing: StoredLanding) -> str:
    """Return the id of the message that reports the landing's current state."""
    if landing.held_since:  # once, even if it is approved while it is held
        return derive_id("note", landing.id, str(landing.held_since))
    return derive_id("note", _report_id(landing))


def _report_id(landing: StoredLanding) -> str:
    return derive_id("report", landing.id, landing.state, str(landing.round))


class _Emitted(Model):
    """The empty result of the transaction that emits a landing's event."""


class _Report:
    """The report of one state change of one landing."""

    def __init__(self, daemon: Daemon, project: Project, landing: StoredLanding) -> None:
        self._daemon = daemon
        self._project = project
        self._landing = landing
        self._report_id = _report_id(landing)

    async def make(self) -> None:
        daemon = self._daemon
        # First, since the task's worker may act on the report at once.
        self._landing = landing = await private_authors.share_trunk(
            daemon, self._project, self._landing
        )
        task = await report_to_task(daemon, self._project, landing)
        if not landing.is_open:
            with suppress(Refused):
                repository = daemon.service(TrustedSettingsStore)[landing.repository].git()
                await refs.update(repository, daemon.service(Landings), landing)
        if landing.state == "in_review" and landing.url:
            await self._report_pull_request()
        elif landing.state == "in_review":
            await self._ask_for_review()
        elif landing.state == "landed":
            await self._report_landed(task)
        elif not landing.is_open:
            # If the author has gone on, this comes to the task's next holder with the task.
            if not self._has_author_gone_on(task) and (
                news := setback_of(daemon, landing, self._wording)
            ):
                body = news.body + self._how_to_take_back(task)
                await self._send(landing.agent, news.subject, body, news.kind, news.sender)
        elif landing.held_since:
            await self._tell_author(f"waits, since {landing.branch} is red", landing.detail)
        await transactions.change(
            self._daemon, self._project, TOPIC, self._report_id, _Emitted, self._emit
        )

    def _has_author_gone_on(self, task: Task | None) -> bool:
        """Whether the author has left the task, and may by now be in another's conversation."""
        author = Agent(self._project, self._landing.agent)
        is_left = task and task.state not in ("COMPLETED", "CANCELLED") and not task.lease
        return bool(is_left) and spawned_workers.can_switch_branches.call(self._daemon, author)

    def _how_to_take_back(self, task: Task | None) -> str:
        """Tell an author that has left its task to the pull request to claim that again."""
        if not (task and self._landing.url and task.stage == "ready"):
            return ""
        command = f"`rhizoctl task claim {task.id}`"
        return self._wording(f"\nOnce you hold no other task, begin with {command}.")

    async def _emit(self, transaction: Transaction) -> _Emitted:
        landing = self._landing
        transaction.emit(f"landing.{landing.state}", id=landing.id, agent=landing.agent)
        return _Emitted()

    async def _ask_for_review(self) -> None:
        landing = self._landing
        if landing.reviewer and landing.reviewer != HUMAN:  # the person sees it in `now`
            body = await review_request.write(self._daemon, self._project, landing)
            subject = f"Review {landing.id}"
            await self._send(landing.reviewer, subject, body, "review-request", landing.agent)

    async def _report_pull_request(self) -> None:
        """Give the author the address, unless `land` prints it or the author may have gone on."""
        author = Agent(self._project, self._landing.agent)
        if not (self._is_watched or spawned_workers.can_switch_branches.call(self._daemon, author)):
            body = f"{self._landing.url} has it. You are told if that needs more work, or ends."
            await self._tell_author("is in a pull request", body, quietly=True)

    async def _report_landed(self, task: Task | None) -> None:
        """Tell the other agents of the merge, and the author unless `land` prints all there is."""
        landing = self._landing
        assert landing.tip
        body = f"{landing.branch} is now at {landing.tip[:12]}. {landing.detail or landing.verdict}"
        is_done = bool(task and task.state == "COMPLETED")
        if is_done:
            body += f" Task '{landing.task}' is completed."
        elif task:
            body += self._wording(
                f" Task '{task.id}' was changed after you submitted this, so it is not completed. "
                f"`rhizoctl task get {task.id}` shows what it asks for now."
            )
        elif landing.reopens:
            body += f" See task '{landing.reopens.id}' for what is next."
        elif landing.task:
            body += f" Its task was not completed: there is no task '{landing.task}'."
        subject = f"[{landing.task}] merged" if landing.task else "merged"
        news = f"{subject}: {landing.subject} ({landing.branch} is at {landing.tip[:12]})"
        for entry in await roster.living(self._project):
            if entry.agent.name != landing.agent:
                await self._send(entry.agent.name, subject, news, "merged", landing.agent)
        if self._has_author_gone_on(task):
            return
        if not self._is_watched or (landing.task and not is_done):
            await self._tell_author("has landed", body, quietly=is_done)

    @property
    def _wording(self) -> Wording:
        return Wording.of(self._daemon, Agent(self._project, self._landing.agent))

    @property
    def _is_watched(self) -> bool:
        """Whether a command of the author's is waiting to print the outcome."""
        return self._landing.id in self._daemon.service(Landings).waiters

    async def _tell_author(self, outcome: str, body: str, *, quietly: bool = False) -> None:
        kind = "notice" if quietly else "landing"
        await self._send(self._landing.agent, f"{self._landing.id} {outcome}", body, kind)

    async def _send(
        self, to: str, subject: str, body: str, kind: str, sender: str | None = None
    ) -> None:
        notice = Notice(subject, body, kind, sender or SYSTEM)
        message = notice.to(Agent(self._project, to), message_id(self._landing))
        try:
            await mailbox.post(
                Agent(self._project, to), message, derive_id("to", message.id, to), force=True
            )
        except Refused as refusal:  # a full inbox must not hold up the rest of the report
            if is_transient(refusal):
                raise
