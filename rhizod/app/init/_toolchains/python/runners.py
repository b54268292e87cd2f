"""Choosing what runs a Python project's tests: pytest, Django or unittest."""

import posixpath
import re
import shlex
from collections.abc import Iterable
from dataclasses import dataclass, field

from rhizod.app.init._toolchains import exit_status, finding, suites
from rhizod.app.init._toolchains.project import Project, string, strings, table
from rhizod.app.init._toolchains.python.declarations import Declarations

_PLUGINS = {
    r"--cov\b|--no-cov": "pytest-cov",
    r"-n($|\d|auto)|--numprocesses|--dist\b": "pytest-xdist",
    r"--timeout|timeout$": "pytest-timeout",
    r"--asyncio-mode|asyncio_mode$": "pytest-asyncio",
    r"--ds\b|--reuse-db|(?i:django_settings_module)$": "pytest-django",
    r"--benchmark": "pytest-benchmark",
}
"""pytest's plugins, by the options and settings that need them."""
_COLLECTED = re.compile(r"(.*/)?(test_[^/]*|[^/]*_test)\.py")
_DEFINES_TESTS = r"^[ \t]*(async )?def test|^class (Test|.*TestCase)"


@dataclass(frozen=True)
class Runner:
    arguments: list[str]
    """The arguments for `python`."""
    reason: str
    needs: set[str] = field(default_factory=set)
    """The packages that must be installed for it."""
    variables: dict[str, str] = field(default_factory=dict)

    def command(self, python: str) -> str:
        assignments = (f"{name}={shlex.quote(value)} " for name, value in self.variables.items())
        return f"{''.join(assignments)}{python} {shlex.join(self.arguments)}"


def choose(declared: Declarations, installed: set[str], *, may_add: bool) -> Runner | None:
    """Return the runner, or None if there are no tests. `may_add` allows one that is missing."""
    project = declared.project
    file, settings = _pytest_settings(declared)
    options = " ".join(strings(settings, "addopts")).split()
    tests = _test_files(declared)
    has_own_rule = "python_files" in settings or any(o.startswith("--doctest") for o in options)
    if not has_own_rule and not project.any_contains(tests, _DEFINES_TESTS):
        return None
    uses_pytest = bool(file) or any(name.startswith("pytest") for name in installed)
    manage = next(iter(project.matching(r"([^/]+/)?manage\.py")), None)
    if manage and not uses_pytest and "django" in project.text(manage).lower():
        return _django(project, manage, tests)
    needs = {"pytest", *plugins_for([*options, *settings])}
    if (by_tox := _of_tox(declared, needs)) and (may_add or by_tox.needs <= installed):
        return by_tox
    if not may_add and "pytest" not in installed:
        return _unittest(project, tests)
    reason = f"pytest's settings in {project.path(file)}" if file else ""
    paths = [] if has_own_rule or "testpaths" in settings else _paths(tests)
    reason = reason or f"the tests, such as {project.path(_best_example(tests))}"
    return Runner(["-m", "pytest", *paths], reason, needs, _django_variables(declared))


def plugins_for(words: Iterable[str]) -> set[str]:
    return {name for word in words for rule, name in _PLUGINS.items() if re.match(rule, word)}


def _test_files(declared: Declarations) -> list[str]:
    """Return the test files, apart from those of separate projects in subfolders."""
    project = declared.project
    if table(declared.pyproject, "tool", "uv", "workspace"):
        return suites.python(project)
    manifests = project.matching(r"(?!tests?/).+/(pyproject\.toml|setup\.py|requirements\.txt)")
    nested = tuple({f"{posixpath.dirname(name)}/" for name in manifests})
    return [name for name in suites.python(project) if not name.startswith(nested)]


def _best_example(tests: list[str]) -> str:
    return next(filter(_COLLECTED.fullmatch, tests), tests[0] if tests else "")


