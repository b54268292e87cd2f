"""The user's consent to settings in a repository's own files.

Consent is tied to the repository and to the exact values.
"""

import hashlib
import json
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from rhizod.base.extension import ExtensionPoint
from rhizod.base.local.tables import Database
from rhizod.base.repository import Repository
from rhizod.base.rpc.registry import Model
from rhizod.core.config.files import ConfigFile
from rhizod.core.config.settings import KEYS, TEAM, Settings, is_for_team, is_harmless

Finder = Callable[[Path, Settings], dict[Path, dict[str, str]]]


needs_consent = ExtensionPoint[Finder]()
"""Extends `config trust` to other files. Each finder returns displayable values, by file."""


class Consent(Model):
    """The digest of one set of trusted values."""

    digest: str


class Pinned(Model):
    """A file's team settings, as last trusted from outside any session."""

    base: dict[str, Any]
    profiles: dict[str, dict[str, Any]]


class Trust:
    """This host's record of trusted values. `revision` rises with each change, for caches."""

    def __init__(self, database: Database) -> None:
        self._consents = database.table("trust", Consent)
        self._pinned = database.table("pinned_team_keys", Pinned)
        self.revision = 0

    def grant(self, anchor: str, values: dict[str, Any]) -> None:
        """Trust these values.

        Earlier ones stay trusted, as another worktree may still have them.
        """
        consent = _consent_to(values)
        self._consents[f"{anchor} {consent.digest}"] = consent
        self.revision += 1

    def pin(self, anchor: str, file: ConfigFile) -> None:
        """Keep a file's current team settings in force, whatever the file later says about them."""
        team, key = _only(file, for_team=True), _pin_key(anchor, file)
        parts = (team.base, *team.profiles.values())
        if any(TEAM in KEYS[name].metadata for part in parts for name in part):
            self._pinned[key] = Pinned(base=team.base, profiles=team.profiles)
        else:
            self._pinned.pop(key, None)
        self.revision += 1

    def as_pinned(self, file: ConfigFile) -> ConfigFile:
        """Return the file with its pinned settings, unless other values that need trust changed."""
        if not (
            self._pinned and (pinned := self._pinned.get(_pin_key(anchor_of(file.path), file)))
        ):
            return file
        rest = _only(file, for_team=False)
        profiles = {
            name: rest.profiles.get(name, {}) | pinned.profiles.get(name, {})
            for name in rest.profiles | pinned.profiles
        }
        return replace(file, base=rest.base | pinned.base, profiles=profiles)

    def covers(self, path: Path, values: dict[str, Any]) -> bool:
        """Whether a file's values are trusted. Reads the disk, so call it through `disk.read`."""
        return f"{anchor_of(path)} {_consent_to(values).digest}" in self._consents

    def withheld(self, file: ConfigFile, profile: str) -> list[str]:
        """Return the keys of a file that must be ignored until the file is trusted."""
        keys = [key for key, value in file.values(profile).items() if not is_harmless(key, value)]
        return [] if not keys or self.covers(file.path, sensitive_values(file)) else keys


def anchor_of(path: Path) -> str:
    """Return the key that consent to a file is stored under. All worktrees' copies share it."""
    if repository := Repository.around(path.parent):
        return f"{repository.common_dir}//{path.relative_to(repository.worktree)}"
    return str(path)


def _only(file: ConfigFile, *, for_team: bool) -> ConfigFile:
    def part(values: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in values.items() if is_for_team(key) == for_team}

    profiles = {name: part(values) for name, values in file.profiles.items()}
    return replace(file, base=part(file.base), profiles=profiles)


def _pin_key(anchor: str, file: ConfigFile) -> str:
    return f"{anchor} {_consent_to(sensitive_values(_only(file, for_team=False))).digest}"


def sensitive_values(file: ConfigFile) -> dict[str, Any]:
    """Return a file's values that need trust, including those in its profiles."""
    sections = {"": file.base} | {f"profiles.{name}.": v for name, v in file.profiles.items()}
    return {
        section + key: value
        for section, values in sections.items()
        for key, value in values.items()
        if not is_harmless(key, value)
    }


def _consent_to(values: dict[str, Any]) -> Consent:
    text = json.dumps(values, sort_keys=True, default=str)
    return Consent(digest=hashlib.sha256(text.encode()).hexdigest())
