"""Checks that what `setup` put into each harness is present, up to date and allowed to run.

Every function here reads files, so call it in a thread.
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from rhizoctl.common.findings import Check, Finding
from rhizod.app.diagnosis import consent
from rhizod.app.setup import components
from rhizod.app.setup.components import KINDS, Kind, Part
from rhizod.base.edits import check as checking
from rhizod.base.edits.install_site import InstallSite
from rhizod.base.edits.kinds import Item
from rhizod.harness.sessions.interface import Harness

_TITLES: dict[Kind, str] = {
    "hooks": "hooks",
    "mcp": "MCP entry",
    "skill": "skill",
    "guide": "guide",
}
Files = list[tuple[Kind, checking.Finding]]


def check_all(site: InstallSite, worktree: Path | None, recorded: list[Part]) -> list[Finding]:
    found = [each for harness in components.found(site) for each in check(harness, site, worktree)]
    found = found or [Check("harnesses").ok("None was found on PATH or in your home folder.")]
    return [*found, *_git_hooks(recorded)]


def check(harness: Harness, site: InstallSite, worktree: Path | None) -> list[Finding]:
    """Check a harness's installation for the user, and any made in this worktree by `--local`."""
    sites = (
        [site, replace(site, project=worktree)] if worktree and worktree != site.home else [site]
    )
    inspected = [(each, _inspect(harness, each)) for each in sites]
    report, setup = Check(harness.name), _setup(harness)
    in_use = [(each, files) for each, files in inspected if _is_in_use(files, each)]
    if not in_use:
        message = f"{harness.title} is not set up, so its sessions get no mail."
        return [report.warning("harness_not_set_up", message, "Set it up.", *setup)]
    found: list[Finding] = []
    for each, files in in_use:
        found += list(_problems(harness, each, files)) or consent.check(harness, each)
    kinds = [kind for kind in ("hooks", "mcp") if kind in dict(in_use[0][1])]
    return found or [report.ok(f"Up to date: {' and '.join(_TITLES[kind] for kind in kinds)}.")]


def _inspect(harness: Harness, site: InstallSite) -> Files:
    # Skills and guides in a repository are shared by harnesses, and `guide check` covers them.
    wanted = components.of_harness(harness, site, KINDS[:2] if site.project else KINDS)
    return [(part.kind, file) for part in wanted for file in checking.check(part.edits)]


def _is_in_use(files: Files, site: InstallSite) -> bool:
    signs = ("installed", "outdated") if site.project else ("installed", "outdated", "unreadable")
    return any(kind in ("hooks", "mcp") and file.state in signs for kind, file in files)


def _setup(harness: Harness) -> list[str]:
    return ["rhizoctl", "setup", "--yes", "--no-service", "--agents", harness.name]


def _problems(harness: Harness, site: InstallSite, files: Files) -> Iterator[Finding]:
    report = Check(harness.name)
    install = ["rhizoctl", "hook", "install", f"--{harness.name}"]
    if site.project:
        install.append("--local")
    then = f"Install again. {harness.next_step}".strip()
    reported: set[Path] = set()
    for kind, each in files:
        is_essential, file, title = kind in ("hooks", "mcp"), each.file, _TITLES[kind]
        if file in reported:
            continue
        if is_essential and each.state == "unreadable":
            message = f"Cannot use {file}: {each.problem}."
            yield report.failure("settings_unreadable", message, "Correct it.", "vi", file)
        elif is_essential and each.missing_programs:
            message = f"{file} runs {', '.join(each.missing_programs)}, which is gone."
            yield report.failure("program_missing", message, then, *install)
        elif each.state == "absent" and kind == "hooks":
            yield report.failure("hooks_missing", f"{file} lacks Rhizo's hooks.", then, *install)
        elif each.state == "absent" and kind == "mcp":
            yield report.failure("mcp_missing", f"{file} lacks Rhizo's MCP entry.", then, *install)
        elif (
            each.state == "outdated"
            and kind == "hooks"
            and (lacks := _lacking(harness, site, file))
        ):
            costs = filter(None, map(harness.without_hook.get, lacks))
            message = " ".join([f"{file} lacks Rhizo's hook for {', '.join(lacks)}.", *costs])
            yield report.warning("install_outdated", message, then, *install)
        elif each.state == "outdated":
            message = f"{file} does not hold the {title} that this version installs."
            fix = (then, *install) if is_essential else ("Install again.", *_setup(harness))
            yield report.warning("install_outdated", message, *fix)
        else:
            continue
        reported.add(file)


def _lacking(harness: Harness, site: InstallSite, file: Path) -> list[str]:
    """Return the events for which a file has no Rhizo hook, not even an outdated one."""
    items = (each for each in harness.hooks(site) if isinstance(each, Item) and each.file == file)
    return [item.at[-1] for item in items if checking.check([item])[0].state == "absent"]


def _git_hooks(recorded: list[Part]) -> Iterator[Finding]:
    for part in (each for each in recorded if each.owner == "git"):
        for each in checking.check(part.edits):
            if each.missing_programs:
                message = f"{each.file} runs {each.missing_programs[0]}, which is gone."
                fix = "It falls back on PATH. Install it again, in that repository."
                command = ("rhizoctl", "hook", "install", "--git")
                yield Check("git").warning("program_missing", message, fix, *command)
