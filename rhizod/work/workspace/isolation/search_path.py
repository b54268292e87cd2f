"""Rewriting PATH for a worktree, so that no entry runs another checkout's code."""

import os
import shutil
from collections.abc import Iterable, Mapping
from functools import lru_cache
from pathlib import Path

from rhizod.work.workspace.isolation import scratch
from rhizod.work.workspace.isolation.installations import Installation
from rhizod.work.workspace.isolation.installs import installs_in
from rhizod.work.workspace.isolation.overlays import Overlay
from rhizod.work.workspace.isolation.runtime.checkouts import Checkouts
from rhizod.work.workspace.isolation.scratch import Scratch

OWN_VIRTUALENV = ".venv"


class SearchPath:
    """The PATH of `env`, rewritten for a worktree. Making one reads and writes the disk."""

    def __init__(
        self, env: Mapping[str, str], checkouts: Checkouts, files: Scratch, kept: Iterable[str]
    ) -> None:
        self._env, self._checkouts, self._files = env, checkouts, files
        self._folder = Path(checkouts.own)
        self._kept = {name: found for name in kept if (found := _find(name, env["PATH"]))}
        self.virtualenvs: dict[str, str] = {}
        """What stands in for each virtualenv that was on PATH, by its resolved path."""
        given = [each for each in env["PATH"].split(":") if not scratch.is_programs(each)]
        entries = [new for old in _unique(map(_original, given)) for new in self._replace(old)]
        if self._has_virtualenv(self._folder / OWN_VIRTUALENV):
            entries.insert(0, str(self._folder / OWN_VIRTUALENV / "bin"))
        entries = self._with_shared_python_overlaid(_unique(entries))
        self.entries = self._with_kept_programs(self._with_links_redirected(entries))

    def _replace(self, entry: str) -> list[str]:
        """Return the entries that replace one entry of PATH."""
        redirected, prefix = self._checkouts.redirect(entry), Path(entry).parent
        is_programs = Path(entry).is_absolute() and Path(entry).name == "bin"
        base = Installation.virtualenv_at(prefix) if is_programs else None
        if not (base and (site := base.site)):
            return [redirected]
        is_in_checkout = Path(redirected).resolve().is_relative_to(self._folder)
        own = Path(redirected).parent if is_in_checkout else self._folder / OWN_VIRTUALENV
        has_own = self._has_virtualenv(own)
        if has_own and is_in_checkout:
            self.virtualenvs[str(prefix.resolve())] = str(own)
            return [redirected]
        overlay = Overlay.over(base, entry, installs_in(site, self._checkouts), self._files)
        self.virtualenvs[str(prefix.resolve())] = str(own if has_own else overlay.prefix)
        # The worktree's own comes first even before it exists, since setup may be about to make it.
        return [str(own / "bin"), str(overlay.prefix / "bin")]

    def _has_virtualenv(self, prefix: Path) -> bool:
        """Whether there is a virtualenv there that is not a link to another checkout's."""
        is_there = Installation.virtualenv_at(prefix) is not None
        return is_there and not self._checkouts.other_holding(str(prefix))

    def _with_shared_python_overlaid(self, entries: list[str]) -> list[str]:
        """Overlay a conda, pyenv or other shared Python too, if it has the project installed."""
        for index, entry in enumerate(entries):
            if not os.access(Path(entry, "python3"), os.X_OK):
                continue
            if not Path(entry).is_absolute() or Installation.virtualenv_at(Path(entry).parent):
                break
            base = Installation.on_path(entry, self._env, self._folder)
            site = base.site if base else None
            if not (base and site and site.name == "site-packages"):
                break  # Debian's has a layout that no virtualenv shares
            if installs := installs_in(site, self._checkouts):
                overlay = Overlay.over(base, entry, installs, self._files)
                self.virtualenvs[str(base.prefix.resolve())] = str(overlay.prefix)
                added = [str(self._folder / OWN_VIRTUALENV / "bin"), str(overlay.prefix / "bin")]
                return _unique([*entries[:index], *added, *entries[index:]])
            break
        return entries

    def _with_links_redirected(self, entries: list[str]) -> list[str]:
        """Shadow programs that are links into another checkout, such as `npm link` makes."""
        result = []
        for entry in entries:
            targets = {
                name: self._checkouts.redirect(target)
                for name, target in _links_in(entry)
                if self._checkouts.other_holding_resolved(target)
                and name not in self._kept
                and not Installation.virtualenv_at(Path(target).parent.parent)
            }
            result += [self._files.programs(targets, as_links=False), entry] if targets else [entry]
        return result

    def _with_kept_programs(self, entries: list[str]) -> list[str]:
        """Prepend links to the kept programs that the new entries would no longer find."""
        path = ":".join(entries)
        lost = {name: found for name, found in self._kept.items() if _find(name, path) != found}
        return [self._files.programs(lost, as_links=True), *entries] if lost else entries


def _original(entry: str) -> str:
    """Return the entry of the person's PATH that an overlay stands for, and any other as it is."""
    overlay = Overlay.with_programs_at(entry)
    return overlay.entry if overlay else entry


def _find(name: str, path: str) -> str | None:
    found = shutil.which(name, path=path)
    if found and scratch.is_programs(str(Path(found).parent)) and Path(found).is_symlink():
        return str(Path(found).readlink())
    return found


def _links_in(entry: str) -> list[tuple[str, str]]:
    try:
        return _resolved_links(entry, Path(entry).stat().st_mtime_ns) if entry[:1] == "/" else []
    except OSError:
        return []


@lru_cache(maxsize=256)
def _resolved_links(folder: str, modified: int) -> list[tuple[str, str]]:
    """Return a folder's links and their targets. It is cached because /usr/bin has hundreds."""
    with os.scandir(folder) as entries:
        return [(each.name, os.path.realpath(each)) for each in entries if each.is_symlink()]


def _unique(entries: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(entries))
