"""The steps of a Linux sandbox that keep a command from outside Unix sockets.

    _close_sockets.py hide BWRAP ARGUMENT... -- COMMAND...   covers each socket that exists now
    _close_sockets.py deny COMMAND...                        has Landlock refuse connections

A read-only mount does not stop `connect`. This file runs before every confined command, under
`python -I -S`, so it imports little and nothing of Rhizo's.
"""

import ctypes
import os
import signal
import stat
import struct
import sys

DENIES_ABSTRACT, DENIES_PATHS = 6, 9
"""The versions of Landlock, from Linux 6.12 and 7.1, that can deny each kind of socket."""

# From <linux/landlock.h>. These system calls have the same numbers on every architecture.
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION, _RULE_PATH_BENEATH = 1, 1
_FS_REFER, _FS_RESOLVE_UNIX = 1 << 13, 1 << 16
_SCOPE_ABSTRACT_UNIX_SOCKET = 1


def landlock_version() -> int:
    """Return the version of this kernel's Landlock, or 0 if it has none."""
    try:
        return _system_call(_CREATE_RULESET, None, 0, _ASK_VERSION)
    except OSError:
        return 0


def deny_outside_sockets() -> None:
    """Let this process and its descendants connect only to sockets that they make themselves."""
    paths = _FS_RESOLVE_UNIX | _FS_REFER if landlock_version() >= DENIES_PATHS else 0
    denied = struct.pack("=QQQ", paths, 0, _SCOPE_ABSTRACT_UNIX_SOCKET)
    ruleset = _system_call(_CREATE_RULESET, denied, len(denied), 0)
    if paths:  # any rule about paths also forbids moving a file to another folder, unless allowed
        everywhere = struct.pack("=Qi", _FS_REFER, os.open("/", os.O_PATH))
        _system_call(_ADD_RULE, ruleset, _RULE_PATH_BENEATH, everywhere, 0)
    _system_call(_RESTRICT_SELF, ruleset, 0)


def with_sockets_hidden(command: list[str]) -> list[str]:
    """Return a bubblewrap command that also mounts /dev/null over each socket in its view."""
    end = command.index("--")
    mounts = [
        (command[index + 1], command[index + 2]) if "bind" in word else ("", command[index + 1])
        for index, word in enumerate(command[:end])
        if word in ("--bind", "--ro-bind", "--dev", "--tmpfs")
    ]

    def is_shown(path: str) -> bool:
        around = (
            each for each in reversed(mounts) if os.path.commonpath([each[1], path]) == each[1]
        )
        source, target = next(around)
        return source == target

    shown = filter(is_shown, _socket_paths())
    covers = [word for path in shown for word in ("--ro-bind", "/dev/null", path)]
    return [*command[:end], *covers, *command[end:]]


def _socket_paths() -> set[str]:
    """Return the sockets that are bound in this network namespace, or mounted from another."""
    with open("/proc/net/unix", "rb") as bound, open("/proc/self/mounts", "rb") as mounted:
        names = {line.rstrip(b"\n").split(None, 7)[-1] for line in bound}
        names |= {line.split()[1] for line in mounted if line.split()[1].endswith(b".sock")}
    paths = (os.path.realpath(os.fsdecode(name)) for name in names if name.startswith(b"/"))
    return set(filter(_is_socket, paths))


def _is_socket(path: str) -> bool:
    try:
        return stat.S_ISSOCK(os.stat(path).st_mode)
    except OSError:
        return False


def _system_call(*arguments: int | bytes | None) -> int:
    words = (ctypes.c_long(each) if isinstance(each, int) else each for each in arguments)
    if (result := ctypes.CDLL(None, use_errno=True).syscall(*words)) < 0:
        raise OSError(ctypes.get_errno(), f"Landlock: {os.strerror(ctypes.get_errno())}")
    return int(result)


def _given_environment() -> dict[bytes, bytes]:
    """Return the environment as it was before Python started, which may have set LC_CTYPE."""
    with open("/proc/self/environ", "rb") as file:
        return dict(each.split(b"=", 1) for each in file.read().split(b"\0") if b"=" in each)


def main(step: str, *arguments: str) -> None:
    command = list(arguments)
    if step == "hide":
        command = with_sockets_hidden(command)
    else:
        deny_outside_sockets()
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores them, and that is inherited
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvpe(command[0], command, _given_environment())
    except OSError as error:
        print(f"{command[0]}: {error.strerror}", file=sys.stderr)
        sys.exit(127 if isinstance(error, FileNotFoundError) else 126)


if __name__ == "__main__":
    main(*sys.argv[1:])
