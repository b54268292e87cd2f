"""The folders that a harness trusts, though they lie where its commands can write.

They are recorded for the worktree, so that they are read-only for setup and the gate too.
"""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path

from rhizoctl.common.files import write_atomically
from rhizod.base import disk
from rhizod.base.rpc.errors import Refused
from rhizod.work.workspace import files
from rhizod.work.workspace.worktrees import Worktree

TEMPORARY = "tmp"
"""The temporary folder of a worktree's commands, in its scratch folder."""
_RECORD = "protected.json"


async def protect(
    worktree: Worktree, scratch: Path, in_worktree: Sequence[str], temporary: Sequence[str]
) -> None:
    """Make these a worktree's protected folders, before its harness starts.

    Commands could write to them until now. So the temporary ones are emptied, and the others may
    hold only what the person's checkout has, or what has landed.
    """
    for folder in in_worktree:
        for name, digest in (await disk.read(worktree.folder, _unknown, worktree, folder)).items():
            if not await _has_landed(worktree, name, digest):
                message = f"The harness would load {worktree.folder / name} outside the sandbox."
                raise Refused("no_sandbox", message, "Look at it, and remove it or land it.")

    def record() -> None:
        for name in temporary:
            files.delete_inside(scratch / TEMPORARY, name)
            (scratch / TEMPORARY / name).mkdir(mode=0o700, parents=True)
        write_atomically(scratch / _RECORD, json.dumps([in_worktree, temporary]))

    await disk.read(scratch, record)


def of(worktree: Worktree, scratch: Path) -> list[Path]:
    """Return the protected folders, and make any that is missing. Call it in a thread.

    A sandbox protects only what exists, and git takes no notice of an empty folder.
    """
    found: list[Path] = []
    if (record := scratch / _RECORD).exists():
        roots = (worktree.folder, scratch / TEMPORARY)
        for root, names in zip(roots, json.loads(record.read_text()), strict=True):
            for name in names:
                if files.is_inside(root, f"{name}/-"):  # the next `protect` refuses a link
                    files.make_inside(root, name)
                    found.append(root / name)
    return found


def _unknown(worktree: Worktree, folder: str) -> dict[str, str]:
    """Return the digests of the files in a folder that the person's checkout does not have so."""
    root, path = worktree.folder, worktree.folder / folder
    if not files.is_inside(root, f"{folder}/-"):
        return {folder: files.NOT_A_FILE}
    names = [str(e.relative_to(root)) for e in files.walk(path) if e.is_symlink() or not e.is_dir()]
    theirs = files.digests(worktree.team.checkout, names)
    return dict(files.digests(root, names).items() - theirs.items())


async def _has_landed(worktree: Worktree, name: str, digest: str) -> bool:
    """Whether a file is as it was in the trunk when the worktree last followed that."""
    person, tip = worktree.team.git(), await worktree.trunk.start()
    base = await worktree.git.ask("merge-base", tip, "HEAD")
    if not (base and await person.contains(tip, base)):  # the agent's git may say anything
        return False
    landed = await person.run("cat-file", "blob", f"{base}:{name}")
    return landed.ok and hashlib.sha256(landed.stdout).hexdigest() == digest
