"""JavaScript and TypeScript projects, which npm, pnpm or Yarn installs."""

import json
import re

from rhizod.app.init._toolchains import (
    exit_status,
    finding,
    node_installers,
    node_workspaces,
    suites,
)
from rhizod.app.init._toolchains.calls import Call
from rhizod.app.init._toolchains.finding import GIVE_A_GATE, Finding
from rhizod.app.init._toolchains.interface import Commands
from rhizod.app.init._toolchains.node_installers import Manager, script_of
from rhizod.app.init._toolchains.project import MOST_FILES_READ, Project

_IN_WORKSPACES = {
    "npm": "npm run {} --workspaces --if-present",
    "pnpm": "pnpm --recursive run {}",
    "yarn": "yarn workspaces run {}",
    "berry": "yarn workspaces foreach --all run {}",
}
_TEST_SCRIPTS = ("test", "test:ci", "test:run", "test:unit", "tests-only", "tests", "unit")


def find(project: Project) -> Finding | None:
    if not project.has("package.json"):
        return None
    manifest, members = project.json("package.json"), node_workspaces.members(project)
    packages = [project, *members[:MOST_FILES_READ]]
    manager, problems = node_installers.manager_of(project, manifest)
    has_tests = any(_declares_tests(each) for each in packages)
    if not manager:
        return Finding(project, Commands(problems=problems), has_tests)
    if manager.kind == "berry":
        problems += finding.stray_files(
            project, "yarn install", *node_installers.written_by_berry(project)
        )
    gate, reason = _gate(project, packages, manager)
    setup = node_installers.setup(project, packages, manager)
    may_skip = (
        setup
        and len(members) <= MOST_FILES_READ
        and not any(map(node_installers.may_build, packages))
    )
    commands = Commands(
        gate=gate,
        setup=setup,
        setup_inputs=node_installers.inputs(project, manager) if may_skip else (),
        gate_reason=reason if gate else "",
        setup_reason=project.path(manager.lock_file or "package.json") if setup else "",
        problems=problems if gate else (*problems, reason),
    )

    def can_run(call: Call) -> bool:
        return manager.program in call.through and not manager.uses_corepack

    return Finding(project, commands, has_tests, can_run)


def _declares_tests(package: Project) -> bool:
    """Whether a package has a test script that is more than a placeholder."""
    scripts = filter(None, (script_of(package, name) for name in _TEST_SCRIPTS))
    traces = [exit_status.trace(each, package) for each in scripts]
    if any(each.can_fail and each.can_pass for each in traces):
        return True
    return any(each.calls for each in traces) and bool(suites.javascript(package))


def _gate(project: Project, packages: list[Project], manager: Manager) -> tuple[str | None, str]:
    """Return the gate and where it was found, or else None and the problem."""
    file = project.path("package.json")
    candidates = {
        manager.run(name): f"the {name} script in {file}"
        for name in _TEST_SCRIPTS
        if script_of(project, name)
    }
    if tested := [each for each in packages[1:] if script_of(each, "test")]:
        candidates[_in_workspaces(project, packages, manager)] = (
            f"the test script in {tested[0].path('package.json')}"
            if len(tested) == 1
            else "the test scripts of the workspace's packages"
        )
    problems = []
    for command, reason in candidates.items():
        if objection := finding.objection_to(command, project):
            problems.append(finding.unusable(reason, objection))
            continue
        calls = exit_status.trace(command, project).calls
        # The gate has CI set, but an agent's shell does not, and these would wait for changes.
        may_watch = any(re.match(r"vitest(?!.*run)|(react-scripts|craco) ", c.text) for c in calls)
        steps = [manager.run("build")] if _needs_build(project, packages, calls) else []
        steps = [manager.command(each) for each in (*steps, command)]
        steps[-1] = f"CI=true {steps[-1]}" if may_watch else steps[-1]
        return finding.in_turn(steps), reason
    if problems:
        return None, problems[0]
    return None, f'{file} has no "test" script. Commit one, or {GIVE_A_GATE}.'


def _in_workspaces(project: Project, packages: list[Project], manager: Manager) -> str:
    """Return a command that runs the tests of each package in the workspace that has any."""
    with_script = [each for each in packages[1:] if script_of(each, "test")]
    tested = [each for each in with_script if _declares_tests(each)]
    # Yarn 1 fails on a package without the script, and every manager on npm's placeholder.
    is_uniform = tested == (packages[1:] if manager.kind == "yarn" else with_script)
    if is_uniform or not tested:
        return _IN_WORKSPACES[manager.kind].format("test")
    folders = (each.folder.removeprefix(project.folder).lstrip("/") for each in tested)
    return " && ".join(f"(cd {finding.as_argument(f)} && {manager.run('test')})" for f in folders)


def _needs_build(project: Project, packages: list[Project], calls: list[Call]) -> bool:
    """Whether a package's entry point is build output, which neither setup nor the tests make."""
    if not script_of(project, "build") or finding.objection_to("npm run build", project):
        return False
    build = {each.words for each in exit_status.trace("npm run build", project).calls}
    prepare = exit_status.trace("npm run prepare", project).calls
    if build <= {each.words for each in (*calls, *prepare)}:
        return False
    for package in packages:
        manifest = package.json("package.json")
        named = json.dumps([manifest.get(key) for key in ("main", "exports", "bin")])
        entries = re.findall(r'"([^"*]{1,200}\.[cm]?js)"', named)[:3]
        if any(not package.has(each) and package.ignores(each) for each in entries):
            return True
    return False
