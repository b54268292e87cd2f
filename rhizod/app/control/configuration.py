"""The methods behind `rhizoctl config` and `get-secret`."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import Field, ValidationError

from rhizoctl.common.files import write_atomically
from rhizod.base import disk
from rhizod.base.rpc.errors import Invalid, Refused, RhizoError, did_you_mean, explain
from rhizod.base.rpc.registry import Model, Params, method
from rhizod.core.agents.caller import Caller
from rhizod.core.agents.checkout import Checkout
from rhizod.core.agents.environment import environment_of
from rhizod.core.agents.person import is_outside_sessions
from rhizod.core.config import templates
from rhizod.core.config.cascade import LOCAL, USER, WORKSPACE, Cascade, Origin
from rhizod.core.config.files import ConfigFile
from rhizod.core.config.settings import KEYS, SYNONYMS, Settings, display, is_for_team
from rhizod.core.config.trust import anchor_of, needs_consent, sensitive_values
from rhizod.core.daemon.projects import Projects
from rhizod.core.store.sealer import secret_path
from rhizod.work.forge.login import Logins
from rhizod.work.workspace import cautions
from rhizod.work.workspace.trusted_settings import TRUST_HINT, TrustedSettingsStore


class Setting(Model):
    value: str
    source: str
    detail: str


class ConfigListing(Model):
    settings: dict[str, Setting]
    active_profile: str
    active_config: str = Field(description="The file of highest rank that was read, if any.")


@method("config.show")
async def show(caller: Caller, params: Params) -> ConfigListing:
    """Every setting as it stands for this caller, with where it came from. Secrets are masked."""
    await caller.read_folder()
    with suppress(RhizoError):  # this must work while the server is down
        await caller.claim_folder_name()
    config, daemon = caller.config, caller.daemon
    values = config.settings.model_dump() | {
        "redis_url": daemon.service(Projects).server(config.settings).url,
        "project": caller.project_name,
        "session_id": caller.session,
        "secret_file": secret_path(daemon.home, config.settings),
    }
    settings = {
        key: Setting(value=display(key, value), **vars(config.origins.get(key, Origin())))
        for key, value in values.items()
    }
    highest = str(config.files[-1]) if config.files else ""
    return ConfigListing(settings=settings, active_profile=config.profile, active_config=highest)


class GetSettingParams(Params):
    key: str = Field(max_length=128)


@method("config.get")
async def get(caller: Caller, params: GetSettingParams) -> Setting:
    """One setting, as for `config.show`."""
    key = SYNONYMS.get(params.key.lower(), params.key.lower())
    if key not in KEYS:
        hint = f"{did_you_mean(key, KEYS)}`rhizoctl config show` lists them."
        raise Refused("unknown_key", f"There is no setting {key!r}.", hint)
    return (await show(caller, params)).settings[key]


class Candidate(Model):
    source: str
    path: Path
    exists: bool


@method("config.paths")
async def paths(caller: Caller, params: Params) -> list[Candidate]:
    """The files that are looked for, lowest rank first."""

    def look() -> list[Candidate]:
        found = caller.cascade.candidates().items()
        return [Candidate(source=name, path=path, exists=path.is_file()) for name, path in found]

    return await disk.read(caller.cwd or "/", look)


class InitConfigParams(Params):
    user: bool = Field(False, description="Write the user's file, not the workspace's.")
    force: bool = False


@method("config.init")
async def init(caller: Caller, params: InitConfigParams) -> Path:
    """Write a starter file, and return its path. It sets nothing that would need trust."""
    if not params.user and not caller.cwd:
        await caller.read_folder()  # raises a clearer error if the folder is gone
        raise Invalid("invalid_params", "The caller has no folder.", "Give `cwd` in `hello`.")
    candidates = await disk.read(caller.cwd or "/", caller.cascade.candidates)
    path = candidates[USER if params.user else WORKSPACE]
    try:
        text = templates.for_user() if params.user else await _for_repository(path.parent)
        write_atomically(path, text, replace=params.force)
    except FileExistsError:
        raise Refused("config_exists", f"{path} exists.", "Edit it, or pass --force.") from None
    except OSError as error:
        hint = "Check the folder's permissions."
        raise Refused("cannot_write", f"Cannot write {path}: {error.strerror}.", hint) from None
    return path


async def _for_repository(folder: Path) -> str:
    main = await Checkout.read(checkout.main) if (checkout := await Checkout.read(folder)) else None
    return templates.for_repository(main.branch if main else None)


class TrustedFile(Model):
    path: Path
    settings: dict[str, str]


@method("config.trust")
async def trust(caller: Caller, params: Params) -> list[TrustedFile]:
    """Accept what the workspace's files now set. A later change to those values needs it again."""
    cwd, granted = caller.cwd, caller.daemon.trust
    if not cwd:
        await caller.read_folder()  # raises a clearer error if the folder is gone
        return []

    trusted, files = [], await disk.read(cwd, _workspace_files, caller.cascade)
    for file, anchor in files:
        granted.grant(anchor, values := sensitive_values(file))
        shown = {name: _masked(name, value) for name, value in values.items()}
        trusted.append(TrustedFile(path=file.path, settings=shown))
    await caller.reread_folder()
    if is_outside_sessions(caller):
        await _trust_for_team(caller, files)
    elif any(is_for_team(key) for file, _ in files for key in file.base.keys() - {"gate.command"}):
        await caller.warn(
            f"Landing and spawning ignore a session's trust. Ask your user to {TRUST_HINT}"
        )
    for path, anchor, shown in await disk.read(cwd, _other_files, cwd, caller.settings):
        granted.grant(anchor, shown)
        trusted.append(TrustedFile(path=path, settings=shown))
    return trusted


