"""Rewriting environment variables for a worktree, so that none leads into another checkout."""

import re
from collections.abc import Iterable, Mapping
from fnmatch import translate
from pathlib import Path

from rhizod.work.workspace.isolation import cargo, scratch
from rhizod.work.workspace.isolation.overlays import Overlay
from rhizod.work.workspace.isolation.runtime.checkouts import Checkouts
from rhizod.work.workspace.isolation.scratch import Scratch
from rhizod.work.workspace.isolation.search_path import OWN_VIRTUALENV, SearchPath

_SETTINGS = (
    *("HOME", "XDG_*", "TMPDIR", "RHIZO_*", "GIT_CONFIG_*", "GNUPGHOME", "SSH_AUTH_SOCK"),
    *("SSL_CERT_*", "*_CA_BUNDLE", "*_CA_CERTS", "CARGO_HOME", "RUSTUP_HOME", "JAVA_HOME"),
    *("CLAUDE_CONFIG_DIR", "CODEX_HOME", "COPILOT_HOME", "GEMINI_CLI_HOME", "HERMES_HOME"),
    *("OPENCODE_CONFIG*", "PI_CODING_AGENT_DIR"),
)
"""Variables that are never redirected.

They say where a program keeps its settings and state, which may well be inside a checkout.
"""
_IS_SETTING = re.compile("|".join(map(translate, _SETTINGS)))
_PATH_END = r"""[\s:;,'"`)&|<>]"""


def isolated(
    env: Mapping[str, str], checkouts: Checkouts, files: Scratch, kept: Iterable[str]
) -> dict[str, str]:
    """Return `env` with nothing that leads to another checkout's code."""
    folder = Path(checkouts.own)
    files.install_hook(checkouts)
    result = {
        name: value if name == "PATH" or _IS_SETTING.match(name) else _redirected(value, checkouts)
        for name, value in env.items()
    }
    if "PATH" in env:
        path = SearchPath(env, checkouts, files, kept)
        result["PATH"] = ":".join(path.entries)
        result |= _active_virtualenv(env, path, checkouts)
    given = result["PYTHONPATH"].split(":") if result.get("PYTHONPATH") else []
    theirs = (each for each in given if not scratch.is_hook(each))
    result["PYTHONPATH"] = ":".join((str(files.hook), *theirs))
    shared = result.get("UV_PROJECT_ENVIRONMENT")  # `uv sync` would point it at this worktree
    if shared and not (folder / shared).resolve().is_relative_to(folder):
        result["UV_PROJECT_ENVIRONMENT"] = str(folder / OWN_VIRTUALENV)
    return result | cargo.own_build_folders(result, folder)


def paths_in(text: str, checkouts: Checkouts) -> list[re.Match[str]]:
    """Return the absolute paths in a command or a value that lead into another checkout."""
    found = path_pattern(checkouts.others).finditer(text)
    return [each for each in found if checkouts.other_holding(each[0])]


def path_pattern(known_roots: Iterable[str]) -> re.Pattern[str]:
    """Return a pattern for absolute paths. A known root may have spaces or separators in it."""
    roots = "|".join(re.escape(each) for each in sorted(known_roots, key=len, reverse=True))
    start = r"""(?:^|(?<=[\s:;,='"`(<>])|(?<=-[IL])|(?<=://)|(?<=:///))"""
    return re.compile(rf"{start}(?:{roots or '/'}|/(?!/))(?:(?!{_PATH_END}).)*")


def _redirected(value: str, checkouts: Checkouts) -> str:
    for found in reversed(paths_in(value, checkouts)):
        path = found[0].rstrip("/")
        start, end = found.start(), found.start() + len(path)
        value = value[:start] + checkouts.redirect(path) + value[end:]
    return value


def _active_virtualenv(
    env: Mapping[str, str], path: SearchPath, checkouts: Checkouts
) -> dict[str, str]:
    """Return the variables by which installers choose an environment, set to the worktree's."""
    found = {}
    is_nested = checkouts.other_holding(str(Path(checkouts.own).parent))
    if active := env.get("VIRTUAL_ENV"):
        overlay = Overlay.with_programs_at(f"{active}/bin")
        prefix = overlay.base.prefix if overlay else Path(active)
        own = Path(checkouts.redirect(str(prefix))).resolve()
        if not own.is_relative_to(checkouts.own):
            own = Path(checkouts.own, OWN_VIRTUALENV)
        found["VIRTUAL_ENV"] = path.virtualenvs.get(str(prefix.resolve()), str(own))
    elif path.virtualenvs and (is_nested or "CONDA_PREFIX" in env):
        # Before PATH, uv tries the active conda environment and a .venv in any parent folder.
        found["VIRTUAL_ENV"] = next(iter(path.virtualenvs.values()))
    return found
