"""Choosing project names when unrelated repositories have the same folder name. No I/O."""

from rhizod.base.rpc.registry import Model

SUFFIX_LENGTH = 7


class Claim(Model):
    """One repository's claim to a project name, with what identifies the repository."""

    daemon: str
    common_dir: str
    roots: list[str]
    """Root commits, oldest first. Empty if the repository is shallow or has no commits."""
    remotes: list[str]
    project: str
    checked_at: float

    def is_related_to(self, other: "Claim") -> bool:
        return bool({*self.roots, *self.remotes} & {*other.roots, *other.remotes})

    def is_unrelated_to(self, other: "Claim") -> bool:
        return bool(self.roots and other.roots) and not self.is_related_to(other)


class Claims(Model):
    """All claims to one name, as stored in Redis."""

    claims: list[Claim] = []
    """Earliest first."""


def project_for(name: str, ours: Claim, earlier: list[Claim]) -> str:
    """Return a repository's project: `name`, with a suffix if an unrelated claim came first.

    A suffix is never taken back, since the project's mail and locks are stored under it.
    """
    suffixed = [f"{name}-{root[:SUFFIX_LENGTH]}" for root in ours.roots]
    if ours.project in suffixed:
        return ours.project
    if relative := next(filter(ours.is_related_to, earlier), None):
        return relative.project
    is_taken = any(each.project == name and ours.is_unrelated_to(each) for each in earlier)
    return suffixed[0] if is_taken else name
