"""Checks that the Python environments which a worktree uses import that worktree's code."""

import json
import shlex
from collections.abc import Iterable, Mapping
from pathlib import Path

from rhizod.work.workspace.isolation import commands, scratch
from rhizod.work.workspace.isolation.installations import Installation
from rhizod.work.workspace.isolation.installs import IS_COPY, Install, installs_in
from rhizod.work.workspace.isolation.overlays import Overlay
from rhizod.work.workspace.isolation.refusal import not_isolated
from rhizod.work.workspace.isolation.runtime.checkouts import Checkouts


def check(env: Mapping[str, str], checkouts: Checkouts, command_lines: Iterable[str]) -> None:
    """Refuse an install of the project that cannot be redirected, or that a command would reach."""
    folder = Path(checkouts.own)
    default = Installation.on_path(env.get("PATH", ""), env, folder)
    used = {default: ""}
    for command in command_lines:
        programs = commands.programs_in(command, env, folder)
        for each in (default, *(Installation.behind(each, env, folder) for each in programs)):
            used[each] = command if commands.ignores_pythonpath(command) else used.get(each, "")
    for installation, bypass in used.items():
        if installation:
            _check(installation, bypass, env, checkouts)


def _check(
    installation: Installation, bypass: str, env: Mapping[str, str], checkouts: Checkouts
) -> None:
    """Check one installation. `bypass` is a command that runs it without Rhizo's PYTHONPATH."""
    own_site, sites = installation.site, installation.all_sites(env)
    has_pth = bool(own_site and (own_site / scratch.PTH_FILE).exists())
    overlay = Overlay.with_programs_at(str(installation.prefix / "bin"))
    is_own = bool(overlay) or installation.prefix.resolve().is_relative_to(checkouts.own)
    found = [
        install
        for site in sites
        for install in installs_in(site, checkouts)
        # A copy that setup built is the worktree's code, even if it came by way of a wheel.
        if not (is_own and site == own_site and install.is_built_here)
    ]
    if overlay and overlay.base.is_virtualenv and (borrowed := overlay.base.site):
        # An overlay hides these, so the gate would fail with no word of the reason.
        installed = overlay.installed
        found += [each for each in installs_in(borrowed, checkouts) if each.name not in installed]
    for install in found:
        if install.obstacle:
            is_hidden = overlay is not None and install.site not in sites
            cause = f"The package {install.name} in {install.site} {install.obstacle}."
            raise not_isolated(cause, _fix(install, checkouts, is_hidden))
        if bypass and not has_pth:
            cause = (
                f"The package {install.name} in {install.site} loads another checkout, and "
                f"`{bypass}` drops the PYTHONPATH by which Rhizo redirects it."
            )
            raise not_isolated(cause, _fix(install, checkouts, is_hidden=False))


def _fix(install: Install, checkouts: Checkouts, is_hidden: bool) -> str:
    """Return the advice for an install that breaks isolation."""
    relative = Path(install.source).relative_to(checkouts.own)
    source = shlex.quote(f"./{relative}" if relative.name else ".")
    pip = f"pip install -e {source}"
    setup = pip if is_hidden else f"python3 -m venv .venv && .venv/bin/{pip}"
    steps = ["Have setup install each worktree's own code."]
    if install.obstacle == IS_COPY and is_hidden:
        steps = [f"Have your user run `{pip}`, or have setup install each worktree's own code."]
    if not is_hidden:
        steps.append("Have it install the gate's tools too, and call those by their names alone.")
    if install.site.is_relative_to(checkouts.own):
        steps.append("Take the virtualenv out of .worktreeinclude.")
    steps.append("Add this, or the same for uv, to .rhizo.toml or to the setup that you have:")
    return f"{' '.join(steps)}\n  worktree.setup = {json.dumps(setup)}"
