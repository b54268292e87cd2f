"""The item for a landing branch that has no upstream set, and is behind what the clone knows."""

import shlex
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from rhizod.base import disk
from rhizod.base.git import readable
from rhizod.base.rpc.errors import Refused
from rhizod.base.rpc.registry import Model
from rhizod.core.agents import person
from rhizod.core.agents.attention import Item, Response, lists_items
from rhizod.core.agents.caller import Caller
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.store.project import Project
from rhizod.work.landing.move.journal import Stamp, stamp_of
from rhizod.work.workspace.trusted_settings import TrustedSettings, TrustedSettingsStore

_REMOTES = "refs/remotes/"
_CHANGED_WITH_REFS = ("config", "packed-refs", "reftable/tables.list", "FETCH_HEAD")


@dataclass(frozen=True)
class _Lag:
    """How far a landing branch is behind a remote-tracking branch."""

    name: str
    commits: int
    since: float
    """When the oldest of those commits was made."""


class DismissedLag(Model):
    """Marks a landing branch that the person keeps apart from a remote's branch on purpose."""


class Lags:
    """How far each landing branch is behind. Git is run only after some ref has changed."""

    def __init__(self, daemon: Daemon) -> None:
        self.dismissed = daemon.database.table("dismissed_lags", DismissedLag)
        self._known: dict[tuple[Path, str], tuple[list[Stamp | None], _Lag | None]] = {}

    async def of(self, team: TrustedSettings, branch: str) -> _Lag | None:
        key = (team.repository, branch)
        if not (stamps := await disk.read(team.repository, _stamps, team.repository, branch)):
            return None
        if key not in self._known or self._known[key][0] != stamps:
            self._known[key] = (stamps, await _measure(team, branch))
        return self._known[key][1]


@lists_items
async def branches_behind(daemon: Daemon, project: Project) -> list[Item]:
    """List the landing branches that lack commits which the person has fetched."""
    items, lags = [], daemon.service(Lags)
    for team in daemon.service(TrustedSettingsStore).at_home(project):
        with suppress(Refused):  # the repository may be gone
            if team.branch and not team.upstream and (lag := await lags.of(team, team.branch)):
                key = f"{team.repository} {team.branch} {lag.name}"
                if key not in lags.dismissed:
                    items.append(_item(project, team.branch, lag, key))
    return items


def _item(project: Project, branch: str, lag: _Lag, key: str) -> Item:
    cause, dismiss = f"{key} {lag.since}", partial(_dismiss, key)
    item = Item(project, "stalled", cause, None, "", lag.since, dismiss=dismiss)
    count = "1 commit" if lag.commits == 1 else f"{lag.commits} commits"
    lines = [
        f"{branch} lacks {count} of {lag.name}, so agents start from old code.",
        f'To have Rhizo follow it, set land.upstream = "{lag.name}" in .rhizo.toml, and run '
        "`rhizoctl config trust` and `rhizoctl land sync`.",
        f"Or run `git merge {shlex.quote(lag.name)}` on {branch} yourself. If they are to stay "
        f"apart, run `rhizoctl answer {item.id} --dismiss`.",
    ]
    return replace(item, text="\n".join(lines))


async def _dismiss(key: str, caller: Caller, response: Response) -> str:
    person.require_outside_sessions(caller, "dismiss a landing branch that is behind")
    caller.daemon.service(Lags).dismissed[key] = DismissedLag()
    return "It is put away, and will not be shown again for these two branches."


def _stamps(repository: Path, branch: str) -> list[Stamp | None]:
    """Return what changes when a ref of interest does. Empty if nothing was ever fetched."""
    remotes = sorted(repository.glob(f"{_REMOTES}*"))
    if not (remotes or any((repository / name).exists() for name in ("packed-refs", "reftable"))):
        return []
    files = [repository / name for name in (*_CHANGED_WITH_REFS, f"refs/heads/{branch}")]
    return [stamp_of(each) for each in (*files, *remotes)]


async def _measure(team: TrustedSettings, branch: str) -> _Lag | None:
    """Compare a branch with the remote's default branch, and then with the one that it tracks."""
    git, own = team.git(), f"refs/heads/{branch}"
    fields = "--format=%(refname) %(upstream) %(upstream:remotename)"
    found = (await git.text("for-each-ref", fields, own)).split("\n")[0].split(" ")
    if found[0] != own:
        return None
    tracked, remote = found[1], found[2] or "origin"
    # Only `git clone` records which branch is the default.
    usual = [f"{_REMOTES}{remote}/{name}" for name in ("HEAD", "main", "master")]
    fields = "--format=%(if)%(symref)%(then)%(symref)%(else)%(refname)%(end)"
    default = (await git.text("for-each-ref", "--count=1", fields, *usual)).strip()
    for ref in dict.fromkeys(each for each in (default, tracked) if each.startswith(_REMOTES)):
        times = ("--no-commit-header", "--format=%ct", "--ignore-missing")
        if lacking := (await git.text("rev-list", *times, ref, f"^{own}", "--")).split():
            return _Lag(readable(ref.removeprefix(_REMOTES)), len(lacking), float(lacking[-1]))
    return None
