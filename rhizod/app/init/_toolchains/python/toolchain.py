"""Choosing a Python project's installer, and putting its commands together."""

import shlex
from dataclasses import replace
from functools import partial

from rhizod.app.init._toolchains import finding, suites
from rhizod.app.init._toolchains.calls import Call
from rhizod.app.init._toolchains.finding import Finding
from rhizod.app.init._toolchains.interface import Commands
from rhizod.app.init._toolchains.project import Project, string, table
from rhizod.app.init._toolchains.python import installers, runners
from rhizod.app.init._toolchains.python.declarations import Declarations
from rhizod.app.init._toolchains.python.installers import Install

MANIFESTS = ("pyproject.toml", "setup.py", "setup.cfg", "requirements.txt", "manage.py", "Pipfile")


def find(project: Project) -> Finding | None:
    """Return the commands of a project that has one of `MANIFESTS`, or at least Python tests."""
    if not project.first(*MANIFESTS) and not suites.python(project):
        return None
    declared = Declarations(project)
    if problem := _why_no_installer(declared):
        return Finding(project, Commands(problems=(problem,)), bool(suites.python(project)))
    install = _install(declared)
    is_bare = install.program == "python3" and installers.declares_nothing(declared)
    if is_bare and project.source.has_virtualenv:
        return _borrowing(declared)
    runner = runners.choose(declared, install.names, may_add=True)
    problems = finding.missing_programs(project, install.reason or "tests", install.program)
    if runner and (missing := sorted(runner.needs - install.names)):
        steps = [*install.steps, f"{install.add} {shlex.join(missing)}"]
        install = replace(install, steps=steps, names=install.names | runner.needs)
    gate = runner.command(installers.PYTHON) if runner else None
    if gate and project.folder:  # only the root's .venv is put on PATH
        gate = f'PATH="$PWD/.venv/bin:$PATH" {gate}'
    commands = Commands(
        gate=gate,
        setup=finding.in_turn(install.steps),
        setup_inputs=install.inputs,
        gate_reason=runner.reason if runner else "",
        setup_reason=project.path(install.reason) if install.reason else "the tests, for pytest",
        problems=problems if runner else (*problems, _no_tests(project)),
    )
    return Finding(project, commands, bool(runner), partial(_can_run, project, install))


def _no_tests(project: Project) -> str:
    return finding.no_tests(project, "Python", "tests/test_app.py")


def _why_no_installer(declared: Declarations) -> str | None:
    project = declared.project
    has_both = project.has("uv.lock") and project.has("poetry.lock")
    if has_both and bool(declared.poetry) == bool(table(declared.pyproject, "tool", "uv")):
        return (
            f"{project.path('uv.lock')} and {project.path('poetry.lock')} belong to different "
            "installers. Remove the one that is out of date, or give --setup and --gate."
        )
    other = project.first("Pipfile", "environment.yml", "environment.yaml", "pixi.toml")
    if other and installers.declares_nothing(declared) and not project.source.has_virtualenv:
        return (
            f"The dependencies are in {project.path(other)}, for which no commands are known. Run "
            "this with your virtualenv active, or give --setup and --gate."
        )
    return None


def _install(declared: Declarations) -> Install:
    project, pyproject = declared.project, declared.pyproject
    has_program, uv = project.source.has_program, table(pyproject, "tool", "uv")
    if not project.has("pyproject.toml"):
        return installers.with_pip(declared)
    if project.has("poetry.lock") and (declared.poetry or not project.has("uv.lock")):
        return installers.with_poetry(declared)
    # Without a lock file pip can do the same, unless the project uses what only uv knows.
    needs_uv = "workspace" in uv or "sources" in uv
    if project.has("uv.lock") or needs_uv or (uv and "project" in pyproject and has_program("uv")):
        return installers.with_uv(declared)
    if {"dependencies", "group", "dev-dependencies"} & set(declared.poetry):
        backend = string(pyproject, "build-system", "build-backend")
        if has_program("poetry") or "poetry.core" not in backend or "name" not in declared.poetry:
            return installers.with_poetry(declared)
    return installers.with_pip(declared)


def _borrowing(declared: Declarations) -> Finding:
    """Return the commands of a project that declares nothing, and so uses the shell's packages."""
    project, has_program = declared.project, declared.project.source.has_program
    installed = {"pytest"} if has_program("pytest") else set()
    if not (runner := runners.choose(declared, installed, may_add=False)):
        return Finding(project, Commands(problems=(_no_tests(project),)), has_tests=False)
    commands = Commands(gate=runner.command("python"), gate_reason=runner.reason)
    if "pytest" in runner.needs - installed:  # it goes into the worktree's own virtualenv
        commands = replace(
            commands, setup="python -m pip install pytest", setup_reason="the tests, for pytest"
        )

    def can_run(call: Call) -> bool:
        return call.program in (*installed, "unittest")

    return Finding(project, commands, can_run=can_run)


def _can_run(project: Project, install: Install, call: Call) -> bool:
    if project.folder or call.project.folder:
        return False
    provided = {*install.names, "python", "unittest"}
    provided |= {"coverage"} if "pytest-cov" in provided else set()
    provided |= {"py.test"} if "pytest" in provided else set()
    wrappers = set(call.through) & {"uv", "poetry", "coverage"}
    plugins = runners.plugins_for(call.words) if "pytest" in call.program else set()
    if call.program == "python" and not (call.words[1:] and call.project.has(call.words[1])):
        return False
    # `uv run` would write a lock file where there is none.
    launcher = {install.program} if install.reason.endswith(".lock") else set()
    is_installer = call.program in ("pip", "uv", "poetry", "pre-commit") or "setup.py" in call.words
    return not is_installer and {call.program, *plugins, *wrappers} <= provided | launcher
