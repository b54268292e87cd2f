"""Facts about a git repository, read from its files without running git.

Everything here reads the disk, so call it through `disk.read`.
"""

import os
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from rhizod.base import private_repositories
from rhizod.base.private_repositories import PrivateRepository

_SECTION = re.compile(r'\[remote "(.*)"\]|\[(\w+)')
_SCHEME_AND_LOGIN = re.compile(r"^(\w[\w+]*://)?([^/]*@)?")
_LINKED_SUBMODULE = re.compile(r"/(?:rhizo-)?worktrees/[^/]+(?=/modules/)")
_REFTABLE_HEAD = "ref: refs/heads/.invalid"
_MOST_CHARACTERS = 1 << 24


@dataclass(frozen=True)
class Repository:
    """A git repository, as seen from one of its worktrees."""

    worktree: Path
    git_dir: Path
    common_dir: Path
    """The git folder that all of a repository's worktrees share. It identifies the repository.

    For a private repository it is the person's, from which that borrows.
    """

    @classmethod
    def at(cls, worktree: Path | str) -> "Repository | None":
        """Return the repository whose worktree root is `worktree`.

        Raises `OSError` if unreadable.
        """
        owner = private_repositories.containing(folder := Path(worktree))
        if owner and owner.worktree == folder:
            return cls(folder, owner.git_dir, owner.common_dir) if folder.is_dir() else None
        if not (found := cls.named_in(worktree)):
            return None
        if owner and not (owner.contains(found.git_dir) and owner.contains(found.common_dir)):
            return None  # a confined agent cannot claim to be in another repository
        if (private := private_repositories.git_dir_around(found.git_dir)) != found.common_dir:
            return found
        is_worktree = private_repositories.may_use(folder, found.git_dir, private)
        return replace(found, common_dir=private.parent.parent) if is_worktree else None

    @classmethod
    def named_in(cls, worktree: Path | str) -> "Repository | None":
        """Return the folders that git would use in `worktree`, going only by its `.git`."""
        try:
            with open(f"{worktree}/.git", errors="surrogateescape") as marker:  # noqa: PTH123
                pointer = marker.read(8192).removeprefix("gitdir:").strip()
        except (FileNotFoundError, NotADirectoryError):
            return None
        except IsADirectoryError:
            pointer = ".git"
        git_dir = Path(os.path.realpath(Path(worktree, pointer)))
        if pointer in ("", ".git") and not _read(git_dir / "HEAD"):
            return None
        git_dir.stat()  # a worktree can outlast its repository
        shared = _read(git_dir / "commondir").strip()
        return cls(Path(worktree), git_dir, (git_dir / shared).resolve() if shared else git_dir)

    @classmethod
    def nearest(cls, folder: Path) -> "Repository | None":
        """Return the innermost repository that contains `folder`.

        Raises `OSError` if unreadable.
        """
        return next(filter(None, map(cls.at, (folder, *folder.parents))), None)

    @classmethod
    def around(cls, folder: Path) -> "Repository | None":
        """Like `nearest`, but return None if the folder cannot be read."""
        with suppress(OSError):
            return cls.nearest(folder)
        return None

    @property
    def private(self) -> PrivateRepository | None:
        """The private repository of which this is a worktree, if any."""
        git_dir = private_repositories.git_dir_around(self.git_dir)
        if not git_dir or git_dir.parent.parent != self.common_dir:
            return None
        known = private_repositories.registered.get(git_dir)
        return replace(known or PrivateRepository(git_dir, self.worktree), worktree=self.worktree)

    @cached_property
    def identity(self) -> str:
        """`common_dir`, normalised so that a submodule's copies in linked worktrees are equal."""
        return _LINKED_SUBMODULE.sub("", str(self.common_dir))

    @property
    def main_worktree(self) -> Path | None:
        """The main worktree.

        None if the repository is bare, or if `--separate-git-dir` left no way to find it from a
        linked worktree.
        """
        if self.common_dir == self.git_dir:
            return self.worktree
        if self.common_dir.name.startswith("."):
            return self.common_dir.parent
        submodule = self._config().get(("core", "worktree"))
        return (self.common_dir / submodule).resolve() if submodule else None

    @property
    def worktrees(self) -> list[Path]:
        """The worktrees that exist and can be found from this one, the main worktree first."""
        records = sorted(self.common_dir.glob("worktrees/*/gitdir"))
        metas = f"{private_repositories.FOLDER}/*{private_repositories.META_SUFFIX}"
        records += sorted(self.common_dir.glob(f"{metas}/gitdir"))
        linked = ((each.parent / _read(each).strip()).resolve().parent for each in records)
        found = dict.fromkeys((self.main_worktree, *linked, self.worktree))
        return [each for each in found if each and (each / ".git").exists()]

    @property
    def name(self) -> str:
        """The folder name of the main worktree."""
        main = self.main_worktree
        return main.name if main else self.common_dir.name.removesuffix(".git")

    @property
    def branch(self) -> str | None:
        """The current branch, or the short commit id if HEAD is detached.

        None if only git can tell, as with reftable.
        """
        head = _read(self.git_dir / "HEAD").strip()
        if head == _REFTABLE_HEAD:
            return None
        return head.removeprefix("ref: refs/heads/") if head.startswith("ref:") else head[:12]

    @property
    def remotes(self) -> dict[str, str]:
        """Each remote's URL by name, as `host/path`: alike for SSH and HTTPS, and without login."""
        urls = {name: url for (name, key), url in self._config().items() if key == "url"}
        return {
            name.removeprefix("remote."): _plain_url(url)
            for name, url in urls.items()
            if name.startswith("remote.")
        }

    @property
    def is_shallow(self) -> bool:
        return (self.common_dir / "shallow").exists()

    def _config(self) -> dict[tuple[str, str], str]:
        """Parse git's config into the first value of each (section, key).

        The parser is minimal, and is enough for keys that git itself wrote.
        """
        section, found = "", dict[tuple[str, str], str]()
        for line in _read(self.common_dir / "config").splitlines():
            if header := _SECTION.match(line.strip()):
                section = header[2] or f"remote.{header[1]}"
            else:
                key, _, value = line.partition("=")
                found.setdefault((section, key.strip()), value.strip())
        return found


def private_around(folder: Path) -> PrivateRepository | None:
    """Return the private repository that a folder belongs to, even if its worktree was moved."""
    real = Path(os.path.realpath(folder))
    if known := private_repositories.containing(real):
        return known
    for each in (real, *real.parents):
        with suppress(OSError):
            if (found := Repository.at(each)) and (private := found.private):
                return private
    return None


def _plain_url(url: str) -> str:
    place = _SCHEME_AND_LOGIN.sub("", url).replace(":", "/")
    return place.rstrip("/").removesuffix(".git").rstrip("/").lower()


def _read(path: Path) -> str:
    """Return a file's text, or "" if it is missing. Any other `OSError` is raised."""
    try:
        with path.open(errors="replace") as file:
            return file.read(_MOST_CHARACTERS)  # an agent may have linked it to a device
    except (FileNotFoundError, NotADirectoryError):
        return ""
