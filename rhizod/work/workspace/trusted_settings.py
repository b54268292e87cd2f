"""The settings for landing and spawning: a repository's values as last trusted by the person.

They are kept on this host, with the environment of the shell that trusted them. Nothing that a
session commits, exports or passes as a flag can change them.
"""

import hashlib
import json
import socket
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import trio

from rhizod.base import children, disk, git
from rhizod.base.extension import ExtensionPoint
from rhizod.base.git import Git
from rhizod.base.repository import Repository
from rhizod.base.rpc.errors import Invalid, Refused
from rhizod.base.rpc.registry import Model
from rhizod.core.agents.caller import Caller
from rhizod.core.agents.checkout import Checkout
from rhizod.core.agents.environment import environment_of
from rhizod.core.agents.person import is_outside_sessions
from rhizod.core.agents.repositories import Repositories
from rhizod.core.config import files
from rhizod.core.config.files import ConfigFile
from rhizod.core.config.settings import Settings, is_for_team
from rhizod.core.config.team import UNATTENDED, Engine
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.store.project import Project
from rhizod.work.workspace import runner

VINE = ["vine", "gate", "--json"]
TRUST_HINT = "run `rhizoctl config trust` at the repository's root, outside any agent's session."
INIT_HINT = "Run `rhizoctl init` in the repository or, if you are an agent, ask your user to."
_FIXED = ("PATH", "HOME")
_SIGNER = "SSH_AUTH_SOCK"

on_trusted = ExtensionPoint[Callable[[Daemon], None]]()
"""Called when the person has put a repository's settings in force."""


@dataclass(frozen=True)
class Upstream:
    """The remote branch that `land.upstream` names."""

    remote: str
    branch: str

    def __str__(self) -> str:
        return f"{self.remote}/{self.branch}"

    @property
    def ref(self) -> str:
        """The remote-tracking ref."""
        return f"refs/remotes/{self}"

    @property
    def merge_ref(self) -> str:
        """The ref to merge instead, while a squash or a force push would mislead `git merge`."""
        return f"refs/remotes/rhizo/{self}"


