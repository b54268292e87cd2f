"""Where a spawned agent's worktree lies, and what its first branch is called."""

import os
import re
from pathlib import Path

from rhizod.work.workspace import branches
from rhizod.work.workspace.trusted_settings import TrustedSettings


def folder_for(team: TrustedSettings, name: str) -> Path:
    """Return the folder for an agent's worktree. Reads the disk.

    By default the folder is outside the checkout, so that no test runner collects its files.
    """
    parent = team.settings.worktree_folder or f"../{team.checkout.name}.worktrees"
    if parent.startswith("~/"):
        parent = str(Path(team.env.get("HOME", "/"), parent[2:]))
    return Path(os.path.realpath(team.checkout / parent), _escape_name(name))


def branch_for(name: str) -> str:
    return f"{branches.PREFIX}{_escape_name(name)}"


def _escape_name(name: str) -> str:
    """Percent-encode the `:` and `.` characters that git forbids in a branch name.

    No agent's name has a `%`, so two names never collide.
    """
    return re.sub(r":|\.(?=\.|$|lock$)", lambda found: f"%{ord(found[0]):02x}", name)
