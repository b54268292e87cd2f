"""Proposing the gate and the setup command: those that the person gave, or else those found."""

from collections.abc import Mapping
from fnmatch import fnmatchcase

from rhizod.app.init._toolchains.detection import detect
from rhizod.app.init._toolchains.exit_status import why_never_fails
from rhizod.app.init._toolchains.interface import Commands, Source
from rhizod.app.init.proposal import Proposal
from rhizod.base.git import without_logins
from rhizod.base.rpc.errors import Invalid

_GIVEN = "You gave this command."
_INSTALLERS_VARIABLES = (
    *("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "SSL_CERT_FILE", "SSL_CERT_DIR"),
    *("REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "CARGO_HTTP_CAINFO"),
    *("PIP_*INDEX*", "PIP_FIND_LINKS", "PIP_CERT", "PIP_TRUSTED_HOST", "PIP_CONFIG_FILE"),
    *("UV_*INDEX", "UV_*INDEX_URL", "UV_FIND_LINKS", "UV_NATIVE_TLS", "UV_SYSTEM_CERTS"),
    *("NPM_CONFIG_REGISTRY", "COREPACK_NPM_REGISTRY", "YARN_NPM_REGISTRY_SERVER", "YARN_REGISTRY"),
    *("GOPROXY", "GOPRIVATE", "GOSUMDB", "GOROOT", "RUSTUP_HOME", "RUSTUP_TOOLCHAIN"),
    *("PYENV_ROOT", "PYENV_VERSION", "JAVA_HOME"),
)
"""The variables by which installers find their packages and toolchains, in either letter case."""


def propose(proposal: Proposal, source: Source, gate: str | None, setup: str | None) -> None:
    """Propose the commands. An empty `setup` means none. Reads files, so call it in a thread."""
    found = detect(source)
    _propose_gate(proposal, source, found, gate)
    if setup is None:
        _propose_found_setup(proposal, found)
    else:
        # An empty command is written too, or the next run would add the one that it finds.
        proposal.replace("worktree.setup", setup, _GIVEN if setup else "Nothing is installed.")
        if "worktree.setup" in proposal.changes:  # the old inputs would skip the new command
            proposal.replace("worktree.setup_inputs", None)
    if "gate.command" in proposal.changes:
        proposal.add("gate.keep", list(found.keep), "Build caches that are kept between runs.")


def _propose_gate(proposal: Proposal, source: Source, found: Commands, given: str | None) -> None:
    if given is not None:
        if reason := why_never_fails(given, source):
            hint = "Give a command that exits with an error when a test fails."
            raise Invalid("gate_cannot_fail", f"That gate would pass any change. {reason}", hint)
        proposal.replace("gate.command", given, _GIVEN)
    elif existing := proposal.existing.get("gate.command"):
        if reason := why_never_fails(existing, source):
            proposal.notes.append(f"Your gate.command would pass any change. {reason}")
    elif ".vine.json" in source.paths:
        proposal.notes.append("The gate is `vine gate`, since the repository has a .vine.json.")
    elif found.gate and not found.problems:
        proposal.replace(
            "gate.command", found.gate, _sentence("Every change must pass this", found.gate_reason)
        )
    else:
        proposal.missing += found.problems


def _propose_found_setup(proposal: Proposal, found: Commands) -> None:
    reason = _sentence("This prepares each worktree", found.setup_reason)
    proposal.add("worktree.setup", found.setup, reason)
    if "worktree.setup" in proposal.changes:
        reason = "Setup is skipped while these files are unchanged."
        proposal.add("worktree.setup_inputs", list(found.setup_inputs), reason)


def _sentence(purpose: str, origin: str) -> str:
    return f"{purpose}. It is based on {origin}." if origin else f"{purpose}."


def propose_variables(proposal: Proposal, env: Mapping[str, str]) -> None:
    """Propose the shell's variables that new commands may need, since the gate inherits none."""
    is_new = any(map(proposal.changes.get, ("gate.command", "worktree.setup")))
    if not is_new or "land.env" in proposal.existing:
        return
    needed = sorted(
        name
        for name, value in env.items()
        if value and any(fnmatchcase(name.upper(), each) for each in _INSTALLERS_VARIABLES)
    )
    secret = [name for name in needed if without_logins(env[name]) != env[name]]
    reason = "Your shell's variables that tell installers where to find packages."
    proposal.add("land.env", [name for name in needed if name not in secret], reason)
    if secret:
        proposal.notes.append(
            f"Setup does not get {', '.join(secret)}, since agents' code could read the login in "
            "it. If setup needs that, add the name to land.env."
        )