class TrustedSettings(Model):
    """One repository's team settings and environment, as they were when last trusted."""

    repository: Path
    """The git folder that the repository's worktrees share."""
    checkout: Path
    """The main worktree or, if the repository is bare, the one that was trusted."""
    values: dict[str, Any]
    """The team's settings, by key."""
    declared: dict[str, Any]
    """The team's settings as the trusted worktree's own files set them, by profile."""
    has_vine: bool
    env: dict[str, str]
    """The environment for the gate and setup."""
    git_env: dict[str, str]
    umask: int
    had_unattended: bool = False
    """An unattended agent has run in the repository, so any commit may hold code of its."""

    @classmethod
    async def read(
        cls, checkout: Checkout, values: dict[str, Any], env: dict[str, str]
    ) -> "TrustedSettings":
        root, common_dir = checkout.repository.worktree, checkout.repository.common_dir

        def read() -> TrustedSettings:
            return cls(
                repository=common_dir,
                checkout=checkout.main,
                values=values,
                declared=declared_in(root),
                has_vine=(root / ".vine.json").is_file(),
                env=children.select(env, *values.get("land.env") or ()),
                git_env=children.select(env, *git.VARIABLES),
                umask=~common_dir.stat().st_mode & 0o077,  # as the user's own git made it
            )

        return await disk.read(root, read)

    @cached_property
    def settings(self) -> Settings:
        """The values as a `Settings`, in which every key that is not the team's has its default."""
        return Settings.model_validate(self.values)

    @property
    def branch(self) -> str | None:
        """The trunk's name as git commands take it: `land.branch`, or else `land.upstream`.

        None if landing is off.
        """
        return self.settings.land_upstream if self.uses_pull_requests else self.settings.land_branch

    @property
    def upstream(self) -> Upstream | None:
        remote, _, branch = (self.settings.land_upstream or "").partition("/")
        return Upstream(remote, branch) if remote else None

    @property
    def uses_pull_requests(self) -> bool:
        return self.settings.land_via == "pull-request"

    def ref_of(self, branch: str) -> str:
        """Return the full name of the trunk's branch, or of one that was the trunk earlier."""
        is_remote = branch == self.settings.land_upstream
        return f"refs/remotes/{branch}" if is_remote else f"refs/heads/{branch}"

    async def tip_of(self, branch: str) -> str | None:
        return await self.git().commit(self.ref_of(branch))

    @property
    def engines(self) -> list[Engine]:
        """Every harness and mode that the team may run in: each fallback, and then its member."""
        members = (self.settings.team or {}).values()
        return [engine for each in members for engine in (each.fallback, each) if engine]

    @property
    def is_confined(self) -> bool:
        """Whether setup, the gate and git's hooks run in a sandbox, whoever they run for."""
        modes = (engine.mode for engine in self.engines)
        return self.settings.gate_sandbox and (self.had_unattended or UNATTENDED in modes)

    @property
    def digest(self) -> str:
        """A text that changes with any setting or variable that the gate and setup go by."""
        confined = ["confined"] if self.is_confined else []
        trusted = json.dumps([self.values, self.env, self.has_vine, *confined], sort_keys=True)
        return hashlib.sha256(trusted.encode()).hexdigest()

    @property
    def is_set_up(self) -> bool:
        """Whether the repository is set up for a team. A gate command alone does not count."""
        return bool(self.values.keys() - {"gate.command"})

    @property
    def gate(self) -> list[str] | None:
        if command := self.settings.gate_command:
            return runner.shell(command)
        return VINE if self.has_vine else None

    def git(self, folder: Path | None = None, lock: children.Lock | None = None) -> Git:
        """Return a git for the worktree `folder` or, with none, for the repository as a whole."""
        return Git(folder or self.repository, self.git_env, lock, self.umask, is_git_dir=not folder)

    async def checkouts(self) -> list[Path]:
        """All of the repository's worktrees, the main one first."""
        repository = Repository(self.checkout, self.repository, self.repository)
        return await disk.read(self.checkout, lambda: repository.worktrees)

    async def for_caller(self, caller: Caller) -> "TrustedSettings":
        """Return these settings with the caller's git variables added, without storing them.

        A session could change a verdict with such variables. So it may supply only `SSH_AUTH_SOCK`,
        and only if the trusted signing agent has ended.
        """
        try:
            env = await environment_of(caller)
        except Refused:
            return self
        own = {k: v for k, v in children.select(env, *git.VARIABLES).items() if k not in _FIXED}
        if own.items() <= self.git_env.items():
            return self
        if not is_outside_sessions(caller):
            is_needed = not await trio.to_thread.run_sync(_listens, self.git_env.get(_SIGNER))
            own = {_SIGNER: own[_SIGNER]} if is_needed and _SIGNER in own else {}
        return self.model_copy(update={"git_env": self.git_env | own})

    async def differs_from(self, worktree: Path) -> bool:
        """Whether a worktree's files now set other values for the team than were trusted."""
        try:
            found = await disk.read(worktree, declared_in, worktree)
        except Invalid:
            return True
        return found != self.declared

    async def is_contradicted_by(self, worktree: Path) -> bool:
        """Whether a worktree's files give a team setting a value that was not trusted.

        A setting that they lack does not count, since an untracked config is in no other worktree.
        """
        try:
            found = await disk.read(worktree, declared_in, worktree)
        except Invalid:
            return True
        return any(
            not values.items() <= self.declared.get(profile, {}).items()
            for profile, values in found.items()
        )


class UnattendedRun(Model):
    """Marks a repository in which an unattended agent has run."""


