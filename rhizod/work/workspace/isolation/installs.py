"""The installs of a repository's own code that a site-packages folder holds."""

import csv
import json
import re
import tomllib
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

from rhizod.work.workspace.isolation.runtime.checkouts import Checkouts, is_within
from rhizod.work.workspace.isolation.runtime.startup import distribution_name
from rhizod.work.workspace.isolation.scratch import names_in, read

IS_COPY = "is a copy, which does not follow this worktree's code"
_KNOWN_HOOKS = ("class _EditableFinder", "editables.redirector")
"""Text by which to know the import hooks that `runtime.imports` redirects."""


@dataclass(frozen=True)
class Install:
    """One installed package whose code comes from this repository."""

    name: str
    site: Path
    source: str
    """The folder that it was installed from, as a path in the worktree."""
    files: tuple[str, ...]
    """The package's files, relative to `site`. They are listed only if there is an obstacle."""
    obstacle: str
    """Why its imports cannot be redirected, as the rest of a sentence. Empty if they can."""
    is_built_here: bool = False
    """Whether it may be a copy of the worktree: nothing says that it came from another folder."""


def installs_in(site: Path, checkouts: Checkouts) -> list[Install]:
    """Return what was installed from another checkout, or has the project's own name."""
    names, project = names_in(site), _project_name(Path(checkouts.own))
    described = (site / each for each in names if each.endswith(".dist-info"))
    found = [each for info in described if (each := _install(info, project, checkouts))]
    if found:
        return found
    # `setup.py develop` and `conda develop` leave only a path.
    lines = [line for name in names if name.endswith(".pth") for line in _lines(site / name)]
    paths = filter(checkouts.other_holding, lines)
    return [Install(Path(each).name, site, checkouts.redirect(each), (), "") for each in paths]


def distributions_in(site: Path) -> dict[str, Path]:
    """Return the `.dist-info` folders in a site-packages, by the distribution's name."""
    names = (each for each in names_in(site) if each.endswith(".dist-info"))
    return {distribution_name(each): site / each for each in names}


def files_of(info: Path) -> tuple[str, ...]:
    return tuple(row[0] for row in csv.reader(_lines(info / "RECORD")) if row)


def _install(info: Path, project: str, checkouts: Checkouts) -> Install | None:
    """Describe the distribution at `info`. None if it is a third party's, or needs no redirect."""
    name, (source, is_editable) = distribution_name(info.name), _origin(info)
    # A wheel that the repository vendors is a third party's, and so is pip's clone in `src`.
    is_ours = (
        checkouts.other_holding(source)
        and not source.endswith((".whl", ".zip", ".gz"))
        and not (Path(source).parent.with_name("pyvenv.cfg").exists())
    )
    is_from_worktree = bool(source) and is_within(str(Path(source).resolve()), checkouts.own)
    if is_from_worktree and is_editable:
        return None
    if not (is_ours or name == project):
        return None
    files = files_of(info)
    if not is_editable:
        obstacle = IS_COPY
    elif not is_ours:
        obstacle = f"is an editable install of {source}, which is no worktree of this repository"
    elif re.search(r"(?m)^Tag: (?!.*-none-any$)", read(info / "WHEEL")):
        obstacle = f"has extensions that were compiled from {source}"
    elif any(_is_unknown_hook(info.parent / each, source) for each in files):
        obstacle = f"loads {source} through an import hook that Rhizo cannot redirect"
    else:
        obstacle = ""
    here = checkouts.redirect(source) if is_ours else checkouts.own
    is_built_here = not (is_editable or checkouts.other_holding(source))
    return Install(name, info.parent, here, files if obstacle else (), obstacle, is_built_here)


def _origin(info: Path) -> tuple[str, bool]:
    """Return the local path that a distribution came from, if any, and whether it is editable."""
    try:
        origin = json.loads(read(info / "direct_url.json") or "{}")
        url = urlsplit(origin.get("url", ""))
        is_editable = bool(origin.get("dir_info", {}).get("editable"))
    except (ValueError, AttributeError):
        return "", False
    return unquote(url.path) if url.scheme == "file" else "", is_editable


def _is_unknown_hook(file: Path, source: str) -> bool:
    """Whether an installed file loads `source` in a way that Rhizo cannot redirect."""
    if file.suffix == ".py":
        text = read(file)
        return source in text and not any(each in text for each in _KNOWN_HOOKS)
    return file.is_symlink() and is_within(str(file.resolve()), source)  # flit install --symlink


def _project_name(folder: Path) -> str:
    try:
        declared = tomllib.loads(read(folder / "pyproject.toml"))
        name = (declared.get("project") or declared["tool"]["poetry"])["name"]
        return re.sub(r"[-_.]+", "_", name).lower()
    except (ValueError, KeyError, TypeError):
        return ""


def _lines(file: Path) -> list[str]:
    return read(file).splitlines()
