"""The methods behind `rhizoctl config` and `get-secret`."""

import json
from pathlib import Path
from typing import Any

from pydantic import Field

from rhizoctl.files import write_atomically
from rhizod.agents.caller import Caller
from rhizod.config.cascade import LOCAL, USER, WORKSPACE, Origin
from rhizod.config.files import ConfigFile
from rhizod.config.settings import DAEMON, KEYS, SYNONYMS, display
from rhizod.config.trust import needs_consent, sensitive_values
from rhizod.daemon.projects import Projects
from rhizod.rpc.errors import Invalid, Refused, did_you_mean
from rhizod.rpc.registry import Model, Params, method
from rhizod.store.sealing import bus_secret, secret_path


class Setting(Model):
    value: str
    source: str
    detail: str


class Shown(Model):
    settings: dict[str, Setting]
    active_profile: str
    active_config: str = Field(description="The file of highest rank that was read, if any.")


@method("config.show")
async def show(caller: Caller, params: Params) -> Shown:
    """Every setting as it stands for this caller, with where it came from. Secrets are masked."""
    config, daemon = caller.config, caller.daemon
    values = config.settings.model_dump() | {
        "redis_url": daemon.part(Projects).server(config.settings).url,
        "project": caller.project_name,
        "session_id": caller.session,
        "secret_file": secret_path(daemon.home, config.settings),
    }
    settings = {
        key: Setting(value=display(key, value), **vars(config.origins.get(key, Origin())))
        for key, value in values.items()
    }
    highest = str(config.files[-1]) if config.files else ""
    return Shown(settings=settings, active_profile=config.profile, active_config=highest)


class Get(Params):
    key: str = Field(max_length=128)


@method("config.get")
async def get(caller: Caller, params: Get) -> Setting:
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
    candidates = caller.cascade.candidates().items()
    return [Candidate(source=name, path=path, exists=path.is_file()) for name, path in candidates]


class Init(Params):
    user: bool = Field(False, description="Write the user's file, not the workspace's.")
    force: bool = False


@method("config.init")
async def init(caller: Caller, params: Init) -> Path:
    """Write a starter file, and return its path. It sets nothing that would need trust."""
    if not params.user and not caller.cwd:
        raise Invalid("invalid_params", "The caller has no folder.", "Give `cwd` in `hello`.")
    path = caller.cascade.candidates()[USER if params.user else WORKSPACE]
    try:
        write_atomically(path, _starter(for_user=params.user), replace=params.force)
    except FileExistsError:
        raise Refused("config_exists", f"{path} exists.", "Edit it, or pass --force.") from None
    except OSError as error:
        hint = "Check the folder's permissions."
        raise Refused("cannot_write", f"Cannot write {path}: {error.strerror}.", hint) from None
    return path


def _starter(*, for_user: bool) -> str:
    examples = {"redis_url": "redis://127.0.0.1:6379", "project": "my-project"}
    lines = ["# Rhizo. `rhizoctl config show` tells what is in force, and why."]
    for key, field in KEYS.items():
        value = examples.get(key, field.default)
        if isinstance(value, (str, int)) and (for_user or DAEMON not in field.metadata):
            lines += ["", f"# {field.description}", f"# {key} = {json.dumps(value)}"]
    lines += ["", "# Chosen with --profile staging.", "# [profiles.staging]", '# prefix = "stg:"']
    return "\n".join(lines) + "\n"


class Trusted(Model):
    path: Path
    settings: dict[str, str]


@method("config.trust")
async def trust(caller: Caller, params: Params) -> list[Trusted]:
    """Accept what the workspace's files now set. A later change to those values needs it again."""
    trusted = []
    for source, path in caller.cascade.candidates().items():
        if source in (WORKSPACE, LOCAL) and path.is_file():
            values = sensitive_values(ConfigFile.read(path))
            caller.daemon.trust.grant(path, values)
            shown = {name: _masked(name, value) for name, value in values.items()}
            trusted.append(Trusted(path=path, settings=shown))
    for finder in needs_consent:
        for path, shown in (finder(caller.cwd, caller.settings) if caller.cwd else {}).items():
            caller.daemon.trust.grant(path, shown)
            trusted.append(Trusted(path=path, settings=shown))
    return trusted


def _masked(name: str, value: Any) -> str:
    key = max((key for key in KEYS if f".{name}".endswith(f".{key}")), key=len)
    return display(key, value)


@method("config.secret")
async def secret(caller: Caller, params: Params) -> str:
    """The bus secret, created on first use."""
    return bus_secret(caller.daemon.home, caller.settings)
