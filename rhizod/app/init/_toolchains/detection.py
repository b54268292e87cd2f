"""Choosing a project's commands from what each toolchain finds in it."""

import posixpath
import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache

from rhizod.app.init._toolchains import cargo, finding, go, node, other_build_tools, targets
from rhizod.app.init._toolchains.finding import GIVE_A_GATE, Finding
from rhizod.app.init._toolchains.interface import Commands, Source
from rhizod.app.init._toolchains.project import Project, Unreadable
from rhizod.app.init._toolchains.python import toolchain as python

MOST_SUBPROJECTS = 6

_TOOLCHAINS: dict[Callable[[Project], Finding | None], tuple[str, ...]] = {
    python.find: python.MANIFESTS,
    node.find: ("package.json",),
    cargo.find: ("Cargo.toml",),
    go.find: ("go.mod", "go.work"),
}
"""Each toolchain, with the files that mark a folder as one of its projects."""
_NO_SUBPROJECT = re.compile(
    r"(^|/)(\..*|docs?|examples?|samples?|demos?|tests?|fixtures|templates?|bench(marks?)?"
    r"|vendor|third.party|node_modules|tools|scripts)(/|$)"
)


def detect(source: Source) -> Commands:
    """Return the commands that install and test a project. Reads files, so call it in a thread."""
    root = Project(replace(source, read=cache(source.read)))
    found = _findings(root)
    if not any(each.has_tests for each in found):
        subprojects = _subprojects(root)
        if len(subprojects) > MOST_SUBPROJECTS:
            return _with_own_target(root, Commands(problems=(_too_many(subprojects),)))
        found += [each for project in subprojects for each in _findings(project)]
    if not (tested := [each for each in found if each.has_tests]):
        return _with_own_target(root, _combined(found))
    commands = _combined(tested)
    for target in targets.declared(root) if commands.gate else ():
        if targets.can_replace(target, root, tested):
            return replace(commands, gate=target.command, gate_reason=target.reason)
    return commands


def _findings(project: Project) -> list[Finding]:
    found = []
    for find, manifests in _TOOLCHAINS.items():
        # Python tests with no manifest may be a mere helper of a project in another language.
        if find is python.find and not project.first(*manifests) and _has_manifest(project):
            continue
        try:
            found.append(find(project))
        except Unreadable as error:
            found.append(Finding(project, Commands(problems=(str(error),))))
    return [each for each in found if each]


def _has_manifest(project: Project) -> bool:
    has_own = any(project.first(*each) for each in _TOOLCHAINS.values())
    return has_own or bool(other_build_tools.suggestion(project))


def _subprojects(root: Project) -> list[Project]:
    """Return the outermost projects that are one or two folders below the root."""
    manifests = {name for each in _TOOLCHAINS.values() for name in each}
    nested = map(posixpath.split, root.matching(r"([^/]+/){1,2}[^/]+"))
    folders = {folder for folder, name in nested if name in manifests}
    return [
        root.at(folder)
        for folder in sorted(folders)
        if posixpath.dirname(folder) not in folders and not _NO_SUBPROJECT.search(folder)
    ]


def _too_many(subprojects: list[Project]) -> str:
    return (
        f"There are {len(subprojects)} separate projects, such as {subprojects[0].folder}, and no "
        "tests at the root. Give the commands for all of them with --setup and --gate."
    )


def _with_own_target(root: Project, commands: Commands) -> Commands:
    """Complete the commands of a project in which no toolchain has found tests."""
    problems = []
    for target in targets.declared(root):
        if objection := finding.objection_to(target.command, root):
            problems.append(finding.unusable(target.reason, objection))
        elif not targets.runs_known_runner(target, root) or not commands.problems:
            remaining = finding.missing_programs(root, target.file, target.program)
            if commands.setup:  # what is said of missing tests no longer holds
                remaining += tuple(each for each in commands.problems if GIVE_A_GATE not in each)
            gate, reason = target.command, target.reason
            return replace(commands, gate=gate, gate_reason=reason, problems=remaining)
    unknown = f"No project or test command was recognised. Commit the project, or {GIVE_A_GATE}."
    suggestion = other_build_tools.suggestion(root)
    problems = [*commands.problems, *problems[:1], *filter(None, [suggestion])]
    return replace(commands, problems=tuple(problems or [unknown]))


def _combined(found: list[Finding]) -> Commands:
    """Return commands that do, from the repository's root, what all the findings' commands do."""
    parts = [each.commands for each in found]
    installing = [each for each in parts if each.setup]
    has_gate = all(each.gate for each in parts)
    has_inputs = all(each.setup_inputs for each in installing)
    return Commands(
        gate=finding.in_turn(_from_root(e, e.commands.gate) for e in found) if has_gate else None,
        setup=finding.in_turn(_from_root(each, each.commands.setup) for each in found),
        setup_inputs=_unique(p for each in installing for p in each.setup_inputs if has_inputs),
        keep=_unique(pattern for each in parts for pattern in each.keep),
        gate_reason=" and ".join(_unique(each.gate_reason for each in parts if has_gate)),
        setup_reason=" and ".join(_unique(each.setup_reason for each in installing)),
        problems=_unique(problem for each in parts for problem in each.problems),
    )


def _from_root(found: Finding, command: str | None) -> str | None:
    folder = found.project.folder
    return f"(cd {finding.as_argument(folder)} && {command})" if folder and command else command


def _unique(texts: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(texts))
