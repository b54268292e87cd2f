"""The methods behind `rhizoctl init`. The command also calls `config.trust` and `land.check`."""

import shutil
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import trio
from pydantic import Field, StringConstraints, ValidationError

from rhizod.app.control.configuration import TrustedFile, awaiting_trust
from rhizod.app.init import branches, workers
from rhizod.app.init.proposal import Proposal
from rhizod.app.init.workers import FirstDialogs
from rhizod.app.setup.methods import InstallSiteParams
from rhizod.base import disk
from rhizod.base.git import Git, listed
from rhizod.base.rpc.errors import Invalid, Refused, explain
from rhizod.base.rpc.registry import Model, Params, method
from rhizod.core.agents import person
from rhizod.core.agents.caller import Caller
from rhizod.core.agents.checkout import Checkout
from rhizod.core.agents.environment import environment_of
from rhizod.core.config.cascade import LOCAL, WORKSPACE, Config
from rhizod.core.config.files import ConfigFile
from rhizod.core.config.settings import KEYS, Settings, is_for_team
from rhizod.work.forge import forges
from rhizod.work.workspace.trusted_settings import (
    TrustedSettings,
    TrustedSettingsStore,
    require_one_way_to_land,
)

Command = Annotated[str, StringConstraints(strip_whitespace=True, max_length=4096)]


class ProposeParams(Params):
    gate: Annotated[Command, Field(min_length=1)] | None = Field(
        None, description="The test command, in place of one that is found or set."
    )
    setup: Command | None = Field(None, description="Likewise the install command. Empty for none.")
    pull_requests: bool = Field(False, description="Land by pull request.")


class ProposedSetting(Model):
    key: str
    value: Any = Field(description="Unset if the setting is to be removed.")
    lines: list[str] = Field(description="The setting as TOML.")
    is_kept: bool = Field(description="It is set already, and stays as it is.")
    reason: str


class InitProposal(Model):
    checkout: Path
    file: Path = Field(description="Where the changes would be written.")
    settings: list[ProposedSetting]
    also_trusted: list[TrustedFile] = Field(description="What else the repository's files set.")
    missing: list[str] = Field(description="Why there is no gate, which must then be given.")
    notes: list[str]
    can_use_pull_requests: bool = Field(description="They are not chosen, and could be.")


@method("init.propose", waits=True)
async def propose(caller: Caller, params: ProposeParams) -> InitProposal:
    """Find the settings that would give the caller's repository a team. Nothing is changed."""
    from rhizod.app.init import _commands, _settings_file, _source

    checkout, env = await _checkout_of(caller), await environment_of(caller)
    cascade = replace(caller.cascade, cwd=checkout.main)
    config = await disk.read(checkout.main, cascade.resolve_as_written)
    given = config.settings.model_dump(mode="json", exclude_unset=True, exclude_none=True)
    proposal = Proposal({key: value for key, value in given.items() if is_for_team(key)})
    git = (await TrustedSettings.read(checkout, {}, env)).git(checkout.main)
    await git.require_version()

    await branches.propose(proposal, git, wants_pull_requests=params.pull_requests)
    team = await TrustedSettings.read(checkout, proposal.values, env)
    require_one_way_to_land(_validated(proposal.values))
    if params.pull_requests:
        await _require_pull_requests_possible(team)
    commit = await _commit_to_check(team, git)
    if not any(origin.source in (WORKSPACE, LOCAL) for origin in config.origins.values()):
        await _settings_file.require_checked_out(git, commit, str(team.branch))
    source = await _source.source_at(git, commit, env)
    await trio.to_thread.run_sync(_commands.propose, proposal, source, params.gate, params.setup)
    _commands.propose_variables(proposal, env)
    if not proposal.missing:
        await workers.propose(proposal, caller.daemon, checkout.main, env)
    await _add_notes(proposal, git, team, config)

    file = await _settings_file.choose(git)
    _validated(proposal.values)
    await disk.read(checkout.main, _require_changes_take_effect, proposal, config, file)
    await disk.read(checkout.main, _settings_file.edited, file, proposal.changes)
    return InitProposal(
        checkout=checkout.main,
        file=file,
        settings=_listed(proposal),
        also_trusted=await disk.read(checkout.main, awaiting_trust, cascade, config.settings),
        missing=proposal.missing,
        notes=proposal.notes,
        can_use_pull_requests="land.upstream" in proposal.changes
        and not params.pull_requests
        and await forges.is_known(team),
    )


class WriteSettingsParams(Params):
    changes: dict[str, Any] = Field(description="Team settings by key. Null removes one.")


@method("init.write")
async def write(caller: Caller, params: WriteSettingsParams) -> Path:
    """Write team settings to the repository's config, and return its path. They need trust."""
    from rhizod.app.init import _settings_file

    checkout, env = await _checkout_of(caller), await environment_of(caller)
    if others := [key for key in params.changes if not (key in KEYS and is_for_team(key))]:
        hint = "Give only keys that `init.propose` returned."
        raise Invalid("invalid_params", f"These are no team settings: {listed(others)}.", hint)
    _validated({key: value for key, value in params.changes.items() if value is not None})
    team = await TrustedSettings.read(checkout, {}, env)
    file = await _settings_file.choose(team.git(checkout.main))
    if params.changes:
        await disk.read(checkout.main, _settings_file.write, file, params.changes, team.repository)
    return file


