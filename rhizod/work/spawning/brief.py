"""The brief: the first prompt of a harness that takes over an agent's work in a handoff.

It is built from the task, the git changes and the transcript, since the old harness may be unable
to answer.
"""

from contextlib import suppress
from pathlib import Path

from rhizod.base.rpc.errors import Refused
from rhizod.core.agents.checkout import Checkout
from rhizod.core.agents.wording import Wording
from rhizod.core.daemon.runtime import Daemon
from rhizod.harness.activity import transcript
from rhizod.harness.activity.catalog import Catalog, Entry
from rhizod.harness.activity.items import cut, redact_and_cut
from rhizod.harness.sessions.session import Session
from rhizod.work.dispatch.messages import how_to_finish
from rhizod.work.spawning import prompts
from rhizod.work.tasks import board
from rhizod.work.tasks.completion import lands
from rhizod.work.workspace.trunk import Trunk
from rhizod.work.workspace.trusted_settings import TrustedSettingsStore

TASK_BYTES = 40_000
DIFF_BYTES = 20_000
CONVERSATION_BYTES = 20_000
ITEM_BYTES = 4000
MAX_SCAN_BYTES = 64 * 1024 * 1024


async def write(session: Session, folder: Path) -> str:
    """Return the brief for the session's successor, or "" if there is no work to continue.

    Secrets in the changes and the conversation are masked, since the brief goes to another vendor.
    """
    daemon, agent, checkout = session.daemon, session.agent, await Checkout.read(folder)
    entry = await daemon.service(Catalog).find(session.key)
    conversation = await transcript.in_thread(_conversation, entry) if entry else ""
    conversation = conversation or redact_and_cut(session.state.last_words, ITEM_BYTES)
    if not ((lease := await board.lease_of(agent)) or conversation):
        return ""
    parts = [
        f"[RHIZO] You take over from '{agent.name}', which ran in {session.harness.title}. You "
        "have its name, mail, locks and worktree. Go on where it left off. If nothing is left to "
        "do, end your turn."
    ]
    if lease:
        found = await board.fetch(daemon, agent.project, lease.name, with_spec=True)
        task, say = found.task, Wording.of(daemon, agent)
        step = how_to_finish(task, lands(daemon, agent.project, checkout), say)
        if task.landings:
            step = "Its landing is under way, and the outcome comes as mail."
        parts.append(
            f"You hold task '{task.id}'. {step} {prompts.describe(agent, found, TASK_BYTES, say)}"
        )
    if checkout and (changes := await _changes(daemon, checkout)):
        parts.append(f"These are the changes so far. {prompts.quoted(changes)}")
    if conversation:
        parts.append(
            f"This is how its conversation began and ended. {prompts.quoted(conversation)}"
        )
    return "\n\n".join(parts)


async def _changes(daemon: Daemon, checkout: Checkout) -> str:
    """Return the worktree's commits, status and diff since it left the trunk, redacted and cut."""
    team = daemon.service(TrustedSettingsStore).of_checkout(checkout)
    worktree, texts = team.git(checkout.repository.worktree), []
    with suppress(Refused):  # the new harness can ask git itself
        start = await Trunk(daemon, team).start()
        base = await worktree.text("merge-base", start, "HEAD")
        for command in (
            ("log", "--oneline", "--no-color", f"{base}..HEAD", "--"),
            ("status", "--porcelain", "--untracked-files=all", "--ignore-submodules=none"),
            ("diff-index", "--patch", base, "--"),
        ):
            texts.append((await worktree.run(*command, limit=DIFF_BYTES)).stdout)
    return redact_and_cut(b"".join(texts).decode(errors="replace"), DIFF_BYTES)


def _conversation(entry: Entry) -> str:
    """Return a transcript's first prompt, and as much of its end as fits.

    Reads the disk, so call it in a thread.
    """
    lines: list[str] = []
    with suppress(OSError), transcript.opened(entry.file, entry.format) as log:

        def render(line: transcript.Line) -> list[str]:
            record = log.record(line)
            prompt = record.prompt if record and not record.subagent else ""
            prompt_lines = [f"[prompt] {redact_and_cut(prompt, ITEM_BYTES)}"] if prompt else []
            items = (each for each in log.items(line) if each.kind != "turn")
            return prompt_lines + [f"[{each.kind}] {cut(each.text, ITEM_BYTES)}" for each in items]

        room, start = CONVERSATION_BYTES, log.size
        for line in log.backward(log.size):
            if room < 0 or line.start < log.size - MAX_SCAN_BYTES:
                break
            lines[:0], start = (found := render(line)), line.start
            room -= sum(len(each.encode()) for each in found)
        for line in log.forward():
            if line.start >= min(start, MAX_SCAN_BYTES):
                break
            if found := render(line):
                return "\n".join([found[0], "[some is left out]", *lines])
    return "\n".join(lines)
