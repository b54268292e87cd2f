"""Getting a worker ready for a task that it has just been given."""

from rhizoctl.common.text import one_line
from rhizod.base.rpc.errors import Refused, is_transient
from rhizod.core.agents.checkout import Checkout
from rhizod.core.agents.roster import Agent
from rhizod.core.daemon.runtime import Daemon
from rhizod.work.tasks import board, worker_notes
from rhizod.work.tasks.worker_notes import WorkerNotes
from rhizod.work.tasks.worktree_preparation import WorktreePreparation
from rhizod.work.workspace.worktrees import Worktree

LONGEST_NOTE = 1000


async def prepare(daemon: Daemon, worker: Agent, task_id: str, checkout: Checkout | None) -> None:
    """Bring the worker's worktree to the right code, and leave it notes in `WorkerNotes`."""
    project, stored_notes = worker.project, daemon.service(WorkerNotes)
    found = await board.fetch(daemon, project, task_id, with_history=True)
    task, last_words = found.task, stored_notes.get(project, task_id).last_words
    notes = worker_notes.about_earlier_holders(task, project, last_words)
    worktree = await Worktree.of_checkout(daemon, checkout) if checkout else None
    if checkout and worktree:
        try:
            await WorktreePreparation(daemon, worker, task, checkout, worktree, notes).run()
        except Refused as refusal:
            if is_transient(refusal):
                raise
            notes.append(f"Your worktree was not made ready: {refusal.message} {refusal.hint}")
    git = worktree.git if worktree else None
    notes += await worker_notes.about_dependencies(daemon, project, task, git)
    notes += worker_notes.about_history(task, found.history)
    stored_notes.update(project, task_id, notes=[one_line(note)[:LONGEST_NOTE] for note in notes])
