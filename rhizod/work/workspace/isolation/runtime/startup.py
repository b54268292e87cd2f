"""The entry points that Python calls as it starts: from `sitecustomize`, and from a .pth file."""

from __future__ import annotations

import os
import site
import sys
from importlib.machinery import PathFinder

from . import imports
from .checkouts import Checkouts

SETTINGS_FILE = "settings"
"""A file beside this module, which holds `KEY=PATH` entries separated by NUL."""
RHIZO_PROGRAMS = ("rhizo", "rhizoctl", "rhizod")

_PACKAGE = os.path.dirname(__file__)
_borrowed: list[str] = []
_done: set[str] = set()


def from_sitecustomize() -> None:
    """Redirect imports, and then run the `sitecustomize` that ours shadows."""
    if not _first_time("sitecustomize"):
        return
    _redirect()
    rest = [each for each in sys.path if not os.path.isdir(os.path.join(each, __package__))]
    spec = PathFinder.find_spec("sitecustomize", rest)
    if spec and spec.loader:
        from importlib.util import module_from_spec

        sys.modules["sitecustomize"] = module = module_from_spec(spec)
        spec.loader.exec_module(module)


def from_pth(own_site: str, borrowed_site: str = "") -> None:
    """Redirect imports whatever PYTHONPATH is, and run a borrowed site-packages' .pth files."""
    if not _first_time("pth"):  # a virtualenv's .pth files are read twice
        return
    if os.path.isdir(borrowed_site):
        _borrowed.append(os.path.normpath(os.path.join(borrowed_site, "../../..")))
        names = sorted(os.listdir(borrowed_site))
        replaced = _replaced_files(own_site, borrowed_site, names)
        for name in names:
            if name.endswith(".pth") and not name.startswith(".") and name not in replaced:
                site.addpackage(borrowed_site, name, None)
    # This is the first step that comes after every .pth file, the system's included.
    next_step = site.execsitecustomize

    def redirect_first() -> None:
        _redirect()
        next_step()

    site.execsitecustomize = redirect_first


def distribution_name(entry: str) -> str:
    """Return the normalised name of the distribution that a `.dist-info` folder describes."""
    return entry.partition("-")[0].replace(".", "_").lower()


def _replaced_files(own_site: str, borrowed_site: str, names: list[str]) -> set[str]:
    """Return the files of borrowed distributions that have since been installed in `own_site`."""
    own = {distribution_name(each) for each in os.listdir(own_site) if each.endswith(".dist-info")}
    found: set[str] = set()
    for name in names:
        if name.endswith(".dist-info") and distribution_name(name) in own:
            record = _read(os.path.join(borrowed_site, name, "RECORD"))
            found.update(line.partition(",")[0] for line in record.splitlines())
    return found


def _redirect() -> None:
    if not _first_time("redirect"):
        return
    settings: dict[str, list[str]] = {"other": [], "exempt": [], "registry": []}
    for entry in _read(os.path.join(_PACKAGE, SETTINGS_FILE)).split("\0"):
        key, _, value = entry.partition("=")
        settings.setdefault(key, []).append(value)
    if _is_rhizo(settings["rhizo"][0]):
        return
    others = settings["other"] + _registered_worktrees(settings["registry"])
    # An environment may lie inside a checkout. Its third-party packages are not that checkout's.
    prefixes = [sys.prefix, sys.base_prefix, *_borrowed]
    exempt = [os.path.join(each, name) for each in prefixes for name in ("lib", "lib64")]
    exempt += [os.path.join(each, "src") for each in prefixes if _is_only_a_virtualenv(each)]
    imports.redirect(Checkouts(settings["own"][0], others, settings["exempt"] + exempt))


def _is_only_a_virtualenv(prefix: str) -> bool:
    """Whether the `src` folder in `prefix` is where pip clones editable dependencies."""
    return os.path.exists(prefix + "/pyvenv.cfg") and not os.path.exists(prefix + "/.git")


def _is_rhizo(prefix: str) -> bool:
    """Whether this is one of the daemon's own programs, which must keep the daemon's code."""
    if os.path.realpath(sys.prefix) != prefix:
        return False
    is_module = sys.argv[0] == "-m"
    program = sys.orig_argv[-len(sys.argv)] if is_module else os.path.basename(sys.argv[0])
    return program.partition(".")[0] in RHIZO_PROGRAMS


def _registered_worktrees(registries: list[str]) -> list[str]:
    """Return the worktrees that git lists now, since some may be newer than the settings file."""
    found = []
    for registry in filter(os.path.isdir, registries):
        for name in os.listdir(registry):
            link = _read(os.path.join(registry, name, "gitdir")).rstrip("\n")
            if link:
                found.append(os.path.dirname(os.path.join(registry, name, link)))
    return found


def _first_time(step: str) -> bool:
    is_new = step not in _done
    _done.add(step)
    return is_new


def _read(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return os.fsdecode(file.read())
    except OSError:
        return ""