def _paths(tests: list[str]) -> list[str]:
    """Return pytest's arguments, for a project whose settings do not say where its tests are."""
    collected = list(filter(_COLLECTED.fullmatch, tests))
    if not collected:  # such as tests.py, which pytest runs only when it is named
        return [f"./{name}" if name.startswith("-") else name for name in tests[:20]]
    folders = {name.partition("/")[0] for name in collected}
    usual = sorted(folders & {"test", "tests", "testing"})
    samples = {"docs", "doc", "examples", "example", "benchmarks", "bench", "scripts", "tools"}
    return usual if folders & samples and folders - samples == set(usual) else []


def _pytest_settings(declared: Declarations) -> tuple[str, dict[str, object]]:
    """Return the file that configures pytest, and its settings."""
    project, tool = declared.project, table(declared.pyproject, "tool", "pytest")
    if name := project.first("pytest.toml", ".pytest.toml"):
        return name, table(project.toml(name), "pytest")
    if name := project.first("pytest.ini", ".pytest.ini"):
        return name, table(project.ini(name), "pytest")
    found = {
        "pyproject.toml": table(tool, "ini_options") or tool,
        "tox.ini": table(project.ini("tox.ini"), "pytest"),
        "setup.cfg": table(declared.setup_cfg, "tool:pytest"),
    }
    return next((each for each in found.items() if each[1]), ("", {}))


def _of_tox(declared: Declarations, needs: set[str]) -> Runner | None:
    """Return tox's test command, if it has just one and that means the same outside tox."""
    project, environment = declared.project, declared.tox
    traces = (exit_status.trace(each, project) for each in environment.commands[:20])
    calls = [call for each in traces for call in each.calls if call.runs_tests]
    if len(calls) != 1 or calls[0].program not in ("pytest", "py.test", "unittest"):
        return None
    arguments, is_pytest = list(calls[0].words[1:]), calls[0].program != "unittest"
    # A report file would be left in the worktree.
    if re.search(r"[{$*]|--(junit|cov-report|html)", calls[0].text):
        return None
    runner = Runner(
        ["-m", "pytest" if is_pytest else "unittest", *arguments],
        f"the commands in {project.path(environment.file)}",
        needs | plugins_for(arguments) if is_pytest else set(),
        _django_variables(declared),
    )
    return None if finding.objection_to(runner.command("python"), project) else runner


def _django(project: Project, manage: str, tests: list[str]) -> Runner | None:
    """Return Django's runner, with the folders in which it would find no tests by itself."""
    folder = posixpath.dirname(manage)
    folders = [folder] if folder else []
    if not project.at(folder).any_contains(suites.discoverable(project.at(folder)), _DEFINES_TESTS):
        named = (name for name in tests if posixpath.basename(name).startswith("test"))
        if not (folders := sorted(set(map(posixpath.dirname, named)))[:20]):
            return None
    program = f"./{manage}" if folder else manage
    arguments = [program, "test", *(f"./{each}" for each in folders), "--noinput"]
    return Runner(arguments, f"Django's {project.path(manage)}")


def _django_variables(declared: Declarations) -> dict[str, str]:
    module = string(declared.tox.variables, "DJANGO_SETTINGS_MODULE")
    return {"DJANGO_SETTINGS_MODULE": module} if re.fullmatch(r"[\w.]+", module) else {}


def _unittest(project: Project, tests: list[str]) -> Runner:
    """Return unittest where it would find the tests, and otherwise pytest, which is missing."""
    folders = {posixpath.dirname(name) for name in tests if "/test" in f"/{name}"}
    is_pytest = project.any_contains(tests, r"^(async )?def test|^import pytest")
    if is_pytest or len(folders) != 1 or not _COLLECTED.fullmatch(example := tests[0]):
        return Runner(["-m", "pytest"], "the tests", {"pytest"})
    start = [f"--start-directory={folder}" for folder in folders if folder]
    pattern = [] if posixpath.basename(example).startswith("test") else ["--pattern=*_test.py"]
    reason = f"the tests, such as {project.path(example)}"
    return Runner(["-m", "unittest", "discover", *start, *pattern], reason)
