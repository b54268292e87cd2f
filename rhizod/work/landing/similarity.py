"""Recognising rejected or in-review work when it is submitted again as different commits."""

import hashlib
import os
from collections.abc import Iterable

from rhizod.base.git import Git
from rhizod.base.rpc.registry import Model
from rhizod.work.workspace.trunk import Work

MAX_HASHES = 200


class Fingerprint(Model):
    """Hashes of what some commits change. They outlast the commits, and reveal none of the text."""

    lines: list[str] = []
    files: list[str] = []
    authorships: list[str] = []

    @classmethod
    async def of(cls, git: Git, work: Work, commit: str, tip: str) -> "Fingerprint":
        changed: dict[str, str] = {}
        patches = (
            [[each.id] for each in work.own] if work.left_out else [["--merge-base", tip, commit]]
        )
        for revisions in patches:
            changed |= await git.changed_lines(*revisions)
        return cls(
            lines=_hashes(changed),
            files=_hashes(changed.values()),
            authorships=_hashes(each.authorship for each in work.own),
        )

    def sample(self) -> "Fingerprint":
        """Return a subset of the hashes that is small enough to store."""
        return Fingerprint(**{name: hashes[:MAX_HASHES] for name, hashes in self})

    def redoes(self, earlier: "Fingerprint") -> bool:
        """Whether this work amends an earlier commit, or repeats half the earlier changed lines."""
        if {*self.authorships} & {*earlier.authorships} and {*self.files} & {*earlier.files}:
            return True
        shared = {*self.lines} & {*earlier.lines}
        return bool(shared) and 2 * len(shared) >= len(earlier.lines)


def _hashes(texts: Iterable[str]) -> list[str]:
    return sorted({hashlib.sha256(os.fsencode(text)).hexdigest()[:12] for text in texts})
