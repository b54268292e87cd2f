"""Warnings about newly trusted settings that the person may not have intended."""

from collections.abc import AsyncIterator
from pathlib import Path

import trio

from rhizoctl.common import forge_tokens
from rhizod.work.workspace.trusted_settings import TrustedSettings


async def about(team: TrustedSettings, former: TrustedSettings | None) -> AsyncIterator[str]:
    """Yield the warnings for the settings `team`, which replace `former`."""
    if former and (dropped := sorted(former.values.keys() - team.values.keys())):
        yield (
            f"No longer in force, in any worktree: {', '.join(dropped)}. If this one's config is "
            "out of date, trust again where it is current."
        )
    if tokens := sorted(filter(forge_tokens.is_token, team.env)):
        yield (
            f"land.env gives {', '.join(tokens)} to the gate and setup, and so to any agent's "
            "code, and stores it in local.db. Fetches and pull requests do not need that."
        )
    for pattern in team.settings.worktree_setup_inputs or ():
        if not await team.git(team.checkout).tracked_matching([pattern]):
            yield (
                f"worktree.setup_inputs has '{pattern}', which matches no tracked file. Setup is "
                "skipped while the files named there are unchanged, so check the spelling."
            )
    if not team.branch:
        return
    if upstream := team.upstream:
        if not await team.git().ask("config", "--get", f"remote.{upstream.remote}.url"):
            yield (
                f"land.upstream names the remote {upstream.remote}, which this clone lacks. Add it "
                "with `git remote add`, or correct the setting."
            )
        elif not await team.git().commit(upstream.ref):
            yield f"This clone does not have {upstream} yet. `rhizoctl land sync` fetches it."
    elif not await team.git().tip(team.branch):
        yield f"land.branch names '{team.branch}', which is no local branch yet."
    if team.gate and not team.settings.worktree_setup:
        for folder in await _untracked_on_path(team):
            yield (
                f"PATH has {folder}, but the gate runs in a worktree of its own, which lacks that. "
                "If it needs those programs, set worktree.setup to a command that installs them."
            )


async def _untracked_on_path(team: TrustedSettings) -> list[Path]:
    """Return the untracked folders of a checkout that are on PATH, such as `node_modules/.bin`.

    A virtualenv does not count, since worktrees can borrow it.
    """
    git, found = team.git(), []
    home = Path(team.env.get("HOME", "/"))
    roots = sorted((r for r in await team.checkouts() if not home.is_relative_to(r)), reverse=True)
    for folder in map(Path, dict.fromkeys(team.env.get("PATH", "").split(":"))):
        root = next((each for each in roots if folder.is_relative_to(each)), None)
        if root and folder != root and not await git.entry("HEAD", str(folder.relative_to(root))):
            found.append(folder)
    return [each for each in found if not await trio.Path(each.parent, "pyvenv.cfg").exists()]
