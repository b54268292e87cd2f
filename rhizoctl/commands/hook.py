"""Install or remove one harness's hooks, or git's pre-commit check.

To connect all your harnesses at once, use `setup`.

Example:
  rhizoctl hook install --claude --git
"""

import os
import subprocess
from typing import Annotated, Any

import typer

from rhizoctl.cli import installation, invocation, output
from rhizoctl.cli.declarations import Argument, Option
from rhizoctl.common.errors import UNREACHABLE, RhizoError, usage
from rhizoctl.common.text import one_line

app = typer.Typer()

_FILES_AT_ONCE = 2000
_WITHOUT_THE_SECRET = ("secret_missing", "bad_secret", "wrong_secret")

# The daemon knows which harnesses there are, so their flags arrive here as plain words.
_ANY_FLAG = {"ignore_unknown_options": True}
Targets = Annotated[
    list[str] | None,
    Argument(
        metavar="--HARNESS...",
        help="--claude, --codex, --opencode, --pi, --gemini, --copilot, --cursor, --agy, --hermes.",
    ),
]
Git = Annotated[
    bool,
    Option(
        "--git", help="Git's pre-commit check, which refuses files that another agent has locked."
    ),
]
Local = Annotated[
    bool,
    Option(
        "--local/--global",
        " /-g",
        help="Change this project's settings (--local), or your user settings (--global).",
    ),
]


@app.command(context_settings=_ANY_FLAG)
def install(targets: Targets = None, git: Git = False, local: Local = False) -> None:
    """Install hooks or a plugin, with the MCP server that they use. Other hooks are kept.

    Example:
      rhizoctl hook install --codex --local
    """
    installation.finish(installation.call("setup.install", **_choice(targets, git, local)))


@app.command(context_settings=_ANY_FLAG)
def uninstall(targets: Targets = None, git: Git = False, local: Local = False) -> None:
    """Remove what `hook install` added.

    Example:
      rhizoctl hook uninstall --git
    """
    installation.finish(installation.call("setup.uninstall", **_choice(targets, git, local)))


@app.command("pre-commit")
def pre_commit() -> None:
    """Fail if another agent has locked a staged file. Git's hook runs this.

    Example:
      rhizoctl hook pre-commit
    """
    paths = _staged()
    if _git("rev-parse", "--verify", "--quiet", "MERGE_HEAD", check=False):
        paths &= _staged("MERGE_HEAD")  # what a merge only brings in is not this agent's edit
    root = _git("rev-parse", "--show-toplevel").removesuffix("\n")
    files, locks = [f"{root}/{path}" for path in sorted(paths)], []
    try:
        for start in range(0, len(files), _FILES_AT_ONCE):
            locks += invocation.call("lock.conflicts", paths=files[start : start + _FILES_AT_ONCE])
    except RhizoError as error:
        if error.exit_code != UNREACHABLE and error.code not in _WITHOUT_THE_SECRET:
            raise
        invocation.say(f"Rhizo could not check the file locks. {error.message}")
    if locks:
        held = (f"  {one_line(each['path'])} is held by {each['address']}" for each in locks)
        raise RhizoError(
            "files_locked",
            "\n".join(["This commit touches files that another agent has locked:", *held]),
            f"Unstage them, or ask: rhizoctl send --to {locks[0]['address']} --subject S --body B",
            details={"locks": locks},
        )
    if invocation.wants_json():
        output.json([])


def _choice(targets: list[str] | None, git: bool, local: bool) -> dict[str, Any]:
    """Return the `setup.*` parameters for the hooks that the flags select."""
    if not (targets or git):
        hint = "Try --claude, --codex or --git. `rhizoctl setup` finds your harnesses."
        raise usage("Say which hooks are meant.", hint)
    hooks = git and _git("rev-parse", "--path-format=absolute", "--git-path", "hooks")
    return {
        "harnesses": [target.removeprefix("--") for target in targets or []],
        "parts": ["hooks", "mcp"],
        "local": local,
        "git_hooks": hooks.removesuffix("\n") if hooks else None,
    }


def _staged(*against: str) -> set[str]:
    """Return the staged paths, relative to the worktree's root. A renamed file gives both names."""
    flags = ("--cached", "--name-only", "--no-renames", "--no-relative", "-z")
    return set(_git("diff", *flags, *against).split("\0")) - {""}


def _git(*arguments: str, check: bool = True) -> str:
    try:
        ran = subprocess.run(["git", *arguments], capture_output=True)
    except OSError as error:
        raise RhizoError("git_failed", f"Cannot run git: {error}.", "Install it.") from None
    if ran.returncode and check:
        reason = os.fsdecode(ran.stderr).partition("\n")[0]
        raise RhizoError("git_failed", f"git says: {reason}", "Run this inside a repository.")
    return ran.stdout.decode(errors="replace")
