"""Redirection of a running Python's import paths and editable installs to one worktree."""

from __future__ import annotations

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder

from .checkouts import Checkouts


def redirect(checkouts: Checkouts) -> None:
    """Replace each way into another checkout, so that a removed module is found nowhere."""
    sys.path[:] = [
        checkouts.redirect(folder) for entry in sys.path for folder in _sources(entry, checkouts)
    ]
    roots: list[str] = []
    for name, module in list(sys.modules.items()):
        names = getattr(module, "__dict__", {})
        if name.startswith("__editable___") and "MAPPING" in names:
            roots += _redirect_setuptools(names["MAPPING"], names.get("NAMESPACES", {}), checkouts)
        elif name == "editables.redirector":
            roots += _redirect_modules(names["RedirectingFinder"]._redirections, checkouts)
        elif isinstance(names.get("__path__"), list):  # such as a namespace from a -nspkg.pth
            names["__path__"][:] = map(checkouts.redirect, names["__path__"])
    if roots:
        sys.meta_path.append(_NewPackageFinder(roots))


def _sources(entry: str, checkouts: Checkouts) -> list[str]:
    """Return the folders that an entry stands for. Setuptools' strict mode adds a tree of links."""
    is_link_tree = os.path.basename(entry).startswith("__editable__.")
    if not (is_link_tree and checkouts.other_holding(entry)):
        return [entry]
    found = set()
    for folder, _, files in os.walk(entry):
        for name in files[:1]:
            link = os.path.join(folder, name)
            target, suffix = os.path.realpath(link), link[len(entry) :]
            if os.path.islink(link) and target.endswith(suffix):
                found.add(target[: -len(suffix)])
    return sorted(found)


def _redirect_setuptools(
    mapping: dict[str, str], namespaces: dict[str, list[str]], checkouts: Checkouts
) -> list[str]:
    for name, folders in list(namespaces.items()):
        old = folders or ([mapping[name]] if name in mapping else [])
        folders[:] = map(checkouts.redirect, folders)
        if old and not any(os.path.isdir(checkouts.redirect(each)) for each in old):
            del namespaces[name]
    return _redirect_modules(mapping, checkouts)


def _redirect_modules(paths: dict[str, str], checkouts: Checkouts) -> list[str]:
    """Redirect a table of modules' paths in place, and return the folders that hold them."""
    roots = []
    for name, old in list(paths.items()):
        if not checkouts.other_holding(old):
            continue
        paths[name] = new = checkouts.redirect(old)
        if not (os.path.exists(new) or os.path.exists(new + ".py")):
            del paths[name]
        stem = "/" + name.replace(".", "/")
        endings = (stem, stem + ".py", stem + "/__init__.py")
        roots += [new[: -len(each)] for each in endings if new.endswith(each)]
    return roots


class _NewPackageFinder:
    """A last resort for packages that were added or renamed since an install listed its own."""

    def __init__(self, roots: list[str]) -> None:
        self._roots = list(dict.fromkeys(roots))

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, self._roots) if path is None else None
        return spec if spec and spec.origin else None  # not every folder, as a namespace package
