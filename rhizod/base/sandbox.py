"""Confining a command with the operating system's sandbox: bubblewrap, or macOS's sandbox-exec."""

import os
import shlex
import shutil
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import trio

from rhizoctl.common import platforms
from rhizoctl.common.files import write_atomically
from rhizod.base import _close_sockets, children, credential_files, seatbelt
from rhizod.base.conda import Fetcher
from rhizod.base.rpc.errors import Refused

TIMEOUT = 30
_TMP = Path("/tmp")
_PACKAGES = {"bwrap": "bubblewrap"}
_CLOSE_SOCKETS = (sys.executable, "-I", "-S", _close_sockets.__file__)
# Only what exists can be covered. An agent's wrapper is made once, and the person may log in later.
_COVER = """\
for hidden_path in {paths}; do
  if [ -L "$hidden_path" ]; then continue
  elif [ -d "$hidden_path" ]; then set -- --tmpfs "$hidden_path" "$@"
  elif [ -e "$hidden_path" ]; then set -- --ro-bind /dev/null "$hidden_path" "$@"
  fi
done
"""
_ISOLATED = ("--unshare-all", "--new-session", "--proc", "/proc")
_NO_NAMESPACES = (
    "Allow user namespaces: set the sysctl user.max_user_namespaces above 0, and on Debian "
    "kernel.unprivileged_userns_clone to 1. On Ubuntu, give bwrap an AppArmor profile with "
    "`userns`. A container needs a seccomp profile that allows `unshare` and `mount`."
)

_proven: set[tuple[str, ...]] = set()
"""The trial commands that have succeeded."""


@dataclass(frozen=True)
class Confinement:
    """What a confined command may do. It reads all but logins, and reaches no outside socket."""

    writable: tuple[Path, ...]
    read_only: tuple[Path, ...] = ()
    """Files and folders inside `writable` that it may not change. They must exist."""
    hidden: tuple[Path, ...] = ()
    """Files and folders that it may not read, beside the logins that its environment leads to."""
    network: bool = False
    variables: Mapping[str, str] = field(default_factory=dict)
    """Variables that point tools at its temporary folders, caches and virtualenv.

    Give them only to confined commands, since they lead to code that those can change.
    """
    temporary: Path | None = None
    """The writable folder that also takes the place of /tmp, where a sandbox can arrange that."""
    needed: tuple[Path, ...] = ()
    """What it must still be able to read if that lies in the real /tmp."""
    socket_folders: tuple[Path, ...] = ()
    """Folders in which an outside socket may appear while it runs."""
    fetcher: Fetcher | None = field(default=None, compare=False)
    """Supplies the sandbox's programs if they are not installed."""

    def may_write(self, path: Path) -> bool:
        """Whether a confined command could change what a path leads to. Reads the disk."""
        ways = (path, Path(os.path.realpath(path)))
        return any(way.is_relative_to(folder) for way in ways for folder in self.writable)

    def unreadable(self, env: Mapping[str, str]) -> list[Path]:
        """Return the real paths that a command with `env` may not read. Reads the disk.

        None is inside another. A folder that holds a writable one is left out.
        """
        named = (*self.hidden, *credential_files.named_by(env))
        found = {Path(os.path.realpath(path)) for path in named}
        found -= {folder for path in self.writable for folder in (path, *path.parents)}
        return sorted(path for path in found if found.isdisjoint(path.parents))

    def safe_path(self, env: Mapping[str, str], variable: str = "PATH") -> str:
        """Return a search path without the entries where a confined command could put code."""
        entries = map(Path, env.get(variable, "").split(os.pathsep))
        return os.pathsep.join(str(e) for e in entries if e.is_absolute() and not self.may_write(e))


