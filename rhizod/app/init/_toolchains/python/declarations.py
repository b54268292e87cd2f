"""What a Python project declares that it and its tests need, in any of the usual places."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from rhizod.app.init._toolchains.project import Project, Table, lookup, string, strings, table
from rhizod.app.init._toolchains.python import requirements, setup_py, tox
from rhizod.app.init._toolchains.python.requirements import names_in, normalized

Kind = Literal["extra", "group", "poetry group", "file", "packages"]

_FOR_TESTS = re.compile(r"(unit-?)?test(s|ing)?")
_FOR_DEVELOPMENT = re.compile(r"dev(el|elop|elopment)?|local|ci")
_TEST_TOOLS = re.compile(r"pytest.*|mock|coverage|hypothesis|responses|freezegun|factory-boy")
_REQUIREMENTS_FILE = r"((tests?|requirements)/)?[^/]*requirements[^/]*\.txt|requirements/[^/]+\.txt"


@dataclass(frozen=True)
class RequirementGroup:
    """Requirements that are installed together, such as an extra or a requirements file."""

    kind: Kind
    name: str
    """The name of the extra, group or file. For `packages`, the file that lists them."""
    purpose: str
    """A name such as `test` or `dev`. It is empty for what the project itself needs."""
    names: frozenset[str]
    packages: tuple[str, ...] = ()
    """The requirements as they are written, where they are known."""


class Declarations:
    """A project's manifests. Raises `Unreadable` if one of them does not parse."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self.pyproject, self.setup_cfg = project.toml("pyproject.toml"), project.ini("setup.cfg")
        self.tox = tox.read(project, self.pyproject)
        self.poetry = table(self.pyproject, "tool", "poetry")
        self._setup_py = setup_py.arguments(project.text("setup.py"))

    @cached_property
    def dependencies(self) -> set[str]:
        """The names of the packages that the project itself needs."""
        return names_in(
            [
                *strings(self.pyproject, "project", "dependencies"),
                *table(self.poetry, "dependencies"),
                *strings(self.setup_cfg, "options", "install_requires"),
                *strings(self._setup_py, "install_requires"),
            ]
        )

    @cached_property
    def bundles(self) -> list[RequirementGroup]:
        return [*self._groups(), *self._extras(), *self._files(), *self._lists()]

    def for_tests(self, *kinds: Kind) -> list[RequirementGroup]:
        """Choose, among the bundles of these kinds, those that the tests need."""
        usable = [each for each in self.bundles if each.kind in kinds]
        by_tox = {("extra", normalized(name)) for name in self.tox.extras}
        by_tox |= {("group", normalized(name)) for name in self.tox.groups}
        chosen = [
            each
            for each in usable
            if _FOR_TESTS.fullmatch(each.purpose) or (each.kind, each.purpose) in by_tox
        ]
        if not any("pytest" in each.names for each in chosen):
            general = (each for each in usable if _FOR_DEVELOPMENT.fullmatch(each.purpose))
            chosen += [b for b in general if any(map(_TEST_TOOLS.fullmatch, b.names))][:1]
        return list(dict.fromkeys(chosen))

    def _groups(self) -> list[RequirementGroup]:
        groups = table(self.pyproject, "dependency-groups")
        found = [
            _bundle("group", name, _with_included(groups, name)) for name in list(groups)[:100]
        ]
        if older := strings(self.pyproject, "tool", "uv", "dev-dependencies"):
            found.append(RequirementGroup("packages", "pyproject.toml", "dev", *_listed(older)))
        poetry = {n: table(g, "dependencies") for n, g in table(self.poetry, "group").items()}
        if oldest := table(self.poetry, "dev-dependencies"):
            poetry["dev"] = poetry.get("dev", {}) | oldest
        return found + [_bundle("poetry group", name, list(each)) for name, each in poetry.items()]

    def _extras(self) -> list[RequirementGroup]:
        extras = {
            **table(self._setup_py, "extras_require"),
            **table(self.setup_cfg, "options.extras_require"),
            **table(self.poetry, "extras"),
            **table(self.pyproject, "tool", "setuptools", "dynamic", "optional-dependencies"),
            **table(self.pyproject, "project", "optional-dependencies"),
        }
        valid = (name for name in extras if re.fullmatch(r"\w[\w.-]*", name))
        return [_bundle("extra", name, strings(extras, name)) for name in valid]

    def _files(self) -> list[RequirementGroup]:
        purposes = {name: _purpose(name) for name in self.project.matching(_REQUIREMENTS_FILE)[:50]}
        for line in self.tox.deps[:50]:
            if (found := re.fullmatch(r"-r ?(\S+)", line)) and self.project.has(found[1]):
                purposes[found[1]] = "test"
        return [
            RequirementGroup(
                "file", name, purpose, frozenset(requirements.read(self.project, name).names)
            )
            for name, purpose in purposes.items()
        ]

    def _lists(self) -> list[RequirementGroup]:
        """Return the lists of packages that only another tool, such as tox or Hatch, installs."""
        hatch = table(self.pyproject, "tool", "hatch", "envs")
        pdm = table(self.pyproject, "tool", "pdm", "dev-dependencies")
        lists = [
            (self.tox.file, "test", self.tox.deps),
            ("setup.py", "test", strings(self._setup_py, "tests_require")),
            ("setup.cfg", "test", strings(self.setup_cfg, "options", "tests_require")),
            *(("pyproject.toml", name, strings(pdm, name)) for name in pdm),
        ]
        for name, environment in hatch.items():
            purpose = {"hatch-test": "test", "default": "dev"}.get(name, name)
            keys = ("dependencies", "extra-dependencies")
            lists.append(
                ("pyproject.toml", purpose, [r for k in keys for r in strings(environment, k)])
            )
        found = (
            RequirementGroup("packages", file, purpose, *_listed(each))
            for file, purpose, each in lists
        )
        return [each for each in found if each.packages]


def _listed(wanted: list[str]) -> tuple[frozenset[str], tuple[str, ...]]:
    return frozenset(names_in(wanted)), tuple(filter(requirements.is_from_index, wanted))


def _bundle(kind: Kind, name: str, wanted: list[str]) -> RequirementGroup:
    return RequirementGroup(kind, name, normalized(name), *_listed(wanted))


def _purpose(file: str) -> str:
    """Return what a requirements file is for, such as `test` for tests/requirements.txt."""
    words = re.split(r"[-_./]", file.removesuffix(".txt").lower())
    return "-".join(w for w in words if w not in ("requirements", "base", "common", "main", ""))


def _with_included(groups: Table, name: str) -> list[str]:
    """Return a dependency group's requirements, with those of the groups that it includes."""
    found, seen, waiting = [], set(), [name]
    while waiting:
        if (name := waiting.pop()) not in seen and isinstance(items := lookup(groups, name), list):
            seen.add(name)
            found += strings(items)
            waiting += (string(each, "include-group") for each in items)
    return found
