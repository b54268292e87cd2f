from typing import Annotated, Any

from rhizoctl.cli import output
from rhizoctl.cli.declarations import Option
from rhizoctl.cli.invocation import call


def main(
    dry_run: Annotated[
        bool, Option("--dry-run", help="Show what would be removed, and remove nothing.")
    ] = False,
) -> None:
    """Remove this repository's idle worktrees and finished branches.

    The worktree in which the gate runs is removed too. A worktree that holds work which exists
    nowhere else is kept, and the output names it.

    Example:
      rhizoctl clean --dry-run
    """
    cleaned = call("worktree.clean", dry_run=dry_run)
    removed, freed = ("WOULD REMOVE", "Would free") if dry_run else ("REMOVED", "Freed")
    lines = [_line(each, removed) for each in cleaned["worktrees"]]
    lines += [f"{removed} the branch {name}" for name in cleaned["branches"]]
    lines.append(f"{freed} {_size(cleaned['freed_bytes'])}." if lines else "Nothing to clean.")
    output.result(cleaned, "\n".join(lines))


def _line(worktree: dict[str, Any], removed: str) -> str:
    if worktree["removed"]:
        return f"{removed} {worktree['worktree']} ({_size(worktree['bytes'])})"
    return f"KEPT {worktree['worktree']}, since {worktree['kept']}."


def _size(count: int) -> str:
    unit, scale = ("GB", 1e9) if count >= 1e9 else ("MB", 1e6) if count >= 1e6 else ("kB", 1e3)
    return f"{count / scale:.1f} {unit}"
