"""The commands with which pip, uv and Poetry install a project into the worktree's `.venv`."""

import re
import shlex
from dataclasses import dataclass

from rhizod.app.init._toolchains import finding
from rhizod.app.init._toolchains.project import Project, lookup, string, strings, table
from rhizod.app.init._toolchains.python import requirements
from rhizod.app.init._toolchains.python.declarations import Declarations, RequirementGroup

PYTHON = ".venv/bin/python"

_PIP = f"{PYTHON} -m pip install"
_PRINT_DEPENDENCIES = (
    'import tomllib; print(*tomllib.load(open("pyproject.toml", "rb"))["project"]'
    '.get("dependencies", []), sep="\\n")'
)
_NO_PACKAGE = re.compile(
    r"tests?|docs?|examples?|scripts?|tools|bin|ci|benchmarks?|build|dist|venv|env|debian"
    r"|setup|conftest|noxfile|manage|tasks|fabfile|requirements|[._].*"
)
"""Names at the root that setuptools does not take for a package or a module."""


@dataclass(frozen=True)
class Install:
    """How a project's dependencies get into a virtualenv."""

    program: str
    reason: str
    """The file that decides how."""
    steps: list[str]
    names: set[str]
    """The packages that are asked for by name."""
    add: str
    """The start of a command that installs further packages."""
    inputs: tuple[str, ...] = ()


def with_uv(declared: Declarations) -> Install:
    project, is_locked = declared.project, declared.project.has("uv.lock")
    settings = table(declared.pyproject, "tool", "uv")
    chosen = declared.for_tests("group", "extra")
    by_default = strings(settings, "default-groups") if "default-groups" in settings else ["dev"]
    defaults = [
        each
        for each in declared.bundles
        if (each.kind == "group" and (each.name in by_default or by_default == ["all"]))
        or (each.kind == "packages" and each.purpose == "dev" and "dev-dependencies" in settings)
    ]
    words = ["uv", "sync", *(["--locked"] if is_locked else [])]
    words += ["--all-packages"] if "workspace" in settings else []
    words += [f"--{each.kind}={each.name}" for each in chosen if each not in defaults]
    steps = [shlex.join(words), *finding.remove_new_file(project, "uv.lock")]
    is_local = re.search(r"\b(editable|directory|path) = ", project.text("uv.lock"))
    is_fixed = is_locked and not is_local and "dynamic" not in table(declared.pyproject, "project")
    return Install(
        "uv",
        "uv.lock" if is_locked else "pyproject.toml",
        steps + ([] if is_fixed else _hide_egg_info(declared)),
        _names(declared, [*chosen, *defaults]),
        f"uv pip install --python {PYTHON}",
        finding.inputs(project, [], "**/pyproject.toml", "uv.*") if is_fixed else (),
    )


def with_poetry(declared: Declarations) -> Install:
    project, groups = declared.project, table(declared.poetry, "group")
    chosen = declared.for_tests("poetry group", "group", "extra")
    defaults = [
        each
        for each in declared.bundles
        if each.kind in ("poetry group", "group") and not lookup(groups, each.name, "optional")
    ]
    words = ["poetry", "install", "--no-interaction"]
    for each in chosen:
        if each not in defaults:
            words.append(f"--extras={each.name}" if each.kind == "extra" else f"--with={each.name}")
    is_package = declared.poetry.get("package-mode") is not False and _has_own_package(declared)
    words += [] if is_package else ["--no-root"]
    is_local = re.search(r"\bpath *=|file:", project.text("pyproject.toml"))
    is_fixed = project.has("poetry.lock") and not is_package and not is_local
    # Poetry's own virtualenvs are outside the worktree, where neither PATH nor a reset finds them.
    variables = "POETRY_VIRTUALENVS_CREATE=true POETRY_VIRTUALENVS_IN_PROJECT=true"
    return Install(
        "poetry",
        project.first("poetry.lock") or "pyproject.toml",
        [f"{variables} {shlex.join(words)}", *finding.remove_new_file(project, "poetry.lock")],
        _names(declared, [*chosen, *defaults]),
        _PIP,
        finding.inputs(project, ["pyproject.toml"], "poetry.*") if is_fixed else (),
    )


