"""Telling whether a landing redoes work that was held for review, though it has other commits."""

import hashlib
import os
from collections.abc import Iterable

from rhizod.git import Git
from rhizod.rpc.registry import Model
from rhizod.workspace.trunk import Work

MOST_KEPT = 200
TELLING_LENGTH = 20
"""A shorter line, such as `import os`, counts only together with its file."""


class Fingerprint(Model):
    """A sample of what some commits change. It outlasts them, and holds none of their text."""

    lines: list[str] = []
    files: list[str] = []
    authorships: list[str] = []

    @classmethod
    async def of(cls, git: Git, work: Work, commit: str, tip: str) -> "Fingerprint":
        changed = await git.changed_lines("--merge-base", tip, commit)
        lines = (line if len(line) > TELLING_LENGTH else path + line for path, line in changed)
        return cls(
            lines=_hashes(lines),
            files=_hashes(path for path, _ in changed),
            authorships=_hashes(each.authorship for each in work.own),
        )

    def sample(self) -> "Fingerprint":
        """A part that is small enough to store."""
        return Fingerprint(**{name: hashes[:MOST_KEPT] for name, hashes in self})

    def redoes(self, earlier: "Fingerprint") -> bool:
        """True if this amends one of the earlier commits, or makes half of the same changes."""
        if {*self.authorships} & {*earlier.authorships} and {*self.files} & {*earlier.files}:
            return True
        return bool(earlier.lines) and 2 * len({*self.lines} & {*earlier.lines}) >= len(
            earlier.lines
        )


def _hashes(texts: Iterable[str]) -> list[str]:
    return sorted({hashlib.sha256(os.fsencode(text)).hexdigest()[:12] for text in texts})
