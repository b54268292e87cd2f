"""What a person who has just trusted a team's settings may not have meant."""

from collections.abc import AsyncIterator
from pathlib import Path

from rhizod.workspace.teams import Team


async def about(team: Team, former: Team | None) -> AsyncIterator[str]:
    if former and (dropped := sorted(former.values.keys() - team.values.keys())):
        yield (
            f"No longer in force, in any worktree: {', '.join(dropped)}. If this one's config is "
            "out of date, trust again where it is current."
        )
    if not team.branch:
        return
    if not await team.git().tip(team.branch):
        yield f"land.branch names '{team.branch}', which is no local branch yet."
    if team.gate and not team.settings.worktree_setup:
        for folder in await _untracked_on_path(team):
            yield (
                f"PATH has {folder}, but the gate runs in a worktree of its own, which lacks that. "
                "If it needs those programs, set worktree.setup to a command that installs them."
            )


async def _untracked_on_path(team: Team) -> list[Path]:
    """Such as a virtualenv's `bin`."""
    git, found = team.git(), []
    roots = await team.checkouts()
    for folder in map(Path, dict.fromkeys(team.env.get("PATH", "").split(":"))):
        root = next((each for each in roots if folder.is_relative_to(each)), None)
        name = root and f"HEAD:{folder.relative_to(root)}".removesuffix(":.")
        if name and not await git.ask("rev-parse", "--verify", "--quiet", name):
            found.append(folder)
    return found