def with_pip(declared: Declarations) -> Install:
    project, is_package = declared.project, _is_installable(declared)
    chosen = [each for each in declared.bundles if each.kind == "file" and not each.purpose][:1]
    chosen += declared.for_tests("group", "extra", "file", "packages", "poetry group")
    chosen = list(dict.fromkeys(chosen))
    files = {b.name: requirements.read(project, b.name) for b in chosen if b.kind == "file"}
    steps = ["python3 -m venv .venv"]
    steps += [] if project.ignores(".venv/") else ["echo '*' > .venv/.gitignore"]
    words: list[str] = []
    for name, listed in files.items():
        if any(
            name in other.files[1:] and other.files[0] not in listed.files
            for other in files.values()
        ):
            continue  # another file includes it
        if listed.has_hashes:  # pip would then want a hash for everything else in the command
            steps.append(f"{_PIP} -r {finding.as_argument(name)}")
        else:
            words += ["-r", name]
    if is_package:
        extras = ",".join(each.name for each in chosen if each.kind == "extra")
        words += ["-e", f".[{extras}]" if extras else "."]
    elif strings(declared.pyproject, "project", "dependencies"):
        steps.append(f"{PYTHON} -c {shlex.quote(_PRINT_DEPENDENCIES)} > .venv/dependencies.txt")
        words += ["-r", ".venv/dependencies.txt"]
    if groups := [f"--group={each.name}" for each in chosen if each.kind == "group"]:
        steps.append(f"{_PIP} 'pip>=25.1'")  # the first with --group
    spelled_out = ("packages", "poetry group") if is_package else ("packages", "extra")
    words += groups
    words += dict.fromkeys(p for b in chosen if b.kind in spelled_out for p in b.packages)
    steps += [f"{_PIP} {shlex.join(words)}"] if words else []
    is_fixed = not is_package and all(each.is_self_contained for each in files.values())
    is_fixed &= not re.search(r"file:|@ *\.", project.text("pyproject.toml"))
    read = [*(name for each in files.values() for name in each.files), "pyproject.toml"]
    manifest = project.first("pyproject.toml", "setup.py", "setup.cfg")
    return Install(
        "python3",
        (manifest if is_package else next(iter(files), manifest)) or "",
        steps + ([] if is_fixed else _hide_egg_info(declared)),
        _names(declared, chosen),
        _PIP,
        finding.inputs(project, read) if is_fixed and any(map(project.has, read)) else (),
    )


def declares_nothing(declared: Declarations) -> bool:
    return not (_is_installable(declared) or declared.dependencies or declared.bundles)


def _names(declared: Declarations, bundles: list[RequirementGroup]) -> set[str]:
    return declared.dependencies.union(*(each.names for each in bundles))


def _is_installable(declared: Declarations) -> bool:
    """Whether `pip install -e .` would work. An application often only lists its dependencies."""
    project, pyproject = declared.project, declared.pyproject
    if project.has("setup.py"):
        return project.any_contains(["setup.py"], r"setuptools|distutils|\bsetup\(")
    if "options" in declared.setup_cfg:
        return project.has("pyproject.toml")
    if "project" not in pyproject and "name" not in declared.poetry:
        return False
    if "build-system" in pyproject or table(pyproject, "tool", "setuptools"):
        return declared.poetry.get("package-mode") is not False
    return project.has_folder("src") or len(_top_level_packages(project)) <= 1


def _top_level_packages(project: Project) -> set[str]:
    """Return what setuptools would find at the root. It refuses to choose among several."""
    folders = {name.partition("/")[0] for name in project.files if "/" in name}
    modules = {name.removesuffix(".py") for name in project.matching(r"[^/]+\.py")}
    packages, modules = (
        {name for name in each if name.isidentifier() and not _NO_PACKAGE.fullmatch(name)}
        for each in (folders, modules)
    )
    return packages or modules


def _has_own_package(declared: Declarations) -> bool:
    """Whether Poetry would find the project's own package, without which its install fails."""
    name = string(declared.pyproject, "project", "name") or string(declared.poetry, "name")
    module = requirements.normalized(name).replace("-", "_")
    outermost = {name.lower().removeprefix("src/").split("/")[0] for name in declared.project.files}
    found = outermost & {module, f"{module}.py"}
    backend = string(declared.pyproject, "build-system", "build-backend")
    return bool(found or "packages" in declared.poetry or (backend and "poetry" not in backend))


def _hide_egg_info(declared: Declarations) -> list[str]:
    """Return a command that makes git ignore the folder that setuptools writes beside the code."""
    backend = string(declared.pyproject, "build-system", "build-backend") or "setuptools"
    if "setuptools" not in backend or declared.project.ignores("src/name.egg-info/"):
        return []
    return [
        "for folder in *.egg-info */*.egg-info; do "
        """test ! -d "$folder" || echo '*' > "$folder/.gitignore"; done"""
    ]