@method("init.dialogs", waits=True)
async def dialogs(caller: Caller, params: InstallSiteParams) -> list[FirstDialogs]:
    """What the harnesses of the trusted team will ask their user once, before they can work."""
    checkout, env = await _checkout_of(caller), await environment_of(caller)
    team = caller.daemon.service(TrustedSettingsStore).require(checkout.repository)
    return await workers.first_dialogs(team.engines, checkout.main, env, params.site(caller))


async def _checkout_of(caller: Caller) -> Checkout:
    """Return the main checkout of the caller's repository, or refuse the caller."""
    caller.ignore_untrusted_settings()
    await caller.read_folder()
    person.require_outside_sessions(caller, "set a repository up for a team")
    own = caller.folder_context.checkout
    if not (own and (main := await Checkout.read(own.main))):
        hint = "Run it in your project's repository. To make one, run `git init` and commit."
        raise Refused("no_repository", "This folder is not in a git repository.", hint)
    return main


def _validated(values: dict[str, Any]) -> Settings:
    try:
        return Settings.model_validate(values)
    except ValidationError as error:
        hint = "Set it in .rhizo.toml yourself, and run this again."
        raise Invalid("bad_config", f"Bad setting {explain(error)}.", hint) from None


async def _commit_to_check(team: TrustedSettings, git: Git) -> str:
    """Return the commit that `land check` will start from."""
    assert team.branch
    refs = (team.ref_of(team.branch), team.upstream.ref if team.upstream else None, "HEAD")
    for ref in filter(None, refs):
        if commit := await git.commit(ref):
            return commit
    raise branches.no_commits(git)


async def _require_pull_requests_possible(team: TrustedSettings) -> None:
    await forges.require_known(team)
    if not await trio.to_thread.run_sync(lambda: shutil.which("gh", path=team.env.get("PATH"))):
        hint = "Install GitHub's command line, and log in with `gh auth login`."
        raise Refused("forge_failed", "Pull requests need `gh`, which is not on PATH.", hint)


def _require_changes_take_effect(proposal: Proposal, config: Config, file: Path) -> None:
    """Refuse to change a setting whose value would still come from elsewhere. Reads the disk."""
    profiles = ConfigFile.read(file).profiles if file.is_file() else {}
    for key, value in proposal.changes.items():
        if key in profiles.get(config.profile, {}):
            message = f"{key} would have to change, and the profile '{config.profile}' sets it."
            raise Refused("cannot_write", message, f"Change it in {file}, and run this again.")
        origin = config.origins.get(key)
        if origin and origin.detail != str(file):
            is_outranked = origin.source in ("custom file", "environment", "cli flag")
            if value is None or is_outranked:
                message = f"{key} would have to change, and is set in {origin.detail}."
                raise Refused("cannot_write", message, "Remove it there, and run this again.")


async def _add_notes(proposal: Proposal, git: Git, team: TrustedSettings, config: Config) -> None:
    """Say what about the checkout may surprise the person, or stop the agents."""
    # A config file takes effect by being trusted, whether or not it is committed.
    uncommitted = [e for e in await git.uncommitted() if git.folder / e not in config.files]
    if uncommitted:
        proposal.notes.append(
            f"Agents and the gate see only what is committed on {team.branch}. These are not "
            f"committed: {listed(uncommitted)}."
        )
    elif not team.uses_pull_requests and (current := await git.branch()) != team.branch:
        place = f"the branch {current}" if current else "no branch"
        proposal.notes.append(f"You are on {place}. Agents start from {team.branch}.")
    if team.uses_pull_requests and (count := await _unpushed(git, team)):
        proposal.notes.append(
            f"Agents start from {team.upstream}, which lacks {count} of your local commits. Get "
            "those merged there first if the tasks build on them."
        )
    if not (await git.run("var", "GIT_COMMITTER_IDENT")).ok:
        proposal.notes.append(
            "Agents cannot commit until git knows who you are. Set user.name and user.email with "
            "`git config --global`."
        )


async def _unpushed(git: Git, team: TrustedSettings) -> int:
    """Count the commits that the upstream lacks, on the local branch of the same name."""
    assert team.upstream
    local, remote = await git.tip(team.upstream.branch), await git.commit(team.upstream.ref)
    return (
        int(await git.text("rev-list", "--count", f"{remote}..{local}")) if local and remote else 0
    )


def _listed(proposal: Proposal) -> list[ProposedSetting]:
    from rhizod.app.init import _settings_file

    values = {**proposal.existing, **proposal.changes}
    return [
        ProposedSetting(
            key=key,
            value=value,
            lines=[] if value is None else list(_settings_file.lines_for(key, value)),
            is_kept=key not in proposal.changes,
            reason=proposal.reasons.get(key, ""),
        )
        for key, value in values.items()
    ]
