"""The mapping from paths in a repository's other checkouts to the same paths in one worktree."""

from __future__ import annotations

import os


class Checkouts:
    """A worktree and the repository's other checkouts. All its methods resolve symbolic links.

    Checkouts may be nested, and the innermost one owns a path. `exempt` folders, such as HOME,
    belong to none.
    """

    def __init__(self, own: str, others: list[str], exempt: list[str]) -> None:
        self.own = os.path.realpath(own)
        self.exempt = [os.path.realpath(each) for each in exempt]
        excluded = {self.own, *self.exempt}
        self.others = sorted({os.path.realpath(each) for each in others} - excluded)
        self._innermost_first = sorted({*self.others, *excluded}, key=len, reverse=True)

    def other_holding(self, path: str) -> str | None:
        """Return the other checkout that an absolute path is in, if any."""
        return self.other_holding_resolved(os.path.realpath(path)) if os.path.isabs(path) else None

    def other_holding_resolved(self, path: str) -> str | None:
        """Like `other_holding` for a path with no links in it, without reading the disk."""
        for root in self._innermost_first:
            if is_within(path, root):
                return root if root in self.others else None
        return None

    def redirect(self, path: str) -> str:
        """Return the worktree's counterpart of a path in another checkout, and any other as is."""
        root = self.other_holding(path)
        return self.own + os.path.realpath(path)[len(root) :] if root else path


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder + "/")
