"""The error for a worktree that would read another checkout's code."""

from rhizod.base.git import readable
from rhizod.base.rpc.errors import Refused


def not_isolated(cause: str, fix: str) -> Refused:
    if ".rhizo.toml" in fix:
        fix += "\nThen have your user run `rhizoctl config trust`."
    return Refused("not_isolated", readable(cause), readable(fix))
