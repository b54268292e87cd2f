"""Consent to what a repository's own files set. It is tied to the values, not just the file."""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rhizod.config.files import ConfigFile
from rhizod.config.settings import Settings, is_harmless
from rhizod.hooks import Hook
from rhizod.local.tables import Database
from rhizod.rpc.errors import Refused
from rhizod.rpc.registry import Model

Finder = Callable[[Path, Settings], dict[Path, dict[str, str]]]


needs_consent = Hook[Finder]()
"""Let `config trust` cover other files. `finder` gives each one's values, fit to show."""


class Consent(Model):
    digest: str


class Trust:
    def __init__(self, database: Database) -> None:
        self._consents = database.table("trust", Consent)

    def grant(self, path: Path, values: dict[str, Any]) -> None:
        self._consents[str(path)] = _consent_to(values)

    def covers(self, path: Path, values: dict[str, Any]) -> bool:
        return self._consents.get(str(path)) == _consent_to(values)

    def require(self, file: ConfigFile, profile: str) -> None:
        in_force = [
            key for key, value in file.values(profile).items() if not is_harmless(key, value)
        ]
        if in_force and not self.covers(file.path, sensitive_values(file)):
            raise Refused(
                "untrusted_config",
                f"{file.path} sets {', '.join(in_force)}, which needs your consent.",
                "Read the file, then run `rhizoctl config trust`.",
            )


def sensitive_values(file: ConfigFile) -> dict[str, Any]:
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