async def wrapper(confinement: Confinement, env: Mapping[str, str]) -> list[str]:
    """Return the words to put before a command that will run with `env`, or raise `no_sandbox`.

    They also set `confinement.variables`. What the command leaves running ends with it, and a
    command that is not found exits with 127.
    """
    variables = ["/usr/bin/env", *(f"{k}={v}" for k, v in confinement.variables.items())]
    hidden = await trio.to_thread.run_sync(confinement.unreadable, env)
    if platforms.current.sandbox == "sandbox-exec":
        rules = (confinement.writable, confinement.read_only, hidden, confinement.network)
        return [*seatbelt.command(*rules), *variables]
    bwrap = await program("bwrap", confinement, env)
    await _require([*_bubblewrap(bwrap), *_ISOLATED], "run a command here")
    words = [*_bubblewrap(bwrap), *_ISOLATED, "--die-with-parent"]
    words += ["--share-net"] if confinement.network else []
    mounts = await trio.to_thread.run_sync(_mounts, confinement, env)
    words += mounts
    if confinement.temporary and not any(_TMP in Path(word).parents for word in mounts):
        variables.append(f"TMPDIR={_TMP}")  # short enough to hold a socket
    landlock = _close_sockets.landlock_version()
    if landlock < _close_sockets.DENIES_PATHS:
        empty = (word for folder in confinement.socket_folders for word in ("--tmpfs", str(folder)))
        words = [*_CLOSE_SOCKETS, "hide", *words, *empty]
    deny = [*_CLOSE_SOCKETS, "deny"] if landlock >= _close_sockets.DENIES_ABSTRACT else []
    # No `exec`: bubblewrap dies with the thread that started it, and the daemon's come and go.
    return [*_covering(hidden, f'{shlex.join(words)} "$@"; exit'), *deny, *variables]


def write_script(script: Path, wrapper: Iterable[str], env: Mapping[str, str]) -> None:
    """Write a script that runs the program of the same name in a sandbox. Call it in a thread."""
    program = shutil.which(script.name, path=env.get("PATH", "")) or script.name
    text = f'#!/bin/sh\nexec {shlex.join([*wrapper, program])} "$@"\n'
    write_atomically(script, text, mode=0o700)


async def write_limiter(confinement: Confinement, env: Mapping[str, str]) -> list[str]:
    """Return the words that limit only a program's files. Linux only. Raises `no_sandbox`.

    The program keeps its terminal, process id, network and sockets, and can use `wrapper` itself.
    """
    bwrap = await program("bwrap", confinement, env)
    words = [*_bubblewrap(bwrap), "--bind", "/proc", "/proc"]
    if os.getuid() == 0:  # Linux asks this of whoever is to be root in an inner sandbox
        words += ["--cap-add", "CAP_SETFCAP"]
    await _require([*words, "--", *_bubblewrap(bwrap), *_ISOLATED], "run inside another bubblewrap")
    confinement = replace(confinement, needed=(*confinement.needed, *confinement.socket_folders))
    words += await trio.to_thread.run_sync(_mounts, confinement, env)
    hidden = await trio.to_thread.run_sync(confinement.unreadable, env)
    return _covering(hidden, f'exec {shlex.join(words)} "$@"')


def shortfalls(confinement: Confinement) -> list[str]:
    """Return a sentence for each part of a confinement that `wrapper` cannot keep to here."""
    if platforms.current.sandbox == "sandbox-exec":
        return seatbelt.shortfalls(confinement.network)
    found, landlock = [], _close_sockets.landlock_version()
    if landlock < _close_sockets.DENIES_PATHS:
        found.append(
            "A command can connect to a Unix socket that another program makes after the command "
            "has started, or in a container, except Rhizo's and those in /tmp. Closing these takes "
            "Landlock in Linux 7.1."
        )
    if landlock < _close_sockets.DENIES_ABSTRACT and confinement.network:
        found.append(
            "With the network, commands can connect to abstract Unix sockets, such as X11's. "
            "Closing these takes Landlock in Linux 6.12."
        )
    return found


