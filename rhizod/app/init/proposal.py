"""The settings that `init` proposes for a repository, given those that it already has."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass
class Proposal:
    """Changes to a repository's settings, with what the person should know about them."""

    existing: Mapping[str, Any]
    """The team's settings that are already set, by key."""
    changes: dict[str, Any] = field(default_factory=dict)
    """The values to write, by key. None removes a setting."""
    reasons: dict[str, str] = field(default_factory=dict)
    """Why a value was chosen, by key."""
    notes: list[str] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    """Why no gate can be proposed, so that the person must give one."""

    @property
    def values(self) -> dict[str, Any]:
        """The settings as they will be."""
        merged = {**self.existing, **self.changes}
        return {key: value for key, value in merged.items() if value is not None}

    def add(self, key: str, value: Any, reason: str) -> None:
        """Propose a value, unless it is empty or the setting exists."""
        if value and key not in self.existing:
            self.replace(key, value, reason)

    def replace(self, key: str, value: Any, reason: str = "") -> None:
        """Propose a value that the person has asked for, even over one that exists."""
        if value != self.existing.get(key):
            self.changes[key], self.reasons[key] = value, reason
