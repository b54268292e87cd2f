"""Which repository keeps a folder name as its project's, when several have it. It does no I/O."""

from rhizod.base.rpc.registry import Model

SUFFIX_LENGTH = 7


class Claim(Model):
    daemon: str
    common_dir: str
    roots: list[str]
    """Oldest first. There are none if it is shallow, or has no commits."""
    remotes: list[str]
    project: str
    checked_at: float

    def is_related_to(self, other: "Claim") -> bool:
        return bool({*self.roots, *self.remotes} & {*other.roots, *other.remotes})

    def is_unrelated_to(self, other: "Claim") -> bool:
        return bool(self.roots and other.roots) and not self.is_related_to(other)


class Claims(Model):
    claims: list[Claim] = []
    """Earliest first."""


def project_for(name: str, ours: Claim, earlier: list[Claim]) -> str:
    """A suffix stays once it is given, since the project's mail and locks are under it."""
    suffixed = [f"{name}-{root[:SUFFIX_LENGTH]}" for root in ours.roots]
    if ours.project in suffixed:
        return ours.project
    if relative := next(filter(ours.is_related_to, earlier), None):
        return relative.project
    is_taken = any(each.project == name and ours.is_unrelated_to(each) for each in earlier)
    return suffixed[0] if is_taken else name
