"""Making a worktree ready for use: `.worktreeinclude`, submodules and `worktree.setup`."""

import hashlib
import os
import shutil
from pathlib import Path

import trio

from rhizoctl.gate import SHOWN_BYTES
from rhizod.git import Git
from rhizod.rpc.errors import Refused
from rhizod.workspace.teams import Team

INCLUDE_FILE = ".worktreeinclude"
LOCK_FILES = (
    *("*.lock", "*.lockb", "*.lockfile", "*.lock.*", "*-lock.json", "*-lock.yaml"),
    *("*npm-shrinkwrap.json", "*go.sum", "*requirements*.txt", "*Package.resolved", "*pylock.toml"),
)


async def prepare(team: Team, worktree: Git) -> bool:
    """Setup runs in a new worktree, and again if it or a lock file changed. Returns if it ran."""
    await _copy_included(team, worktree)
    if await trio.Path(worktree.folder, ".gitmodules").exists():
        # Without --init, so that only addresses from the user's own git config are fetched.
        update = ("submodule", "update", "--checkout", "--recursive")
        await worktree.text("-c", "protocol.file.allow=always", *update)
    return await _set_up(team, worktree)


async def _copy_included(team: Team, worktree: Git) -> None:
    source = worktree.at(team.checkout)
    if not await trio.Path(source.folder, INCLUDE_FILE).is_file():
        return
    options = ("-z", "--others", "--ignored", f"--exclude-from={INCLUDE_FILE}")
    named = [name for name in await source.fields("ls-files", *options) if not name.endswith("/")]
    names = await _ignored(worktree, await _ignored(source, named))
    try:
        await trio.to_thread.run_sync(_copy, names, source.folder, worktree.folder)
    except OSError as error:
        message = f"Cannot copy {error.filename}, which {INCLUDE_FILE} names: {error.strerror}."
        raise Refused("setup_failed", message, "Fix that, and try again.") from None


async def _ignored(worktree: Git, names: list[str]) -> list[str]:
    asked = b"".join(os.fsencode(name) + b"\0" for name in names)
    found = await worktree.ask("check-ignore", "-z", "--stdin", stdin=asked)
    return (found or "").split("\0")[:-1]


def _copy(names: list[str], source: Path, target: Path) -> None:
    for name in names:
        original, copy = source / name, target / name
        if not os.path.lexists(copy) or copy.lstat().st_mtime_ns != original.lstat().st_mtime_ns:
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.unlink(missing_ok=True)  # it may be a link to somewhere else
            shutil.copy2(original, copy, follow_symlinks=False)


async def _set_up(team: Team, worktree: Git) -> bool:
    if not (command := team.settings.worktree_setup):
        return False
    locks = await worktree.text("ls-files", "--stage", "--", *LOCK_FILES)
    wanted = hashlib.sha256(os.fsencode(f"{command}\0{locks}")).digest()
    stamp = trio.Path(await worktree.text("rev-parse", "--absolute-git-dir"), "rhizo-setup")
    if await stamp.exists() and await stamp.read_bytes() == wanted:
        return False
    await stamp.unlink(missing_ok=True)  # a run that is cut short leaves nothing to rely on
    ran = await team.run(["/bin/sh", "-c", command], worktree, SHOWN_BYTES)
    if not ran.ok:
        message = f"worktree.setup, `{command}`, {ran.problem}.\n{ran.output}".strip()
        raise Refused("setup_failed", message, "Fix that, and try again.")
    await stamp.write_bytes(wanted)
    return True
