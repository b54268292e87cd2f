"""JavaScript and TypeScript projects, which npm, pnpm or Yarn installs."""

import json
import re
from dataclasses import dataclass

from rhizod.app.init.toolchains import exit_status, finding, node_workspaces, suites
from rhizod.app.init.toolchains.calls import Call
from rhizod.app.init.toolchains.finding import GIVE_A_GATE, Finding
from rhizod.app.init.toolchains.interface import Commands
from rhizod.app.init.toolchains.project import MOST_FILES_READ, Project, Table, string, table

_LOCK_FILES = {
    "npm-shrinkwrap.json": "npm",
    "package-lock.json": "npm",
    "pnpm-lock.yaml": "pnpm",
    "yarn.lock": "yarn",
    "bun.lock": "bun",
    "bun.lockb": "bun",
}
_INSTALL = {
    "npm": ("npm ci", "npm install --no-package-lock"),
    # Without CI, pnpm asks before it replaces node_modules, and fails for lack of a terminal.
    "pnpm": ("CI=true pnpm install --frozen-lockfile", "CI=true pnpm install --no-lockfile"),
    "yarn": ("yarn install --frozen-lockfile", "yarn install --no-lockfile"),
    "berry": ("yarn install --immutable", "yarn install --no-immutable"),
}
"""Each manager's install command with a lock file, and without one."""
_IN_WORKSPACES = {
    "npm": "npm run {} --workspaces --if-present",
    "pnpm": "pnpm --recursive run {}",
    "yarn": "yarn workspaces run {}",
    "berry": "yarn workspaces foreach --all run {}",
}
_TEST_SCRIPTS = ("test", "test:ci", "test:run", "test:unit", "tests-only", "tests", "unit")
_INSTALL_SCRIPTS = ("preinstall", "install", "postinstall", "prepublish")
_INSTALL_SCRIPTS += ("preprepare", "prepare", "postprepare", "pnpm:devPreinstall")
_DEPENDENCIES = ("dependencies", "devDependencies", "optionalDependencies", "peerDependencies")
_INSTALL_STATE = ".yarn/install-state.gz"
_LOCAL_DEPENDENCY = re.compile(r'"(file:|link:|portal:|exec:|\.\.?/)|"injected"')


@dataclass(frozen=True)
class _Manager:
    kind: str
    """A key of `_INSTALL`."""
    lock_file: str | None
    uses_corepack: bool

    @property
    def program(self) -> str:
        return "yarn" if self.kind == "berry" else self.kind

    def command(self, text: str) -> str:
        """Return one of the manager's commands as it has to be run on this machine."""
        prefix = "corepack " if self.uses_corepack else ""
        if self.kind == "pnpm" and not self.lock_file and " install " not in text:
            # Otherwise pnpm 11 and later install again before each script, which needs the network.
            prefix = f"pnpm_config_verify_deps_before_run=false {prefix}"
        return re.sub(rf"(^|(?<=&& )|(?<=CI=true )){self.program} ", rf"{prefix}\g<0>", text)

    def run(self, script: str) -> str:
        return f"{self.program} test" if script == "test" else f"{self.program} run {script}"


def find(project: Project) -> Finding | None:
    if not project.has("package.json"):
        return None
    manifest, members = project.json("package.json"), node_workspaces.members(project)
    packages = [project, *members[:MOST_FILES_READ]]
    manager, problems = _manager(project, manifest)
    has_tests = any(_declares_tests(each) for each in packages)
    if not manager:
        return Finding(project, Commands(problems=problems), has_tests)
    if manager.kind == "berry":
        problems += finding.stray_files(project, "yarn install", *_written_by_berry(project))
    gate, reason = _gate(project, packages, manager)
    setup = _setup(project, packages, manager)
    may_skip = setup and len(members) <= MOST_FILES_READ and not any(map(_builds, packages))
    commands = Commands(
        gate=gate,
        setup=setup,
        setup_inputs=_inputs(project, manager) if may_skip else (),
        gate_reason=reason if gate else "",
        setup_reason=project.path(manager.lock_file or "package.json") if setup else "",
        problems=problems if gate else (*problems, reason),
    )

    def can_run(call: Call) -> bool:
        return manager.program in call.through and not manager.uses_corepack

    return Finding(project, commands, has_tests, can_run)


def _manager(project: Project, manifest: Table) -> tuple[_Manager | None, tuple[str, ...]]:
    declared, _, version = string(manifest, "packageManager").partition("@")
    declared = declared or string(manifest, "devEngines", "packageManager", "name")
    locks = {name: tool for name, tool in _LOCK_FILES.items() if project.has(name)}
    if not declared and len(set(locks.values())) > 1:
        return None, (
            f"{' and '.join(map(project.path, locks))} belong to different package managers. "
            'Remove the one that is out of date, or set "packageManager" in package.json.',
        )
    settings = {"pnpm-workspace.yaml": "pnpm", ".yarnrc.yml": "yarn"}
    configured = (tool for name, tool in settings.items() if project.has(name))
    program = declared or next(iter(locks.values()), None) or next(configured, "npm")
    if program not in ("npm", "pnpm", "yarn"):
        return None, (
            f"{project.path('package.json')} is installed with {program!r}, for which no commands "
            "are known. Give them with --setup and --gate.",
        )
    lock_file = next((name for name, tool in locks.items() if tool == program), None)
    is_berry = program == "yarn" and (
        not version.startswith("1.")
        if version
        else project.has(".yarnrc.yml") or "\n__metadata:" in project.text("yarn.lock")[:1000]
    )
    has = project.source.has_program
    uses_corepack = bool(version) and not has(program) and has("corepack")
    needed = ["node"] if uses_corepack else ["node", program]
    manager = _Manager("berry" if is_berry else program, lock_file, uses_corepack)
    return manager, finding.missing_programs(project, lock_file or "package.json", *needed)


