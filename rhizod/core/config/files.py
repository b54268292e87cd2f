"""Finding and reading config files."""

import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

from rhizoctl.common import platforms
from rhizod.base.repository import Repository
from rhizod.base.rpc.errors import Invalid, did_you_mean
from rhizod.core.config.settings import KEYS, SYNONYMS

SYSTEM_FILE = platforms.current.system_config
WORKSPACE_NAMES = (".rhizo.toml", "rhizo.toml")
LOCAL_NAME = ".rhizo.local.toml"
CONFIG_NAMES = (*WORKSPACE_NAMES, LOCAL_NAME)
MAX_FILE_BYTES = 256 * 1024


@dataclass(frozen=True)
class ConfigFile:
    """One parsed config file: its top-level settings, and those of each profile."""

    path: Path
    base: dict[str, Any]
    profiles: dict[str, dict[str, Any]]

    @classmethod
    def read(cls, path: Path) -> "ConfigFile":
        return cls.of(path, _parse(path))

    @classmethod
    def of(cls, path: Path, document: dict[str, Any]) -> "ConfigFile":
        """Interpret a parsed TOML document as the file at `path`."""
        table = _lowered(document, path)
        profiles = table.pop("profiles", {})
        if not isinstance(profiles, dict) or not all(
            isinstance(p, dict) for p in profiles.values()
        ):
            raise _bad(path, "profiles must be tables", "Write each as [profiles.NAME].")
        sections = [table.pop(s) for s in ("default", "project") if isinstance(table.get(s), dict)]
        return cls(
            path,
            {key: value for part in (table, *sections) for key, value in _settings(part, path)},
            {name: dict(_settings(profile, path)) for name, profile in profiles.items()},
        )

    def values(self, profile: str) -> dict[str, Any]:
        return self.base | self.profiles.get(profile, {})


def workspace_file(cwd: Path) -> Path:
    """Return the nearest workspace config up to the repository's root, or a path for one."""
    repository = Repository.around(cwd)
    for folder in (cwd, *cwd.parents):
        for name in WORKSPACE_NAMES:
            if (folder / name).is_file():
                return folder / name
        if (folder / LOCAL_NAME).is_file() or (repository and folder == repository.worktree):
            return folder / WORKSPACE_NAMES[0]
    return cwd / WORKSPACE_NAMES[0]


def _parse(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise _bad(path, f"it is larger than {MAX_FILE_BYTES} bytes", "Is it the right file?")
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise _bad(path, str(error.strerror), "Check the path and its permissions.") from None
    except UnicodeDecodeError:
        raise _bad(path, "it is not UTF-8 text", "Save it as UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        hint = 'It must be TOML that sets each key once, such as: project = "shop".'
        raise _bad(path, str(error), hint) from None


def _lowered(table: dict[str, Any], path: Path) -> dict[str, Any]:
    lowered = {}
    for key, value in table.items():
        if key.lower() in lowered:
            raise _bad(path, f"{key!r} is set twice", "Keep one spelling.")
        lowered[key.lower()] = _lowered(value, path) if isinstance(value, dict) else value
    return lowered


def _settings(table: dict[str, Any], path: Path, within: str = "") -> Iterator[tuple[str, Any]]:
    """Flatten a TOML table into dotted keys and values, refusing unknown keys."""
    for name, value in table.items():
        key = within + name.replace("-", "_")
        key = SYNONYMS.get(key, key)
        if key in KEYS:
            kind = KEYS[key].annotation
            if isinstance(value, bool) and bool not in (
                kind,
                *get_args(kind),
            ):  # true would pass as 1
                raise _bad(
                    path,
                    f"{key} is not a switch",
                    "docs/reference/configuration.md lists the keys.",
                )
            yield key, value
        elif isinstance(value, dict) and any(known.startswith(f"{key}.") for known in KEYS):
            yield from _settings(value, path, f"{key}.")
        else:
            known = [*KEYS, "profiles"]
            hint = f"{did_you_mean(key, known)}docs/reference/configuration.md lists the keys."
            raise _bad(path, f"unknown key {key!r}", hint)


def _bad(path: Path, problem: str, hint: str) -> Invalid:
    return Invalid("bad_config", f"Cannot use {path}: {problem}.", hint)
