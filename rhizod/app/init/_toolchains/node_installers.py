"""The commands with which npm, pnpm and Yarn install a project."""

import json
import re
from dataclasses import dataclass

from rhizod.app.init._toolchains import finding
from rhizod.app.init._toolchains.project import Project, Table, string, table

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
_INSTALL_SCRIPTS = (
    *("preinstall", "install", "postinstall", "prepublish"),
    *("preprepare", "prepare", "postprepare", "pnpm:devPreinstall"),
)
_BUILD_NOTHING = {"", "husky", "husky install"}
_DEPENDENCIES = ("dependencies", "devDependencies", "optionalDependencies", "peerDependencies")
_INSTALL_STATE = ".yarn/install-state.gz"
_LOCAL_DEPENDENCY = re.compile(r'"(file:|link:|portal:|exec:|\.\.?/)|"injected"')


@dataclass(frozen=True)
class Manager:
    """The package manager that a project uses."""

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
        return re.sub(r"(^|(?<=&& )|(?<=CI=true ))(npm|pnpm|yarn) ", rf"{prefix}\g<0>", text)

    def run(self, script: str) -> str:
        return f"{self.program} test" if script == "test" else f"{self.program} run {script}"


def manager_of(project: Project, manifest: Table) -> tuple[Manager | None, tuple[str, ...]]:
    """Return a project's package manager, if that can be told, and any problems."""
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
    manager = Manager("berry" if is_berry else program, lock_file, uses_corepack)
    return manager, finding.missing_programs(project, lock_file or "package.json", *needed)


def script_of(package: Project, name: str) -> str:
    return string(package.json("package.json"), "scripts", name)


def setup(project: Project, packages: list[Project], manager: Manager) -> str | None:
    manifests = [each.json("package.json") for each in packages]
    has_dependencies = any(table(each, key) for each in manifests for key in _DEPENDENCIES)
    # Yarn 2 and later run no script before an install, and Corepack has a manager to download.
    needs_install = manager.kind == "berry" or "packageManager" in manifests[0]
    if not (has_dependencies or needs_install or len(packages) > 1 or may_build(project)):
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


def written_by_berry(project: Project) -> list[str]:
    """Return the files that Yarn 2 or later writes where setup cannot hide them from git."""
    names = ["yarn.lock", *([".pnp.cjs"] if _uses_plug_and_play(project) else [])]
    return [*names, _INSTALL_STATE] if project.has_folder(".yarn") else names


def may_build(package: Project) -> bool:
    """Whether installing a package may build or copy any of the project's own files."""
    manifest = package.json("package.json")
    scripts = {script_of(package, name) for name in _INSTALL_SCRIPTS} - _BUILD_NOTHING
    sections = (*_DEPENDENCIES, "dependenciesMeta", "overrides", "resolutions")
    wanted = json.dumps([table(manifest, "pnpm", "overrides"), *map(manifest.get, sections)])
    settings = package.text("pnpm-workspace.yaml") + package.text(".npmrc")
    return bool(
        scripts
        or package.first("binding.gyp", ".pnpmfile.cjs", ".pnpmfile.mjs")
        or _LOCAL_DEPENDENCY.search(wanted)
        or re.search(r"(?i)inject-?workspace|\b(file|link):", settings)
    )


def inputs(project: Project, manager: Manager) -> tuple[str, ...]:
    patches = project.matching(r".*\.(patch|diff)")
    globs = ["**/package*.json", *sorted({f"**/*.{name.rpartition('.')[2]}" for name in patches})]
    globs += ["pnpm-*.yaml"] if project.first("pnpm-lock.yaml", "pnpm-workspace.yaml") else []
    globs += ["**/.npmrc"] if project.matching(r".+/\.npmrc") else []
    is_covered = manager.lock_file in (None, "package-lock.json", "pnpm-lock.yaml")
    return finding.inputs(project, [] if is_covered else [manager.lock_file or ""], *globs)
