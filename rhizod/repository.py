"""What a folder's git files say, read without running git."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

_ORIGIN = re.compile(r'^\s*\[remote "origin"\][^\[]*?^\s*url\s*=\s*(\S+)', re.MULTILINE)
_SCHEME_AND_LOGIN = re.compile(r"^(\w[\w+]*://)?([^/]*@)?")


@dataclass(frozen=True)
class Repository:
    worktree: Path
    git_dir: Path
    common_dir: Path
    """The git folder that all of a repository's worktrees share."""

    @classmethod
    def around(cls, folder: Path) -> "Repository | None":
        for worktree in (folder, *folder.parents):
            if not os.access(f"{worktree}/.git", os.F_OK):  # hooks ask before every edit
                continue
            marker = worktree / ".git"
            if pointer := _read(marker).removeprefix("gitdir:").strip():
                git_dir = (worktree / pointer).resolve()
                common_dir = (git_dir / _read(git_dir / "commondir").strip()).resolve()
                return cls(worktree, git_dir, common_dir)
            if _read(marker / "HEAD"):
                return cls(worktree, marker, marker)
        return None

    @property
    def name(self) -> str:
        """The folder name of the main worktree."""
        if self.common_dir == self.git_dir:
            return self.worktree.name
        if self.common_dir.name.startswith("."):
            return self.common_dir.parent.name
        return self.common_dir.name.removesuffix(".git")

    @property
    def branch(self) -> str:
        head = _read(self.git_dir / "HEAD").strip()
        return head.removeprefix("ref: refs/heads/") if head.startswith("ref:") else head[:12]

    @property
    def remote(self) -> str:
        """`origin` as `host/path`, alike for SSH and HTTPS and without credentials."""
        found = _ORIGIN.search(_read(self.common_dir / "config"))
        url = _SCHEME_AND_LOGIN.sub("", found[1]) if found else ""
        return url.replace(":", "/").rstrip("/").removesuffix(".git").lower()


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""