def awaiting_trust(cascade: Cascade, settings: Settings) -> list[TrustedFile]:
    """Return what `config.trust` would accept besides the team's settings. Reads the disk."""
    assert cascade.cwd
    found = {
        file.path: {
            name: _masked(name, value)
            for name, value in sensitive_values(file).items()
            if not (name in KEYS and is_for_team(name))
        }
        for file, _ in _workspace_files(cascade)
    }
    found |= {path: shown for path, _, shown in _other_files(cascade.cwd, settings)}
    return [TrustedFile(path=path, settings=shown) for path, shown in found.items() if shown]


def _workspace_files(cascade: Cascade) -> list[tuple[ConfigFile, str]]:
    """Return the workspace's config files, each with the key of its consent. Reads the disk."""
    return [
        (ConfigFile.read(path), anchor_of(path))
        for source, path in cascade.candidates().items()
        if source in (WORKSPACE, LOCAL) and path.is_file()
    ]


def _other_files(cwd: Path, settings: Settings) -> list[tuple[Path, str, dict[str, Any]]]:
    """Return the other files that need consent, each with its key and values. Reads the disk."""
    found = (each for finder in needs_consent for each in finder(cwd, settings).items())
    return [(path, anchor_of(path), shown) for path, shown in found]


async def _trust_for_team(caller: Caller, files: list[tuple[ConfigFile, str]]) -> None:
    """Put the files' landing and spawning settings in force, and warn of likely mistakes."""
    for file, anchor in files:
        try:  # a bad value must not displace the good ones that are in force
            Settings.model_validate({k: v for k, v in file.base.items() if is_for_team(k)})
        except ValidationError as error:
            hint = f"Correct it in {file.path}, and trust that again."
            raise Invalid("bad_config", f"Bad setting {explain(error)}.", hint) from None
        caller.daemon.trust.pin(anchor, file)
    await caller.reread_folder()
    teams = caller.daemon.service(TrustedSettingsStore)
    former = teams.of(caller.repository)
    if team := await teams.read(caller):
        await caller.daemon.service(Logins).replace(team, await environment_of(caller))
        teams.adopt(team)
        with suppress(Refused):  # a landing will report any failure of git
            async for caution in cautions.about(team, former):
                await caller.warn(caution)


def _masked(name: str, value: Any) -> str:
    key = max((key for key in KEYS if f".{name}".endswith(f".{key}")), key=len)
    return display(key, value)


@method("config.secret")
async def secret(caller: Caller, params: Params) -> str:
    """The bus secret, created on first use."""
    return caller.daemon.service(Projects).secret(caller.settings)
