"""The methods behind `setup`, `uninstall`, `hook` and `guide`."""

from dataclasses import replace
from pathlib import Path
from typing import Literal

import trio
from pydantic import Field

from rhizod.app.setup import components, git
from rhizod.app.setup.components import KINDS, Kind, Part
from rhizod.app.setup.installer import Installer, SetupFileResult
from rhizod.base.edits import check as checking
from rhizod.base.edits.install_site import InstallSite
from rhizod.base.rpc.errors import Invalid, Refused
from rhizod.base.rpc.registry import Model, Params, method
from rhizod.core.agents.caller import Caller
from rhizod.harness.sessions.events import AbsolutePath
from rhizod.harness.sessions.interface import HARNESSES, Harness, named


class InstallSiteParams(Params):
    """Where the caller's harnesses and Rhizo's programs are."""

    home: AbsolutePath = Field(description="The user's home folder.")
    environment: dict[str, str] = Field({}, description="PATH, and such as CODEX_HOME.")
    programs: AbsolutePath | None = Field(None, description="The folder that holds `rhizo-hook`.")

    def site(self, caller: Caller) -> InstallSite:
        home = caller.daemon.home
        site = InstallSite(
            Path(self.home), self.environment, rhizo_home=home.root, socket=home.socket
        )
        return replace(site, programs=Path(self.programs)) if self.programs else site


class SetupParams(InstallSiteParams):
    """Which parts of which harnesses to act on."""

    harnesses: list[str] | None = Field(None, description="Names, or `all`.")
    parts: list[Kind] = KINDS
    local: bool = Field(False, description="The files of the caller's worktree, not the user's.")
    git_hooks: AbsolutePath | None = Field(None, description="Also the pre-commit hook there.")
    guide: AbsolutePath | None = Field(None, description="Also the guide in that file.")
    dry_run: bool = False

    def chosen(self, default: list[Harness]) -> list[Harness]:
        if self.harnesses is None:
            return default
        names = sorted(HARNESSES) if "all" in self.harnesses else self.harnesses
        return list(dict.fromkeys(map(named, names)))

    def parts_of(self, harnesses: list[Harness], caller: Caller) -> list[Part]:
        site = self.site(caller)
        if self.local:
            if not caller.cwd:
                raise Invalid("invalid_params", "`local` needs a folder.", "Give `cwd` in `hello`.")
            repository = caller.repository
            site = replace(site, project=repository.worktree if repository else caller.cwd)
        return [
            *(part for each in harnesses for part in components.of_harness(each, site, self.parts)),
            *([git.pre_commit(Path(self.git_hooks), site)] if self.git_hooks else []),
            *([components.guide(Path(self.guide))] if self.guide else []),
        ]


class SetupResult(Model):
    harnesses: list[str] = Field(description="Their titles.")
    files: list[SetupFileResult]
    next_steps: list[str] = []


@method("setup.install")
async def install(caller: Caller, params: SetupParams) -> SetupResult:
    """Install Rhizo into harnesses: by default, those that the user has."""
    harnesses = params.chosen(components.found(params.site(caller)))
    wanted = params.parts_of(harnesses, caller)
    if params.local and (bare := {h.name for h in harnesses} - {part.owner for part in wanted}):
        message = f"{named(min(bare)).title} has no settings for a single project."
        raise Invalid("invalid_params", message, "Leave out --local.")
    if params.git_hooks and not params.dry_run:
        try:
            git.move_existing_hook_aside(Path(params.git_hooks))
        except OSError as error:
            message = f"Cannot use {error.filename}: {error.strerror}."
            raise Refused("hook_in_the_way", message, "Check its permissions.") from None
    files = await caller.daemon.service(Installer).install(wanted, dry_run=params.dry_run)
    changed = {part for each in files if each.action in ("create", "change") for part in each.parts}
    steps = [h.next_step for h in harnesses if h.next_step and f"{h.name} hooks" in changed]
    if params.git_hooks and caller.cwd:
        await caller.read_folder()
        for worktree in await git.unchecked_worktrees(caller.repository, [Path(params.git_hooks)]):
            steps.append(f"{git.why_unchecked(worktree)} Run this command there too.")
    return SetupResult(harnesses=[each.title for each in harnesses], files=files, next_steps=steps)


class UninstallParams(SetupParams):
    everywhere: bool = Field(False, description="Also what was installed in any repository.")


@method("setup.uninstall")
async def uninstall(caller: Caller, params: UninstallParams) -> SetupResult:
    """Take Rhizo out of harnesses: by default, all. The user's own settings stay."""
    installer, harnesses = caller.daemon.service(Installer), params.chosen([*HARNESSES.values()])
    unwanted = params.parts_of(harnesses, caller)
    if params.everywhere:
        names = {each.name for each in harnesses}
        unwanted += [
            part
            for part in installer.installed
            if part.kind in params.parts and (params.harnesses is None or part.owner in names)
        ]
    files = await installer.uninstall(unwanted, dry_run=params.dry_run)
    return SetupResult(harnesses=[each.title for each in harnesses], files=files)


class SetupCheckResult(Model):
    owner: str = Field(description="A harness's name, `git` or `project`.")
    part: Kind
    file: Path
    state: Literal["installed", "outdated", "absent", "unreadable"]
    problem: str | None
    missing_programs: list[str] = Field(description="It names them, and they are gone.")


@method("setup.check")
async def check(caller: Caller, params: SetupParams) -> list[SetupCheckResult]:
    """Whether each part that `setup.install` would install is in place and up to date."""
    wanted = params.parts_of(params.chosen(components.found(params.site(caller))), caller)
    return [
        SetupCheckResult(owner=part.owner, part=part.kind, **vars(finding))
        for part in wanted
        for finding in await trio.to_thread.run_sync(checking.check, part.edits)
    ]
