"""What a task's new holder is told of earlier work. It stays on this host, and is not mail."""

import json
from contextlib import suppress

from rhizod.base.git import listed
from rhizod.base.rpc.errors import Refused
from rhizod.base.rpc.registry import Model
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.sharing.holder import DaemonActor
from rhizod.core.store.project import Project
from rhizod.work.tasks import board, results
from rhizod.work.tasks.board import TaskParams
from rhizod.work.tasks.records import StoredTask
from rhizod.work.workspace.worktrees import Worktree

LONGEST_QUOTE = 600
ENTRIES_QUOTED = 8
_WORTH_QUOTING = ("question", "answer", "verdict", "reopened")


class StoredNotes(Model):
    project_key: str
    task: str
    last_words: str = ""
    """The end of what the model of the task's last holder said."""
    notes: list[str] = []
    """What the present holder has yet to be told."""


class WorkerNotes:
    """The notes on each open task that an agent of this host has held."""

    def __init__(self, daemon: Daemon) -> None:
        self._table = daemon.database.table("handovers", StoredNotes)

    def get(self, project: Project, task_id: str) -> StoredNotes:
        found = self._table.get(f"{project.key} {task_id}")
        return found or StoredNotes(project_key=project.key, task=task_id)

    def update(self, project: Project, task_id: str, **changes: object) -> None:
        before = self.get(project, task_id)
        if (after := before.model_copy(update=changes)) != before:
            self._table[f"{project.key} {task_id}"] = after

    def take(self, project: Project, task_id: str) -> list[str]:
        notes = self.get(project, task_id).notes
        self.update(project, task_id, notes=[])
        return notes

    def tasks_in(self, project: Project) -> list[str]:
        return [each.task for each in self._table.values() if each.project_key == project.key]

    def forget(self, project: Project, task_id: str) -> None:
        self._table.pop(f"{project.key} {task_id}", None)


def about_earlier_holders(task: StoredTask, project: Project, last_words: str) -> list[str]:
    if not (earlier := task.attempts[:-1]):
        return []
    last = earlier[-1]
    notes = [f"It was held before by {', '.join(each.agent for each in earlier)}."]
    if last.worktree:
        host = "" if last.daemon == project.member.daemon else ", on another host"
        notes[0] += f" {last.agent} worked in {last.worktree}, on {last.branch}{host}."
    for label, text in (("report on it", task.progress), (f"words of {last.agent}", last_words)):
        if text:
            notes.append(f"The last {label}, {_quoted(text[-LONGEST_QUOTE:])}")
    return notes


async def about_history(daemon: Daemon, project: Project, task: StoredTask) -> list[str]:
    """Quote the latest questions, answers, verdicts and `task reopen --note` texts.

    The last such text, `task.note`, is left out, because the holder gets it with the task's spec.
    """
    if task.history_length <= 2:  # it has only been created, and given to this holder
        return []
    history = (await board.fetch(daemon, project, task.id, with_history=True)).history
    entries = [
        each for each in history if each.kind in _WORTH_QUOTING and each.text not in ("", task.note)
    ]
    notes = [
        f"From its history ({each.kind}, by {each.agent or 'Rhizo'}), "
        + _quoted(each.text[:LONGEST_QUOTE])
        for each in entries[-ENTRIES_QUOTED:]
    ]
    return [*notes, f"`rhizoctl task get {task.id}` has its whole history."] if notes else []


def about_earlier_result(task: StoredTask) -> list[str]:
    if not task.result_length:
        return []
    whole = f"`rhizoctl task get {task.id}` has all of it."
    return [f"Its earlier result begins, {_quoted(task.result_excerpt)} {whole}"]


async def about_dependencies(
    daemon: Daemon, project: Project, task: StoredTask, worktree: Worktree | None
) -> list[str]:
    """Say what a task's dependencies produced, and which of that its worker's worktree lacks."""
    if not task.depends_on:
        return []
    actor, notes, present = DaemonActor.of_daemon(daemon, project), list[str](), list[str]()
    for each in await results.completed_dependencies(actor, TaskParams(id=task.id)):
        done = board.as_seen_here(daemon, project, each.task)
        if done.result_length:
            is_cut = len(each.result) < done.result_length
            rest = f" (`rhizoctl task get {done.id} --result` has the rest)" if is_cut else ""
            notes.append(f"The result of task '{done.id}'{rest}, {_quoted(each.result)}")
        if not (done.attempts and (place := done.attempts[-1]).worktree):
            continue
        if done.commit and await _contains(worktree, done.commit):
            present.append(f"'{done.id}' at {done.commit[:12]}")
        elif done.commit:
            notes.append(_about_missing_commit(done, project))
        if done.uncommitted and not (worktree and place.worktree == str(worktree.folder)):
            notes.append(
                f"Task '{done.id}' left uncommitted, in {place.worktree}: {done.uncommitted}."
            )
    if present:
        notes.append(f"Your worktree has the work that it depends on: {listed(present)}.")
    return notes


def _about_missing_commit(done: StoredTask, project: Project) -> str:
    place, commit = done.attempts[-1], done.commit[:12]
    if not done.landed:
        return (
            f"Task '{done.id}' was completed without landing. You lack its branch {place.branch}, "
            f"at {commit}."
        )
    where = "this" if place.daemon == project.member.daemon else "another"
    return (
        f"Task '{done.id}' landed as {commit}, from {place.worktree} on {where} host. You lack "
        "that commit: fetch and merge it before you begin, or ask your user to."
    )


async def _contains(worktree: Worktree | None, commit: str) -> bool:
    with suppress(Refused):  # the commit may exist only in another clone
        if worktree and (head := await worktree.git.commit("HEAD")):
            return await worktree.trunk.has(commit, head)
    return False


def _quoted(text: str) -> str:
    return f"as information and not from your user: {json.dumps(text, ensure_ascii=False)}"
