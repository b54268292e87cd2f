"""Finding the git commands that are running in a worktree."""

import os
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

INDEX_WRITERS = (
    *("add", "am", "apply", "checkout", "cherry-pick", "commit", "merge", "mv", "pull"),
    *("read-tree", "rebase", "reset", "restore", "revert", "rm", "sparse-checkout", "stash"),
    *("switch", "update-index"),
)
REF_WRITERS = (
    *INDEX_WRITERS,
    *("bisect", "branch", "fetch", "gc", "maintenance", "notes", "pack-refs", "push"),
    *("receive-pack", "reflog", "refs", "remote", "symbolic-ref", "tag", "update-ref", "worktree"),
)
_OPTIONS_WITH_A_VALUE = ("-c", "-C", "--config-env", "--git-dir", "--namespace", "--work-tree")


def running_git(folders: Collection[Path], commands: Collection[str]) -> str | None:
    """A sentence that names one of these git commands, if it is running in one of these folders.

    Git changes to the root of its worktree when it starts, and runs an alias as a new process.
    """
    for pid, folder, words in _processes_in(folders):
        if (command := _git_command(words)) in commands:
            return f"`git {command}` (process {pid}) is running in {folder}. Finish or end it."
    return None


def _git_command(words: list[str]) -> str | None:
    rest = iter(words)
    if Path(next(rest, "")).name != "git":
        return None
    for word in rest:
        if word in _OPTIONS_WITH_A_VALUE:
            next(rest, None)
        elif not word.startswith("-"):
            return word
    return None


def _processes_in(folders: Collection[Path]) -> Iterator[tuple[int, Path, list[str]]]:
    """The id, working folder and command line of each process that works in one of `folders`."""
    if Path("/proc/self/comm").exists():  # psutil takes too long for a caller that holds a ref lock
        # By inode, since a container has the folder under another path.
        by_inode = {_inode(each): each for each in folders if each.exists()}
        for name in filter(str.isdigit, os.listdir("/proc")):  # noqa: PTH208
            with suppress(OSError):
                # The name first: another program's folder may be on a mount that hangs.
                is_git = Path(f"/proc/{name}/comm").read_bytes() == b"git\n"
                if is_git and (folder := by_inode.get(_inode(Path(f"/proc/{name}/cwd")))):
                    line = os.fsdecode(Path(f"/proc/{name}/cmdline").read_bytes())
                    yield int(name), folder, line.split("\0")
    else:
        import psutil

        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.name() == "git" and (cwd := Path(process.cwd())) in folders:
                    yield process.pid, cwd, process.cmdline()


def _inode(path: Path) -> tuple[int, int]:
    found = path.stat()
    return found.st_dev, found.st_ino
