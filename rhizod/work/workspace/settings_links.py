"""Links to the main checkout's harness settings, in the folder that holds its worktrees.

Harnesses look for some settings in every parent folder, so a worktree inside the checkout finds
even the untracked ones. With these links a worktree beside it does too. The harness still decides
what to load and what to ask about, so a link grants nothing.
"""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path


def make(checkout: Path, worktree: Path, names: Iterable[str]) -> None:
    """Link to those of `names` that the checkout has. Writes to the disk, so use a thread.

    Only the default folder gets links. Any other may hold worktrees of other repositories too.
    """
    if (folder := worktree.parent) != checkout.with_name(f"{checkout.name}.worktrees"):
        return
    for name in names:
        link, target = folder / name, checkout / name
        # Instructions that the worktree has itself would be read twice.
        is_wanted = target.exists() and not (name.endswith(".md") and (worktree / name).exists())
        if is_wanted:
            with suppress(FileExistsError):
                link.symlink_to(target)
        elif _is_ours(link, checkout):
            link.unlink(missing_ok=True)


def remove_if_alone(checkout: Path, folder: Path) -> None:
    """Remove the links from a folder that holds nothing else. Writes to the disk."""
    with suppress(OSError):
        entries = list(folder.iterdir())
        if all(_is_ours(each, checkout) for each in entries):
            for each in entries:
                each.unlink()


def _is_ours(link: Path, checkout: Path) -> bool:
    return link.is_symlink() and link.readlink() == checkout / link.name
