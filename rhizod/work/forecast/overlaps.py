"""The overlaps among a project's live sessions."""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import Field

from rhizod.base import git
from rhizod.base.rpc.registry import Model, Params, method
from rhizod.core.agents.caller import Caller
from rhizod.core.agents.checkout import Checkout
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.store.project import Project
from rhizod.harness.sessions.live import Sessions
from rhizod.work.forecast.trial_merges import WorktreeOverlap, compare
from rhizod.work.workspace.trunk import Trunk
from rhizod.work.workspace.trusted_settings import TrustedSettingsStore

MOST_FILES = 1000


class Overlap(Model):
    agents: list[str]
    files: list[str] = Field(description=f"Those that both changed. At most {MOST_FILES}.")
    conflict: bool
    conflicts: list[str] = Field(description="Those that would not merge.")
    branch: str | None = Field(description="Set if it is one worktree against the landing branch.")


@dataclass
class OccupiedWorktree:
    """A worktree, and the agents whose live sessions are in it."""

    checkout: Checkout
    agents: list[str] = field(default_factory=list)


@dataclass
class OverlapSurvey:
    """The worktrees of a project's live sessions, and the overlaps among them."""

    places: dict[Path, OccupiedWorktree] = field(default_factory=dict)
    overlaps: list[WorktreeOverlap] = field(default_factory=list)
    unread: dict[Path, str] = field(default_factory=dict)
    """The worktrees that were left out, and why."""


@method("overlaps.list")
async def list_overlaps(caller: Caller, params: Params) -> list[Overlap]:
    """Live sessions whose unlanded work touches the same files, or conflicts with what landed."""
    seen = await survey(caller.daemon, await caller.project(), with_landed=True)
    for folder, reason in seen.unread.items():
        await caller.warn(f"Left out {git.readable(str(folder))}: {git.readable(reason)}")

    def shown(overlap: WorktreeOverlap) -> Overlap:
        places = [seen.places[folder] for folder in overlap.worktrees]
        branch = caller.daemon.service(TrustedSettingsStore).of_checkout(places[0].checkout).branch
        return Overlap(
            agents=sorted(name for place in places for name in place.agents),
            files=sorted(map(git.readable, overlap.files))[:MOST_FILES],
            conflict=bool(overlap.conflicts),
            conflicts=sorted(map(git.readable, overlap.conflicts))[:MOST_FILES],
            branch=branch if len(places) == 1 else None,
        )

    return sorted(map(shown, seen.overlaps), key=lambda each: (not each.conflict, each.agents))


async def survey(daemon: Daemon, project: Project, *, with_landed: bool) -> OverlapSurvey:
    """Compare the live sessions' worktrees with each other and, if `with_landed`, the trunk."""
    seen, by_repository = OverlapSurvey(), defaultdict(list)
    for session in daemon.service(Sessions).within(project):
        if checkout := await session.checkout():
            place = seen.places.setdefault(checkout.repository.worktree, OccupiedWorktree(checkout))
            place.agents.append(session.agent.name)
    for folder, place in sorted(seen.places.items()):
        by_repository[place.checkout.key].append(folder)
    for folders in by_repository.values():
        team = daemon.service(TrustedSettingsStore).of_checkout(seen.places[folders[0]].checkout)
        if len(folders) == 1 and not (with_landed and team.branch):
            continue
        await (repository := team.git()).require_version()
        landed = await (trunk := Trunk(daemon, team)).tip()
        if tip := landed or await repository.commit("HEAD"):
            found = await compare(trunk, folders, tip, with_tip=with_landed and bool(landed))
            seen.overlaps += found.overlaps
            seen.unread |= found.unread
    return seen
