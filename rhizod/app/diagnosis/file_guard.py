"""Checks for gaps in the enforcement of file locks."""

import time

from rhizoctl.common.findings import Check, Finding
from rhizoctl.common.text import duration
from rhizod.app.setup import git
from rhizod.app.setup.installer import Installer
from rhizod.core.agents.caller import Caller
from rhizod.harness.sessions.file_times import MAX_ENTRIES
from rhizod.harness.sessions.live import Sessions
from rhizod.harness.sessions.lock_violations import Watch
from rhizod.harness.sessions.missed_checks import MissedChecks

_GUARD = Check("guard")


async def check(caller: Caller) -> list[Finding]:
    daemon, project, found = caller.daemon, await caller.project(), []
    sessions = daemon.service(Sessions).within(project)
    for session in sessions:
        session.service(Watch).catch_up_on_missed_checks(session)
    if tallies := daemon.service(MissedChecks).of(project):
        count, agents = sum(t.count for t in tallies), sorted({t.agent for t in tallies})
        ago = duration(max(time.time() - max(each.last_at for each in tallies), 0))
        message = (
            f"Missed checks: {count}, the last {ago} ago. Tools of {', '.join(agents)} ran without "
            "a check of locks, since the daemon gave no answer in time."
        )
        fix = "See what held it up. On a slow machine, raise RHIZO_HOOK_TIMEOUT for the harness."
        found.append(_GUARD.warning("checks_missed", message, fix, "rhizoctl", "daemon", "logs"))
    if blind := sorted(s.agent.name for s in sessions if not s.service(Watch).seen.is_complete):
        message = (
            f"Locks reach over more than {MAX_ENTRIES} files, so a change by a command of "
            f"{', '.join(blind)} may go unnoticed. Edit tools and commits are still checked."
        )
        fix = "Lock smaller folders, and begin each glob with a folder."
        found.append(_GUARD.warning("locks_too_wide", message, fix, "rhizoctl", "locks"))
    installed = {part.place for part in daemon.service(Installer).installed if part.owner == "git"}
    for worktree in await git.unchecked_worktrees(caller.repository, installed):
        command = ("sh", "-c", 'cd "$0" && rhizoctl hook install --git', worktree)
        message, fix = git.why_unchecked(worktree), "Install the check there too."
        found.append(Check("git").warning("worktree_unchecked", message, fix, *command))
    return found or [_GUARD.ok("No check of a lock was missed in the last day.")]
