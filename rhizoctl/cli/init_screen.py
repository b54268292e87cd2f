"""What `init` prints: the settings that it proposes, what it did, and what is left to do."""

import textwrap
from pathlib import Path
from typing import Any

from rhizoctl.cli import installation
from rhizoctl.common.text import one_line

_WIDTH = 100
_TASK = 'rhizoctl task create first "WHAT TO DO"   # or: rhizoctl task import PLAN.md'


def value_of(proposal: dict[str, Any], key: str) -> Any:
    return next((each["value"] for each in proposal["settings"] if each["key"] == key), None)


def proposal(proposed: dict[str, Any], planned: dict[str, Any]) -> str:
    """Describe all that the person is asked to agree to."""
    settings, parts = proposed["settings"], []
    if kept := [line for each in settings if each["is_kept"] for line in each["lines"]]:
        parts.append(_section("These settings exist, and are kept:", kept))
    if new := [line for each in settings if not each["is_kept"] for line in _explained(each)]:
        parts.append(_section(f"Will write to {proposed['file']}:", new))
    for file in proposed["also_trusted"]:
        lines = [one_line(f"{key} = {value}") for key, value in file["settings"].items()]
        parts.append(_section(f"Will also trust what {file['path']} sets:", lines))
    if installation.changes(planned):
        parts.append(_wrapped(_connection(planned)))
    parts += map(_wrapped, proposed["notes"])
    return "\n\n".join(parts) + "\n"


def applied(proposed: dict[str, Any], installed: dict[str, Any]) -> str:
    """Say what was written, and that the check begins."""
    has_changes = not all(each["is_kept"] for each in proposed["settings"])
    lines = [
        f"Wrote and trusted {_file_name(proposed)}." if has_changes else "Trusted the settings."
    ]
    if installation.changes(installed):
        lines.append(f"Connected {_and(installed['harnesses'])}.")
    return "\n".join([*lines, "Checking the settings in a fresh worktree, as a landing would."])


def ending(outcome: dict[str, Any]) -> str:
    """Give the check's verdict, and what the person does next."""
    check = outcome["check"]
    heading = f"{check['commit'][:12]} in {check['seconds']:.1f} s"
    if not check["passed"]:
        return f"FAILED {heading}\n{check['detail']}\n\n{_after_failure(outcome)}"
    parts = [f"PASSED {heading}: `{check['gate']}`"]
    if outcome["can_use_pull_requests"]:
        parts.append(
            "For a pull request for each task instead, run `rhizoctl init --pull-requests`."
        )
    if outcome["dialogs"]:
        lines = [
            f"{d['program']}: it will ask you to {_and(d['questions'])}."
            for d in outcome["dialogs"]
        ]
        title = "Before you spawn, start each of these once in this folder, answer it, and quit:"
        parts.append(_section(title, lines))
    if value_of(outcome, "team"):
        parts.append(_section("Next:", [_TASK, "rhizoctl spawn --team"]))
    else:
        title = "Landing works, but `rhizoctl spawn --team` has no agents to start yet. Meanwhile:"
        parts.append(_section(title, [_TASK]))
    return "\n\n".join(parts)


def _connection(planned: dict[str, Any]) -> str:
    """Summarise what `setup` will do. Its whole list would push the settings off the screen."""
    return (
        f"Will connect {_and(planned['harnesses'])}, by adding Rhizo's hooks, tools and "
        "instructions to your settings. "
        "`rhizoctl setup --dry-run` lists the files, and `rhizoctl uninstall` undoes it."
    )


def _after_failure(outcome: dict[str, Any]) -> str:
    return _section(
        "No change can land until this passes. Mend the cause, and run `rhizoctl init` again:",
        [
            f"- If a command is wrong, edit {_file_name(outcome)}, or give --gate or --setup.",
            "- If the tests need an ignored file, such as .env, name it in .worktreeinclude.",
            "- If they need a variable of your shell, name it in land.env.",
            "- If they need Docker or write to your home folder, set gate.sandbox = false.",
            "- If they fail in a fresh clone too, commit a fix.",
        ],
    )


def _explained(setting: dict[str, Any]) -> list[str]:
    if setting["value"] is None:
        return [f"# {setting['key']} is removed."]
    return [f"# {one_line(setting['reason'])}", *setting["lines"]]


def _file_name(proposed: dict[str, Any]) -> str:
    return Path(proposed["file"]).name


def _section(title: str, lines: list[str]) -> str:
    return "\n  ".join([title, *lines])


def _wrapped(text: str) -> str:
    return textwrap.fill(text, _WIDTH, break_long_words=False, break_on_hyphens=False)


def _and(words: list[str]) -> str:
    return " and ".join(filter(None, (", ".join(words[:-1]), *words[-1:])))
