"""Checks for the ways into another checkout that the file system offers: links and parents."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from rhizod.base.git import listed
from rhizod.work.workspace.isolation.refusal import not_isolated
from rhizod.work.workspace.isolation.runtime.checkouts import Checkouts
from rhizod.work.workspace.isolation.scratch import names_in, read

# In git's index, the mode 0o120000, an owner, a group and a small size. The mode's two leading
# zeros are checked last, since a search for zeros stops at almost every entry.
_LINK_ENTRY = re.compile(rb"\xa0\0(?<=\0\0..).{8}\0\0", re.DOTALL)


def check_worktree(checkouts: Checkouts, has_untracked_files: bool) -> None:
    """Refuse a worktree that has a symbolic link into another checkout."""
    folder = Path(checkouts.own)
    if not (has_untracked_files or _may_track_links(folder)):
        return
    if not (found := _leading_out(_links_in_worktree(checkouts), checkouts)):
        return
    names = [str(Path(each).relative_to(folder)) for each in found]
    if any("node_modules" in Path(each).parts for each in names):
        fix = (
            "Take node_modules out of .worktreeinclude, and add this to .rhizo.toml in place of "
            'any `npm link`:\n  worktree.setup = "npm ci"'
        )
    else:
        fix = (
            "Make each link relative, so that it stays inside the worktree, or name the files "
            "that it leads to in .worktreeinclude, which copies them."
        )
    other = checkouts.other_holding(found[0])
    raise not_isolated(f"Symbolic links lead into the checkout {other}: {listed(names)}.", fix)


def check_node_modules(env: Mapping[str, str], checkouts: Checkouts) -> None:
    """Refuse if Node.js would find a package that the worktree lacks in another checkout."""
    folder = Path(checkouts.own)
    if not (folder / "package.json").exists():
        return
    for modules in (each / "node_modules" for each in folder.parents):
        if modules.is_dir() and (other := checkouts.other_holding(str(modules))):
            raise not_isolated(
                f"This worktree is inside the checkout {other}, and Node.js looks for packages "
                f"in parent folders, such as {modules}.",
                "For the gate, move RHIZO_HOME out of the checkout. For an agent, remove its "
                "worktree with `rhizoctl stop --clean`, and spawn it with this in .rhizo.toml:\n"
                f'  worktree.folder = "../{Path(other).name}.worktrees"',
            )
    searched = [each / "node_modules" for each in folder.parents]
    searched += [Path(each) for each in env.get("NODE_PATH", "").split(":") if each[:1] == "/"]
    searched += [Path(env.get("HOME", "/"), each) for each in (".node_modules", ".node_libraries")]
    if found := _leading_out((link for each in searched for link in _packages(each)), checkouts):
        raise not_isolated(
            f"Node.js would load {listed(found)} from {checkouts.other_holding(found[0])}.",
            "Remove the link, as `npm unlink` does, or take its folder out of NODE_PATH.",
        )


def _may_track_links(worktree: Path) -> bool:
    """Search git's index for a link's mode, which is far quicker than a walk or a git process.

    Other bytes can look the same, and then only cost that walk.
    """
    git_dir = worktree / (read(worktree / ".git").rstrip("\n").partition("gitdir: ")[2] or ".git")
    names = [each for each in names_in(git_dir) if each == "index" or each[:12] == "sharedindex."]
    indexes = ((git_dir / each).read_bytes() for each in names if (git_dir / each).is_file())
    return (worktree / ".gitmodules").exists() or any(map(_LINK_ENTRY.search, indexes))


def _links_in_worktree(checkouts: Checkouts) -> Iterator[str]:
    """Yield its links, apart from those of any checkout that is nested in it."""
    folders, nested = [checkouts.own], set(checkouts.others)
    while folders:
        try:
            with os.scandir(folders.pop()) as entries:
                for each in entries:
                    if each.is_symlink():
                        yield each.path
                    elif each.is_dir() and each.name != ".git" and each.path not in nested:
                        folders.append(each.path)
        except OSError:
            continue  # what Rhizo cannot read, the gate cannot either


def _packages(modules: Path) -> Iterator[str]:
    for name in names_in(modules):
        inner = names_in(modules / name) if name.startswith("@") else [""]
        yield from (str(modules / name / each) for each in inner)


def _leading_out(links: Iterable[str], checkouts: Checkouts) -> list[str]:
    """Return the links that lead into another checkout."""
    return sorted(filter(checkouts.other_holding, links))