class TrustedSettingsStore:
    """The trusted settings of every repository on this host, by shared git folder."""

    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self._teams = daemon.database.table("teams", TrustedSettings)
        self._unattended = daemon.database.table("unattended_repositories", UnattendedRun)

    def __getitem__(self, common_dir: Path) -> TrustedSettings:
        """Return the settings of a repository that is known to have some. None are ever removed."""
        return self._teams[str(common_dir)]

    def of(self, repository: Repository | None) -> TrustedSettings | None:
        return self._teams.get(str(repository.common_dir)) if repository else None

    def of_checkout(self, checkout: Checkout) -> TrustedSettings:
        return self.of_repository(checkout.repository.common_dir, checkout.main)

    def of_repository(self, common_dir: Path, main: Path | None = None) -> TrustedSettings:
        """Return a repository's trusted settings or, if none were trusted, empty ones."""
        return self._teams.get(str(common_dir)) or TrustedSettings(
            repository=common_dir,
            checkout=main or common_dir.parent,
            values={},
            declared={},
            has_vine=False,
            env=children.own_environment(),
            git_env=children.own_environment(*git.VARIABLES),
            umask=0o022,
            had_unattended=str(common_dir) in self._unattended,
        )

    def note_unattended(self, common_dir: Path) -> None:
        """Record for good that an unattended agent has run in a repository, trusted or not."""
        self._unattended.setdefault(key := str(common_dir), UnattendedRun())
        if (team := self._teams.get(key)) and not team.had_unattended:
            self._teams[key] = team.model_copy(update={"had_unattended": True})

    def require(self, repository: Repository | None) -> TrustedSettings:
        if not repository:
            hint = "Run it in a worktree of the repository."
            raise Refused("no_repository", "This folder is not in a git repository.", hint)
        if not (team := self.of(repository)):
            message = f"The repository {repository.name} is not set up for landing or spawning."
            hint = f"{INIT_HINT} If .rhizo.toml has the settings already, {TRUST_HINT}"
            raise Refused("team_untrusted", message, hint)
        return team

    async def read(self, caller: Caller) -> TrustedSettings | None:
        """Return the settings that a caller outside any session would have its repository adopt."""
        checkout, settings = caller.folder_context.checkout, caller.settings
        if not (checkout and caller.cwd):
            return None
        root = checkout.repository.worktree
        file = await disk.read(root, files.workspace_file, caller.cwd)
        if file.parent != root:
            if await disk.read(root, declared_in, file.parent):
                await caller.warn(f"Landing and spawning go by the config in {root}, not {file}.")
            return None
        require_one_way_to_land(settings)
        given = settings.model_dump(mode="json", exclude_unset=True)
        env = await environment_of(caller)
        if unset := [name for name in settings.land_env or () if name not in env]:
            await caller.warn(
                f"land.env names {', '.join(unset)}, which this shell has not set. The gate now "
                "goes without, even if it had a value before. If it needs one, set it and trust "
                "the settings again."
            )
        values = {key: value for key, value in given.items() if is_for_team(key)}
        return await TrustedSettings.read(checkout, values, env)

    def adopt(self, team: TrustedSettings) -> None:
        """Put settings in force."""
        team.had_unattended = str(team.repository) in self._unattended
        self._teams[str(team.repository)] = team
        for listener in on_trusted:
            listener(self._daemon)

    def at_home(self, project: Project) -> list[TrustedSettings]:
        """Return the trusted settings of the repositories that a project belongs to."""
        homes = self._daemon.service(Repositories).repositories_of(project)
        return [self._teams[each] for each in sorted(homes) if each in self._teams]


def require_one_way_to_land(settings: Settings) -> None:
    upstream, branch = settings.land_upstream, settings.land_branch
    if settings.land_via != "pull-request":
        if not upstream or (branch and branch != upstream):
            return
        message = "land.upstream needs a local land.branch, or pull requests."
        hint = 'Set land.branch = "agents", or else land.via = "pull-request"'
    elif not upstream:
        message = "Pull requests need land.upstream, the branch that they are merged into."
        hint = 'Set land.upstream = "origin/main"'
    elif branch:
        message = f"With pull requests no local branch moves, but land.branch names {branch}."
        hint = "Remove land.branch, or else land.via"
    else:
        return
    raise Invalid("bad_config", message, f"{hint}, and trust the settings again.")


def declared_in(folder: Path) -> dict[str, Any]:
    """The team's keys that a folder's own files set, by profile."""
    shared = files.workspace_file(folder)
    found: dict[str, Any] = {}
    for path in filter(Path.is_file, (shared, shared.with_name(files.LOCAL_NAME))):
        file = ConfigFile.read(path)
        for profile, values in ({"": file.base} | file.profiles).items():
            if own := {key: value for key, value in values.items() if is_for_team(key)}:
                found[profile] = found.get(profile, {}) | own
    return found


def _listens(path: str | None) -> bool:
    """Whether a Unix socket accepts connections. Blocks for up to a second."""
    with suppress(OSError), socket.socket(socket.AF_UNIX) as probe:
        probe.settimeout(1)
        return bool(path and probe.connect_ex(path) == 0)
    return False