async def program(name: str, confinement: Confinement, env: Mapping[str, str]) -> Path:
    """Return a program that a sandbox needs, such as `socat`: from PATH, or else fetched."""
    package = _PACKAGES.get(name, name)
    found = await trio.to_thread.run_sync(
        lambda: shutil.which(name, path=confinement.safe_path(env))
    )
    if found:
        return Path(found)
    fetcher = confinement.fetcher
    problem = await fetcher.ensure(package) if fetcher else "it cannot be fetched"
    if problem or not fetcher:
        message = f"The sandbox needs `{name}`, which is not on PATH, and {problem}."
        raise Refused("no_sandbox", message, f"Install {package}, and try again.")
    return fetcher.folder / package / "bin" / name


def _bubblewrap(bwrap: Path) -> list[str]:
    """Return the start of a command under which nothing is writable, even for root."""
    powerless = ["--unshare-user", "--cap-drop", "ALL"]
    return [str(bwrap), *powerless, "--ro-bind", "/", "/", "--dev", "/dev"]


def _covering(hidden: list[Path], script: str) -> list[str]:
    """Return a shell that runs `script` with bubblewrap's last options, which hide some paths."""
    cover = _COVER.format(paths=shlex.join(map(str, hidden)))
    return ["/bin/sh", "-c", cover + script, "sandbox", "--"]


async def _require(sandbox: list[str], what: str) -> None:
    """Raise `no_sandbox` unless these words of bubblewrap's can run a command."""
    if (trial := (*sandbox, "--", "/bin/sh", "-c", ":")) in _proven:
        return
    try:
        ran = await children.run(trial, env={}, timeout=TIMEOUT)
    except OSError as error:
        message = f"Cannot run {trial[0]}: {error.strerror}."
        raise Refused("no_sandbox", message, "Install bubblewrap again.") from None
    if not ran.ok:
        message = f"bubblewrap cannot {what}: {ran.output or ran.problem}"
        raise Refused("no_sandbox", message, _NO_NAMESPACES)
    _proven.add(trial)


def _mounts(confinement: Confinement, env: Mapping[str, str]) -> list[str]:
    """Return bubblewrap's options for the confinement's folders. Reads the disk."""
    options, words = {}, []
    if confinement.temporary:
        words = ["--bind", str(confinement.temporary), str(_TMP)]
        options = dict.fromkeys(_needed_in_tmp(confinement, env), "--ro-bind")
    # A link that a confined command made must not decide what is mounted.
    writable = [
        path.resolve()
        for path in confinement.writable
        if path.resolve() == path or not confinement.may_write(path.parent)
    ]
    read_only = [path.resolve() for path in confinement.read_only]
    # A mount point cannot be renamed. Any other folder could be, with what is mounted inside it.
    for folder in {parent for path in (*writable, *read_only) for parent in path.parents}:
        if _is_writable(folder, writable, read_only):
            options[folder] = "--bind"
    options |= dict.fromkeys(writable, "--bind") | dict.fromkeys(read_only, "--ro-bind")
    for path in filter(Path.exists, sorted(options)):  # a folder comes before what it holds
        words += [options[path], str(path), str(path)]
        if (temporary := confinement.temporary) and temporary in path.parents:  # it has two names
            words += [options[path], str(path), str(_TMP / path.relative_to(temporary))]
    return words


def _is_writable(path: Path, writable: list[Path], read_only: list[Path]) -> bool:
    nearest = next((e for e in (path, *path.parents) if e in writable or e in read_only), None)
    return nearest is not None and nearest not in read_only


def _needed_in_tmp(confinement: Confinement, env: Mapping[str, str]) -> Iterable[Path]:
    """Return the entries of the real /tmp that hold the command's files, programs or home."""
    env = {**env, **confinement.variables}
    named = [*env.get("PATH", "").split(os.pathsep), env.get("HOME", ""), *_CLOSE_SOCKETS]
    paths = [*confinement.writable, *confinement.needed, *map(Path, named)]
    paths = [path for path in paths if path.is_absolute()]
    paths += [path.resolve() for path in paths if not confinement.may_write(path)]
    inside = {Path(*path.parts[:3]) for path in paths if _TMP in path.parents}
    return (entry for entry in inside if not entry.is_symlink())