def _script(package: Project, name: str) -> str:
    return string(package.json("package.json"), "scripts", name)


def _declares_tests(package: Project) -> bool:
    """Whether a package has a test script that is more than a placeholder."""
    scripts = filter(None, (_script(package, name) for name in _TEST_SCRIPTS))
    traces = [exit_status.trace(each, package) for each in scripts]
    if any(each.can_fail and each.can_pass for each in traces):
        return True
    return any(each.calls for each in traces) and bool(suites.javascript(package))


def _gate(project: Project, packages: list[Project], manager: _Manager) -> tuple[str | None, str]:
    """Return the gate and where it was found, or else None and the problem."""
    file = project.path("package.json")
    candidates = {
        manager.run(name): f"the {name} script in {file}"
        for name in _TEST_SCRIPTS
        if _script(project, name)
    }
    if tested := [each for each in packages[1:] if _script(each, "test")]:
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


def _in_workspaces(project: Project, packages: list[Project], manager: _Manager) -> str:
    """Return a command that runs the tests of each package in the workspace that has any."""
    with_script = [each for each in packages[1:] if _script(each, "test")]
    tested = [each for each in with_script if _declares_tests(each)]
    # Yarn 1 fails on a package without the script, and every manager on npm's placeholder.
    is_uniform = tested == (packages[1:] if manager.kind == "yarn" else with_script)
    if is_uniform or not tested:
        return _IN_WORKSPACES[manager.kind].format("test")
    folders = (each.folder.removeprefix(project.folder).lstrip("/") for each in tested)
    return " && ".join(f"(cd {finding.as_argument(f)} && {manager.run('test')})" for f in folders)


def _needs_build(project: Project, packages: list[Project], calls: list[Call]) -> bool:
    """Whether a package's entry point is build output, which neither setup nor the tests make."""
    if not _script(project, "build") or finding.objection_to("npm run build", project):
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


def _setup(project: Project, packages: list[Project], manager: _Manager) -> str | None:
    manifests = [each.json("package.json") for each in packages]
    has_dependencies = any(table(each, key) for each in manifests for key in _DEPENDENCIES)
    # Yarn 2 and later run no script before an install, and Corepack has a manager to download.
    needs_install = manager.kind == "berry" or "packageManager" in manifests[0]
    if not (has_dependencies or needs_install or len(packages) > 1 or _builds(project)):
        return None
    steps = [manager.command(_INSTALL[manager.kind][0 if manager.lock_file else 1])]
    folders = [each.folder.removeprefix(project.folder).lstrip("/") for each in packages]
    installed = [f"{folder}/node_modules".lstrip("/") for folder in folders]
    if manager.kind == "berry":
        installed = [] if _uses_plug_and_play(project) else installed
        is_settled = project.has_folder(".yarn") or project.ignores(_INSTALL_STATE)
        installed += [] if is_settled else [".yarn"]
    return finding.in_turn([*steps, *finding.hide_from_git(project, *installed)])


def _uses_plug_and_play(project: Project) -> bool:
    """Whether Yarn 2 or later writes .pnp.cjs, as it does by default, in place of node_modules."""
    return not re.search(r"^nodeLinker:.*(node-modules|pnpm)", project.text(".yarnrc.yml"), re.M)


def _written_by_berry(project: Project) -> list[str]:
    """Return the files that Yarn 2 or later writes where setup cannot hide them from git."""
    names = ["yarn.lock", *([".pnp.cjs"] if _uses_plug_and_play(project) else [])]
    return [*names, _INSTALL_STATE] if project.has_folder(".yarn") else names


def _builds(package: Project) -> bool:
    """Whether installing a package may build or copy any of the project's own files."""
    manifest = package.json("package.json")
    scripts = {_script(package, name) for name in _INSTALL_SCRIPTS} - {"", "husky", "husky install"}
    sections = (*_DEPENDENCIES, "dependenciesMeta", "overrides", "resolutions")
    wanted = json.dumps([table(manifest, "pnpm", "overrides"), *map(manifest.get, sections)])
    settings = package.text("pnpm-workspace.yaml") + package.text(".npmrc")
    return bool(
        scripts
        or package.first("binding.gyp", ".pnpmfile.cjs", ".pnpmfile.mjs")
        or _LOCAL_DEPENDENCY.search(wanted)
        or re.search(r"(?i)inject-?workspace|\b(file|link):", settings)
    )


def _inputs(project: Project, manager: _Manager) -> tuple[str, ...]:
    patches = project.matching(r".*\.(patch|diff)")
    globs = ["**/package*.json", *sorted({f"**/*.{name.rpartition('.')[2]}" for name in patches})]
    globs += ["pnpm-*.yaml"] if project.first("pnpm-lock.yaml", "pnpm-workspace.yaml") else []
    globs += ["**/.npmrc"] if project.matching(r".+/\.npmrc") else []
    is_covered = manager.lock_file in (None, "package-lock.json", "pnpm-lock.yaml")
    return finding.inputs(project, [] if is_covered else [manager.lock_file or ""], *globs)
