"""Commands in the real sandbox, as this kernel has it and as older kernels have it."""

import os
import socket
import sys
import uuid
from dataclasses import replace
from pathlib import Path

import psutil
import pytest
import trio

from rhizod.base import _close_sockets, children, sandbox, seatbelt
from rhizod.base.conda import Fetcher
from rhizod.base.progress import Progress
from rhizod.base.rpc.errors import Refused
from rhizod.base.sandbox import Confinement

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs bubblewrap")
CONNECT = """
import ast, socket, sys
address = ast.literal_eval(sys.argv[1])
socket.socket(socket.AF_UNIX if isinstance(address, str) else socket.AF_INET).connect(address)
"""
OWN_SOCKETS = """
import socket
for family, address in (socket.AF_UNIX, "/tmp/own"), (socket.AF_INET, ("127.0.0.1", 0)):
    server = socket.create_server(address, family=family)
    socket.socket(family).connect(server.getsockname())
"""


@pytest.fixture
def confinement(tmp_path, monkeypatch):
    for name in ("work/git/hooks", "own-tmp/kept", "outside", "run"):
        (tmp_path / name).mkdir(parents=True)
    monkeypatch.chdir(tmp_path)  # a socket's path must be short
    return Confinement(
        writable=(tmp_path / "work", tmp_path / "own-tmp"),
        read_only=(tmp_path / "work/git/hooks", tmp_path / "own-tmp/kept"),
        variables={"CACHE": "a b"},
        temporary=tmp_path / "own-tmp",
        socket_folders=(tmp_path / "run",),
    )


async def run(confinement, *command):
    env = {"PATH": os.environ["PATH"]}
    words = await sandbox.wrapper(confinement, env)
    return await children.run([*words, *command], env=env, cwd=confinement.writable[0], timeout=60)


async def succeeds(confinement, script):
    return (await run(confinement, "sh", "-c", script)).ok


async def connects(confinement, address):
    return (await run(confinement, sys.executable, "-c", CONNECT, repr(address))).ok


@linux_only
@pytest.mark.slow
async def test_only_its_own_folders_can_be_written(confinement, tmp_path):
    name = uuid.uuid4().hex
    ran = await run(
        confinement,
        "sh",
        "-ec",
        f'echo "$CACHE" > a; mkdir b; ln a b/a; echo x > /tmp/{name}; ls ../outside',
    )
    assert ran.ok, ran.output
    assert (tmp_path / "work/b/a").read_text() == "a b\n"
    assert (tmp_path / "own-tmp" / name).exists() and not Path("/tmp", name).exists()
    refused = ("touch ../outside/a", "touch git/hooks/a", "mv git old", "mount -o remount,rw /")
    refused += ("touch ../own-tmp/kept/a", "touch /tmp/kept/a")
    assert not await succeeds(confinement, " || ".join(refused))


@linux_only
@pytest.mark.slow
async def test_logins_are_hidden_even_if_they_come_after_the_wrapper(confinement, tmp_path):
    home = tmp_path / "it's {a} $home"
    env = {"PATH": os.environ["PATH"], "HOME": str(home), "XDG_CONFIG_HOME": str(home / "xdg")}
    env["GH_CONFIG_DIR"] = str(tmp_path)  # which cannot be hidden whole, since it holds the work
    (home / ".config/gh").mkdir(parents=True)
    (home / ".config/gh/hosts.yml").symlink_to(home / "dotfile")
    words = await sandbox.wrapper(replace(confinement, hidden=(home / "vault",)), env)
    logins = ("dotfile", "xdg/gh/hosts.yml", "../hosts.yml", ".git-credentials", "vault/a")
    for name in (*logins, "xdg/git/credentials", "notes"):
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text("made-up")
    search = ["sh", "-c", 'umount -l "$0"/xdg/gh 2> /dev/null; grep -Rls made-up "$0"/..', home]
    ran = await children.run([*words, *search], env=env, timeout=60)
    assert [Path(line).name for line in ran.output.splitlines()] == ["notes"]


@linux_only
@pytest.mark.slow
async def test_other_processes_and_the_terminal_are_out_of_reach(confinement):
    async with children.start(["sleep", "600"], env={"PATH": os.environ["PATH"]}) as other:
        tries = (f"kill -0 {other.pid}", f"cat /proc/{other.pid}/environ", "(: < /dev/tty)")
        assert not await succeeds(confinement, " || ".join(tries))


