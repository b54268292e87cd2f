"""Resolving settings: defaults, then files, then the environment, then flags."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from rhizoctl.common.home import Home
from rhizod.base.rpc.errors import Invalid, Refused, RhizoError, did_you_mean, explain
from rhizod.core.config import files
from rhizod.core.config.files import ConfigFile
from rhizod.core.config.settings import DAEMON, KEYS, SYNONYMS, Settings, variables_of
from rhizod.core.config.trust import Trust

SYSTEM, USER = "system config", "user config"
WORKSPACE, LOCAL = "workspace config", "local workspace config"


@dataclass(frozen=True)
class Origin:
    """Where a setting's value came from."""

    source: str = "default"
    detail: str = ""


@dataclass(frozen=True)
class Config:
    """The result of resolving a cascade: the settings, and where each came from."""

    settings: Settings
    origins: dict[str, Origin]
    profile: str
    files: list[Path]
    refusal: RhizoError | None = None
    """Why some workspace settings were left out.

    Sessions carry on, and other callers get this error.
    """
    withheld: frozenset[str] = frozenset()
    """The keys that were left out."""


@dataclass(frozen=True)
class Cascade:
    """Everything that decides one caller's settings."""

    home: Home
    cwd: Path | None = None
    env: Mapping[str, str] = field(default_factory=dict)
    flags: Mapping[str, Any] = field(default_factory=dict)

    def candidates(self) -> dict[str, Path]:
        """Return the config files to look for, by source, lowest priority first."""
        found = {SYSTEM: files.SYSTEM_FILE, USER: Path(self.home.config, "config.toml")}
        if self.cwd:
            found[WORKSPACE] = files.workspace_file(self.cwd)
            found[LOCAL] = found[WORKSPACE].with_name(files.LOCAL_NAME)
        return found

    def resolve(self, trust: Trust) -> Config:
        """Read the files, and merge them with variables and flags. Call it in a thread."""
        candidates = self.candidates()
        try:
            return self._resolve(candidates, trust)
        except Invalid as error:
            own = {source: candidates[source] for source in (SYSTEM, USER)}
            with suppress(Invalid):  # if this fails too, the mistake is not in the workspace
                return replace(self._resolve(own, trust), refusal=error, withheld=frozenset(KEYS))
            raise

    def resolve_as_written(self) -> Config:
        """Return the settings that trusting the files would put in force. Call it in a thread."""
        return self._resolve(self.candidates(), None)

    def _resolve(self, candidates: dict[str, Path], trust: Trust | None) -> Config:
        read = {s: ConfigFile.read(path) for s, path in candidates.items() if path.is_file()}
        read |= {s: trust.as_pinned(read[s]) for s in (WORKSPACE, LOCAL) if trust and s in read}
        if custom := self._choice("config"):
            read["custom file"] = ConfigFile.read(_absolute(custom, self.cwd))
        profile = (self._choice("profile") or "default").lower()
        _check_profile(profile, {name for file in read.values() for name in file.profiles})
        withheld = {
            source: keys
            for source in (WORKSPACE, LOCAL)
            if trust and source in read and (keys := trust.withheld(read[source], profile))
        }

        values: dict[str, Any] = {}
        origins: dict[str, Origin] = {}
        for key, value, origin, folder in self._assignments(read, profile):
            if key in withheld.get(origin.source, ()):
                continue
            if key.endswith("_file") and isinstance(value, str):
                value = str(_absolute(value, folder))
            values[key], origins[key] = value, origin
        try:
            settings = Settings.model_validate(values)
        except ValidationError as error:
            origin = origins[str(error.errors()[0]["loc"][0])]
            hint = f"Correct it where it is set ({origin.source}: {origin.detail})."
            raise Invalid("bad_config", f"Bad setting {explain(error)}.", hint) from None
        return Config(
            settings,
            origins,
            profile,
            [file.path for file in read.values()],
            next((_untrusted(read[source], keys) for source, keys in withheld.items()), None),
            frozenset(key for keys in withheld.values() for key in keys),
        )

    def _choice(self, name: str) -> str:
        return str(self.flags.get(name) or self.env.get(f"RHIZO_{name.upper()}") or "")

    def _assignments(
        self, read: dict[str, ConfigFile], profile: str
    ) -> Iterator[tuple[str, Any, Origin, Path | None]]:
        """Yield each key, its value, its origin and the base folder for relative paths."""
        for source, file in read.items():
            for key, value in file.values(profile).items():
                if DAEMON in KEYS[key].metadata and source not in (SYSTEM, USER):
                    raise Invalid(
                        "bad_config",
                        f"{file.path} sets {key}, which belongs to the daemon as a whole.",
                        f"Move it to {self.candidates()[USER]}.",
                    )
                yield key, value, Origin(source, str(file.path)), file.path.parent
        for key in KEYS:
            if variable := next(filter(self.env.get, variables_of(key)), None):
                yield key, self.env[variable], Origin("environment", variable), self.cwd
        for name, value in self.flags.items():
            if (key := SYNONYMS.get(name, name)) in KEYS:
                yield key, value, Origin("cli flag", f"--{name.replace('_', '-')}"), self.cwd
            elif name not in ("config", "profile"):
                hint = f"{did_you_mean(name, KEYS)}docs/reference/configuration.md lists the keys."
                raise Invalid("bad_config", f"Unknown setting {name[:64]!r}.", hint)


def _untrusted(file: ConfigFile, keys: list[str]) -> Refused:
    return Refused(
        "untrusted_config",
        f"{file.path} sets {', '.join(keys)}, which needs your consent.",
        "Read the file, then run `rhizoctl config trust`.",
    )


def _check_profile(profile: str, known: set[str]) -> None:
    if profile != "default" and profile not in known:
        raise Invalid(
            "unknown_profile",
            f"No config file has a profile {profile!r}.",
            f"{did_you_mean(profile, known)}Profiles here: {', '.join(sorted(known)) or 'none'}.",
        )


def _absolute(path: str, folder: Path | None) -> Path:
    return (folder or Path.home()) / (Path(path).expanduser() if path.startswith("~/") else path)
