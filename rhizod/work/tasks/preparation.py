"""Getting a worker ready for a task that it has just been given."""

from collections.abc import Awaitable, Callable

from rhizoctl.common.text import first_bytes, one_line
from rhizod.base.extension import Port
from rhizod.base.rpc.errors import Refused, is_transient
from rhizod.core.agents.checkout import Checkout
from rhizod.core.agents.roster import Agent
from rhizod.core.agents.wording import Wording
from rhizod.core.daemon.runtime import Daemon
from rhizod.work.tasks import worker_notes
from rhizod.work.tasks.records import StoredTask
from rhizod.work.tasks.worker_notes import WorkerNotes
from rhizod.work.tasks.worktree_preparation import WorktreePreparation
from rhizod.work.workspace.trusted_settings import TrustedSettings
from rhizod.work.workspace.worktrees import Worktree

NOTE_BYTES = 6000
"""A note that did not fit in one context batch would never be delivered."""

refresh_upstream = Port[Callable[[Daemon, TrustedSettings], Awaitable[None]]]()
"""Fetches a repository's upstream, if it has one that has not been fetched lately."""


async def prepare(
    daemon: Daemon, worker: Agent, task: StoredTask, checkout: Checkout | None
) -> None:
    """Bring the worker's worktree to the right code, and leave it notes in `WorkerNotes`."""
    project, stored_notes = worker.project, daemon.service(WorkerNotes)
    last_words = stored_notes.get(project, task.id).last_words
    notes = worker_notes.about_earlier_holders(task, project, last_words)
    notes += worker_notes.about_earlier_result(task)
    if undone_by := task.reverted_by[:12]:
        notes.append(
            f"Earlier work on this task landed, and was undone. To build on it, first run "
            f"`git revert {undone_by}`, which brings it back."
        )
    worktree = await Worktree.of_checkout(daemon, checkout) if checkout else None
    if checkout and worktree:
        await refresh_upstream.call(daemon, worktree.team)
        try:
            await WorktreePreparation(daemon, worker, task, checkout, worktree, notes).run()
        except Refused as refusal:
            if is_transient(refusal):
                raise
            notes.append(f"Your worktree was not made ready: {refusal.message} {refusal.hint}")
    notes += await worker_notes.about_dependencies(daemon, project, task, worktree)
    notes += await worker_notes.about_history(daemon, project, task)
    say = Wording.of(daemon, worker)
    notes = [first_bytes(one_line(say(note)), NOTE_BYTES) for note in notes]
    stored_notes.update(project, task.id, notes=notes)
