"""Finding work in a worktree that exists nowhere else, and would be lost with that worktree."""

from contextlib import suppress
from pathlib import Path

import trio

from rhizod.base.git import Git, listed
from rhizod.base.repository import Repository
from rhizod.work.workspace import files, imports, submodules
from rhizod.work.workspace.included import IncludedFiles
from rhizod.work.workspace.records import Preparation
from rhizod.work.workspace.trunk import Trunk


async def describe(git: Git, trunk: Trunk, checkout: Path, state: Preparation) -> str | None:
    """Say what would be lost, as a clause that begins with "it". None if nothing would."""
    if operation := await git.operation():
        return f"it is in the middle of a {operation}"
    changed = [*await submodules.uncommitted(git), *await _hidden_changes(git)]
    if changed := await not_left_by_rhizo(git, changed, state):
        return f"it has uncommitted changes: {listed(changed)}"
    head = await git.commit("HEAD")
    # Commits that were taken off the trunk stay on the branch, which outlasts the worktree.
    is_safe = trunk.adds_nothing if await git.branch() else trunk.has
    if head and not await is_safe(head):
        return "it has commits that have not landed"
    if edited := await edited_included(git, checkout, state):
        return f"it has included files that were changed there: {listed(edited)}"
    if nested := await _nested_work(git, trunk, checkout, state):
        return f"it has work in a submodule or a nested repository: {listed(nested)}"
    return None


async def in_private_repository(git: Git, person: Git) -> str | None:
    """Say what only the private repository `git` holds, as a clause that begins with "it"."""
    if await git.commit("refs/stash"):
        return "it has a `git stash`"
    # Rhizo's other refs, such as a landing's, are deleted in time.
    lasting = ("--exclude=refs/rhizo/*", "--all", f"--glob={imports.PREFIX}*")
    known = (await person.text("rev-list", "--no-walk", *lasting)).split()
    if commit := await _commit_beyond(git, known):
        names = await git.text("for-each-ref", "--format=%(refname:short)", f"--contains={commit}")
        return f"it has commits that your repository lacks, on {listed(names.split() or ['HEAD'])}"
    return None


async def in_former_submodules(git: Git) -> str | None:
    """Like `in_private_repository`, for the submodules of one whose worktree is gone."""
    for git_dir in await trio.to_thread.run_sync(_clones_in, git.folder):
        if await _commit_beyond(git.at_git_dir(git_dir).with_options(f"--work-tree={git_dir}"), []):
            return (
                f"it may have work in the submodule {git_dir.relative_to(git.folder / 'modules')}"
            )
    return None


def not_committed(folder: Path, names: list[str]) -> str:
    """Return the message for uncommitted changes in a worktree."""
    return f"{folder} has changes that are not committed: {listed(names)}."


async def not_left_by_rhizo(git: Git, names: list[str], state: Preparation) -> list[str]:
    """Leave out the files that are still as Rhizo's copy, or setup, left them."""
    by_setup = state.setup.files if state.setup else {}
    known = [name for name in names if name in state.included or name in by_setup]
    found = await trio.to_thread.run_sync(files.digests, git.folder, known)
    return [
        name for name in names if name not in found or not state.is_untouched(name, found[name])
    ]


async def _hidden_changes(git: Git) -> list[str]:
    """The changed files that `git status` was told to overlook."""
    changed = []
    for name, blob in (await git.hidden_from_status()).items():
        is_there = await trio.Path(git.folder, name).is_file()
        if is_there and await git.text("hash-object", "--", name) != blob:
            changed.append(name)
    return changed


async def edited_included(git: Git, checkout: Path, state: Preparation) -> list[str]:
    """The included files that were changed in a worktree, and differ from the person's."""
    copied = (name for name in state.included if "__pycache__/" not in name)  # Python rewrites them
    names = {*copied, *await IncludedFiles(checkout, git).in_worktree()}
    changed = await not_left_by_rhizo(git, [n for n in names if not n.endswith("/")], state)
    here = await trio.to_thread.run_sync(files.digests, git.folder, changed)
    there = await trio.to_thread.run_sync(files.digests, checkout, changed)
    return [name for name in changed if here[name] not in (files.MISSING, there[name])]


async def _nested_work(git: Git, trunk: Trunk, checkout: Path, state: Preparation) -> list[str]:
    """Return the submodules and nested repositories that hold work found nowhere else."""
    own, nested, clones = await trio.to_thread.run_sync(_repositories_in, git.folder)
    pinned = await _pinned_commits(git)
    found = [
        str(folder.relative_to(git.folder))
        for folder in await submodules.not_checked_out_in(git)
        if await trio.to_thread.run_sync(files.is_occupied, folder)
    ]
    for each in nested:
        inner, name = git.at(each.worktree), each.worktree.relative_to(git.folder)
        changed = [str(name / file) for file in await submodules.uncommitted(inner)]
        if await not_left_by_rhizo(git, changed, state) or await inner.operation():
            is_unsaved = True
        elif each.common_dir == own.common_dir:
            is_unsaved = not await trunk.has(await inner.text("rev-parse", "HEAD"))
        else:
            is_unsaved = await _has_own_commits(inner, pinned, git.at(checkout / name))
        if is_unsaved:
            found.append(str(name))
    # A submodule's history stays in the worktree's git folder after its files have gone.
    for git_dir in set(clones) - {each.git_dir for each in nested}:
        inner = git.at_git_dir(git_dir).with_options(f"--work-tree={git_dir}")
        if await _has_own_commits(inner, pinned, None):
            found.append(str(git_dir.relative_to(own.git_dir / "modules")))
    return found


async def _pinned_commits(git: Git) -> list[str]:
    """The commits that landed code names for its submodules. Those can be fetched again."""
    places = [git, *map(git.at, await submodules.checked_out_in(git))]
    return [each.commit for place in places for each in await submodules.declared_in(place)]


async def _has_own_commits(inner: Git, pinned: list[str], original: Git | None) -> bool:
    """Whether a repository has commits that neither a remote nor the person's copy of it has."""
    known = list(pinned)
    if original and await trio.Path(original.folder, ".git").exists():
        known += (await original.text("rev-list", "--no-walk", "--all")).split()
    return bool(await _commit_beyond(inner, known))


async def _commit_beyond(git: Git, known: list[str]) -> str:
    """Return a commit that a ref has, and that neither a remote nor `known` reaches, if any."""
    excluded = "".join(f"^{commit}\n" for commit in known).encode()
    query = ("rev-list", "-1", "--ignore-missing", "--stdin", "--all", "--not", "--remotes", "--")
    return await git.text(*query, stdin=excluded)


def _repositories_in(root: Path) -> tuple[Repository, list[Repository], list[Path]]:
    """The worktree's own repository, those nested in it, and its submodules' git folders."""
    own = Repository.at(root)
    assert own
    markers = (each for each in files.walk(root) if each.name == ".git" and each.parent != root)
    nested = list(filter(None, (_nested_repository(each.parent) for each in markers)))
    return own, nested, _clones_in(own.git_dir)


def _clones_in(git_dir: Path) -> list[Path]:
    heads = (git_dir / "modules").rglob("HEAD")
    return [each.parent for each in heads if (each.parent / "objects").is_dir()]


def _nested_repository(folder: Path) -> Repository | None:
    """The repository in a folder, even one that a private worktree is not allowed to hold."""
    with suppress(OSError):
        return Repository.at(folder) or Repository.named_in(folder)
    return None