@linux_only
@pytest.mark.slow
@pytest.mark.parametrize("landlock", [0, _close_sockets.DENIES_PATHS])
@pytest.mark.parametrize("network", [False, True])
async def test_outside_sockets_are_closed(confinement, tmp_path, monkeypatch, landlock, network):
    landlock = min(landlock, _close_sockets.landlock_version())
    monkeypatch.setattr(_close_sockets, "landlock_version", lambda: landlock)
    confinement = replace(confinement, network=network)
    path, abstract = str(tmp_path / "outside/s"), f"\0{uuid.uuid4()}"
    with (
        socket.create_server(path, family=socket.AF_UNIX),
        socket.create_server(abstract, family=socket.AF_UNIX),
        socket.create_server("run/s", family=socket.AF_UNIX),
        socket.create_server(("127.0.0.1", 0)) as tcp,
    ):
        assert not await connects(confinement, path)
        assert not await connects(confinement, "../run/s")
        assert await connects(confinement, tcp.getsockname()) == network
        is_admitted = "abstract" in " ".join(sandbox.shortfalls(confinement))
        assert await connects(confinement, abstract) == is_admitted
    ran = await run(confinement, sys.executable, "-c", OWN_SOCKETS)
    assert ran.ok, ran.output


@linux_only
@pytest.mark.slow
async def test_a_command_keeps_its_exit_code_and_signals(confinement):
    assert (await run(confinement, "no-such-program")).code == 127
    ran = await run(confinement, "sh", "-c", "yes | head -1; echo ${LC_CTYPE-unset}; exit 3")
    assert (ran.code, ran.output) == (3, "y\nunset")


@linux_only
@pytest.mark.slow
async def test_stopping_a_command_ends_what_it_detached(confinement):
    words = await sandbox.wrapper(confinement, os.environ)
    command = [*words, "sh", "-c", "setsid sh -c 'trap \"\" TERM; echo; exec sleep 600' & wait"]
    async with children.start(command, env=os.environ) as process:
        await process.stdout.receive_some()
        started = psutil.Process(process.pid).children(recursive=True)
    with trio.fail_after(60):
        while any(map(_is_running, started)):
            await trio.sleep(0.01)


def _is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@linux_only
@pytest.mark.slow
async def test_a_link_that_a_command_made_is_not_mounted(confinement, tmp_path):
    (tmp_path / "work/link").symlink_to(tmp_path / "outside")
    confinement = replace(confinement, writable=(*confinement.writable, tmp_path / "work/link"))
    assert not await succeeds(confinement, "touch link/a")


@linux_only
@pytest.mark.slow
async def test_with_no_sandbox_it_refuses(confinement, tmp_path):
    for folder in ("work", "outside"):
        fake = tmp_path / folder / "bwrap"
        fake.write_text("#!/bin/sh\necho 'No permissions to create new namespace'; exit 1\n")
        fake.chmod(0o755)
    confinement = replace(confinement, fetcher=Fetcher(tmp_path, False, Progress(print)))
    with pytest.raises(Refused, match="not on PATH, and fetch_server is off"):
        await sandbox.wrapper(confinement, {"PATH": f"work:{tmp_path}/work"})
    with pytest.raises(Refused, match="No permissions") as refusal:
        await sandbox.wrapper(confinement, {"PATH": f"{tmp_path}/outside"})
    assert refusal.value.code == "no_sandbox" and "user namespaces" in refusal.value.hint


def test_no_path_can_add_a_rule_on_macos():
    odd = Path('/a") (allow default) ("\\\n b')
    _, _, profile, *parameters, _ = seatbelt.command([odd], [odd / "hooks"], [odd / "gh"], False)
    assert parameters[1::2] == [f"PATH_0={odd}", f"PATH_1={odd}/hooks", f"HIDDEN_0={odd}/gh"]
    assert profile.splitlines()[-3:] == [
        '(allow file-write* network* (subpath (param "PATH_0")))',
        '(deny file-write* (subpath (param "PATH_1")))',
        '(deny file-read* file-write* (subpath (param "HIDDEN_0")))',
    ]
    assert "*:*" not in profile and "*:*" in seatbelt.command([], [], [], network=True)[2]
