"""Which routes files apply to a caller, and in what order."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from rhizoctl.common.home import Home
from rhizod.base.repository import Repository
from rhizod.base.rpc.errors import Refused
from rhizod.bus.routing.yaml_tree import LARGEST
from rhizod.core.config.settings import Settings

BUILT_IN = Path(__file__).with_name("builtin.yaml")
_ENDINGS = (".yaml", ".yml", ".json")


@dataclass(frozen=True)
class Source:
    """The path and unparsed contents of one routes file."""

    path: Path
    data: bytes = field(repr=False)
    is_users_own: bool
    """False if the file may have come with a clone. Its `service` settings then need consent."""

    @classmethod
    def read(cls, path: Path, *, is_users_own: bool) -> "Source":
        try:
            if path.is_file():
                with path.open("rb") as file:
                    return cls(path, file.read(LARGEST + 1), is_users_own)
            reason = "there is no such file"
        except OSError as error:
            reason = str(error.strerror)
        hint = "Check the path and its permissions."
        raise Refused("bad_routes", f"Cannot read the routes in {path}: {reason}.", hint)


def global_names(home: Home, settings: Settings) -> list[Path]:
    """Return the paths at which the user's global file may be. The first that exists counts."""
    if settings.global_routes_file:
        return [Path(settings.global_routes_file)]
    return _spellings(Path(home.config), "rhizo-routes", "routes")


def folder_names(folder: Path) -> list[Path]:
    """Return the paths at which a folder's routes file may be."""
    return _spellings(folder, "rhizo-routes", ".rhizo/routes")


def first_of(paths: Iterable[Path]) -> Path | None:
    return next((path for path in paths if path.is_file()), None)


def sources(home: Home, cwd: Path | None, settings: Settings) -> tuple[Source, ...]:
    """Read every layer, lowest first: built-in, global, repository root, subfolders, local."""
    own: list[Path | None] = [BUILT_IN]
    if not settings.routes_file:
        names = global_names(home, settings)
        own += [names[0] if settings.global_routes_file else first_of(names)]
        own += [first_of(map(_local_override, names))]
    lower = [Source.read(path, is_users_own=True) for path in own if path]
    return (*lower, *(each for each in project_sources(cwd, settings) if each.path not in own))


def project_sources(cwd: Path | None, settings: Settings) -> list[Source]:
    """Read the layers above the global one.

    A file that a setting names counts as the user's own if it lies outside any repository.
    """
    if settings.routes_file:
        named = Path(settings.routes_file)
        found = dict.fromkeys((named, first_of([_local_override(named)])), _is_outside_git(named))
    else:
        chain = [folder_names(folder) for folder in _down_to(cwd)]
        overrides = [[_local_override(path) for path in paths] for paths in chain]
        found = dict.fromkeys(map(first_of, chain + overrides), False)
    if settings.routes_local_file:
        named = Path(settings.routes_local_file)
        found[named] = found.pop(named, _is_outside_git(named))
    return [Source.read(path, is_users_own=own) for path, own in found.items() if path]


def _spellings(folder: Path, *stems: str) -> list[Path]:
    return [folder / f"{stem}{ending}" for stem in stems for ending in _ENDINGS]


def _local_override(path: Path) -> Path:
    """Return the path of a file's local override: `routes.local.yaml` for `routes.yaml`."""
    return path.parent / f"{path.stem}.local{path.suffix}"


def _is_outside_git(path: Path) -> bool:
    return Repository.around(path.parent) is None


def _down_to(cwd: Path | None) -> list[Path]:
    """Return the folders from the worktree's root down to `cwd`. Outside git, only `cwd`."""
    if not cwd:
        return []
    top = repository.worktree if (repository := Repository.around(cwd)) else cwd
    return [folder for folder in (*reversed(cwd.parents), cwd) if folder.is_relative_to(top)]
