"""Adding settings to a repository's config file, in a way that leaves `git status` as it was."""

import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import tomlkit
import trio
from tomlkit.exceptions import TOMLKitError

from rhizoctl.common.files import write_atomically
from rhizod.base.git import Git
from rhizod.base.rpc.errors import Invalid, Refused
from rhizod.core.config import files
from rhizod.core.config.files import ConfigFile

_BOM = "\ufeff"
_HEADING = "# Rhizo's settings. After a change, run `rhizoctl init` again to trust and check it.\n"


async def choose(git: Git) -> Path:
    """Return the file to write: the shared one, unless git tracks it or a local one outranks it."""
    shared = await trio.to_thread.run_sync(files.workspace_file, git.folder)
    local = shared.with_name(files.LOCAL_NAME)
    is_tracked = await git.text("ls-files", "--", shared.name)
    return local if is_tracked or await trio.Path(local).exists() else shared


async def require_checked_out(git: Git, commit: str, branch: str) -> None:
    """Refuse if the landing branch has a config file that this checkout lacks.

    Its settings would be overlooked, and git would replace a new file at the next switch.
    """
    for name in files.WORKSPACE_NAMES:
        if await git.entry(commit, name) and not await git.entry("HEAD", name):
            raise Refused(
                "config_elsewhere",
                f"{branch} has a {name}, and the branch that you are on does not.",
                f"Switch to {branch}, or merge it, and run this again.",
            )


def lines_for(key: str, value: Any) -> Iterator[str]:
    """Yield a setting as lines of TOML: one, or one for each member of the team."""
    if key != "team":
        yield f"{key} = {_inline(value)}"
        return
    for name, member in value.items():
        yield f"team.{tomlkit.key(name).as_string()} = {_inline(member)}"


def _inline(value: Any) -> str:
    if not isinstance(value, dict):
        return str(tomlkit.item(value).as_string())
    fields = (f"{tomlkit.key(key).as_string()} = {_inline(each)}" for key, each in value.items())
    return f"{{ {', '.join(fields)} }}"


def edited(file: Path, changes: Mapping[str, Any]) -> str:
    """Return a file's text with some settings changed, and all else as it was. Reads the disk."""
    before = ConfigFile.read(file).base if file.exists() else {}
    original = file.read_bytes().decode() if file.exists() else _HEADING
    expected = {key: value for key, value in (before | dict(changes)).items() if value is not None}
    try:
        text = _with_changes(original.removeprefix(_BOM).replace("\r\n", "\n"), changes)
        is_right = ConfigFile.of(file, tomllib.loads(text)).base == expected
    except (TOMLKitError, tomllib.TOMLDecodeError, Invalid):
        is_right = False
    if not is_right:
        wanted = (
            line
            for key, value in changes.items()
            for line in ([f"no {key}"] if value is None else lines_for(key, value))
        )
        hint = "\n  ".join(["Give it these settings yourself, and run this again:", *wanted])
        raise Refused("cannot_write", f"Cannot change {file} and keep its layout.", hint)
    text = text.replace("\n", "\r\n") if "\r\n" in original else text
    return _BOM + text if original.startswith(_BOM) else text


def _with_changes(text: str, changes: Mapping[str, Any]) -> str:
    document = tomlkit.parse(text)
    new_lines: list[str] = []
    for key, value in changes.items():
        table_name, _, name = key.partition(".")
        table: Any = document.get(spelled := _spelling_in(document, table_name), {})
        name = _spelling_in(table, name)
        if value is None:
            table.pop(name, None)
        elif name and (spelled != table_name or name in table or not _is_toml(f"{key}=0\n{text}")):
            table[name] = value  # a new dotted key would clash with the table as it is written
        else:
            new_lines += lines_for(key, value)
    lines = tomlkit.dumps(document).removesuffix("\n").split("\n")
    end = _end_of_top_level(lines)
    return "\n".join([*lines[:end], *new_lines, *lines[end:], ""])


def _spelling_in(table: Mapping[str, Any], name: str) -> str:
    return next((each for each in table if each.lower().replace("-", "_") == name), name)


def _end_of_top_level(lines: list[str]) -> int:
    """Return how many lines come before the first table's header, and the comments above that."""
    for end, line in enumerate(lines):
        if line.lstrip().startswith("[") and _is_toml("\n".join(lines[:end])):
            while end and lines[end - 1].lstrip()[:1] in ("", "#"):
                end -= 1
            return end
    return len(lines)


def _is_toml(text: str) -> bool:
    try:
        tomllib.loads(text)
    except tomllib.TOMLDecodeError:
        return False
    return True


def write(file: Path, changes: Mapping[str, Any], git_dir: Path) -> None:
    """Change some settings, and have git ignore a file that is new. Call it in a thread."""
    try:
        text = edited(file, changes)
        if file.exists():
            write_atomically(file, text, mode=file.stat().st_mode & 0o777)
        else:
            _exclude(file.name, git_dir)
            write_atomically(file, text, mode=0o644, replace=False)
    except OSError as error:
        hint = "Check the permissions of that file and its folder."
        message = f"Cannot write {error.filename or file}: {error.strerror}."
        raise Refused("cannot_write", message, hint) from None


def _exclude(name: str, git_dir: Path) -> None:
    """Add a file to this clone's own ignore list, so that `git add .` leaves it out."""
    excludes, pattern = git_dir / "info" / "exclude", f"/{name}".encode()
    excludes.parent.mkdir(exist_ok=True)
    with excludes.open("a+b") as file:
        file.seek(0)
        if pattern not in file.read().splitlines():
            file.write(b"\n# Added by `rhizoctl init`.\n" + pattern + b"\n")
