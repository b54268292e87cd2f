"""Rust projects, which Cargo builds and tests."""

from rhizod.app.init._toolchains import finding, suites
from rhizod.app.init._toolchains.calls import Call
from rhizod.app.init._toolchains.finding import Finding
from rhizod.app.init._toolchains.interface import Commands
from rhizod.app.init._toolchains.project import Project


def find(project: Project) -> Finding | None:
    if not project.has("Cargo.toml"):
        return None
    manifest, is_locked = project.toml("Cargo.toml"), project.has("Cargo.lock")
    locked = " --locked" if is_locked else ""
    workspace = " --workspace" if "workspace" in manifest else ""
    has_tests = suites.has_rust(project) and not _is_python_extension(project)
    problems = finding.missing_programs(project, "Cargo.toml", "cargo")
    if not has_tests:
        problems += (finding.no_tests(project, "Rust", "a #[test] function"),)
    problems += finding.stray_files(project, "cargo generate-lockfile", "Cargo.lock")
    commands = Commands(
        # Without --offline, Cargo would look for a registry where an agent has no network.
        gate=f"cargo test{workspace}{locked} --offline" if has_tests else None,
        setup=finding.in_turn([f"cargo fetch{locked}", *finding.hide_from_git(project, "target")]),
        setup_inputs=finding.inputs(project, ["Cargo.lock"], "**/Cargo.toml"),
        keep=(f"{project.pattern('target')}/",),
        gate_reason=project.path("Cargo.toml"),
        setup_reason=project.path("Cargo.lock" if is_locked else "Cargo.toml"),
        problems=problems,
    )
    return Finding(project, commands, has_tests, _can_run)


def _is_python_extension(project: Project) -> bool:
    """Whether it is a PyO3 module, whose Rust tests cannot be linked, and has tests in Python."""
    return "extension-module" in project.text("Cargo.toml") and bool(suites.python(project))


def _can_run(call: Call) -> bool:
    return call.words[:2] in (("cargo", "test"), ("cargo", "build"), ("cargo", "check"))
