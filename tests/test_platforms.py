"""Other systems, imitated as their source or their manuals describe them."""

import errno
import os
import plistlib
import re
import socket
import struct
import subprocess
import sys
from types import SimpleNamespace

import psutil
import pytest
import trio
import trio.testing

from rhizoctl import service
from rhizoctl.common import platforms
from rhizoctl.common.home import Home
from rhizod.core.agents import process
from rhizod.core.agents.process import Process
from rhizod.peers.transport import _wire, endpoints
from rhizod.peers.transport.link import LinkLost
from tests.support.host import until
from tests.support.servers import CHECKOUT

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")

# A job stays loaded for a while after `bootout`, and until it has gone it cannot be started.
LAUNCHCTL = """#!/bin/sh
job="$HOME/job"
case "$1:$(cat "$job" 2>/dev/null)" in
  bootstrap:) echo running >"$job" ;;
  bootout:running) echo SIGTERMed >"$job" ;;
  print:running) echo "state = running" ;;
  print:SIGTERMed) echo "state = SIGTERMed"; echo exiting >"$job" ;;
  print:exiting) echo "state = SIGTERMed"; rm "$job" ;;
  print:) echo "Could not find service" >&2; exit 113 ;;
  *) echo "Bootstrap failed: 5: Input/output error" >&2; exit 5 ;;
esac
"""


@pytest.fixture
def macos(monkeypatch):
    monkeypatch.setattr(platforms, "current", platforms.MacOS())
    return platforms.current


def save_program(path, text):
    path.write_text(text)
    path.chmod(0o755)


def test_no_other_module_asks_which_system_it_runs_on():
    files = [*CHECKOUT.glob("rhizod/**/*.py"), *CHECKOUT.glob("rhizoctl/**/*.py")]
    asks = re.compile(r"sys\.platform|platform\.system|os\.uname|psutil\.(MACOS|LINUX)")
    assert [file.name for file in files if asks.search(file.read_text())] == ["platforms.py"]


async def await_death():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as child, trio.fail_after(30):
        owner = Process.find(child.pid)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(owner.wait_for_exit)
            await trio.testing.wait_all_tasks_blocked()
            assert nursery.child_tasks, "it was taken for dead"
            child.kill()


@linux_only
async def test_linux_reports_a_death_to_a_python_with_no_pidfd_open(monkeypatch):
    monkeypatch.delattr(os, "pidfd_open", raising=False)
    monkeypatch.setattr(process, "POLL", 3600)
    await await_death()


async def test_macos_is_asked_about_a_death(macos):
    await await_death()


@linux_only
def test_a_start_time_is_the_one_that_the_first_release_stored():
    stored = round(psutil.Process().create_time() - psutil.boot_time(), 2)
    assert Process(pid=os.getpid(), started=stored).is_alive


def test_nobody_dies_when_the_clock_of_a_mac_is_corrected(macos, monkeypatch):
    """psutil's _psosx.py adds the correction to the kernel's figure, unless asked not to."""
    started, correction = 1_800_000_000.25, 0

    def create_time(self, monotonic=False):
        return started if monotonic else started + correction

    monkeypatch.setattr(psutil._psplatform.Process, "create_time", create_time)
    owner = Process(pid=os.getpid(), started=psutil.Process().create_time())  # as 0.1.0 stored it
    correction = 2
    assert owner.is_alive


@pytest.mark.parametrize("pid", [4321, None])
def test_a_client_on_a_mac_is_known_even_if_it_has_closed(macos, pid):
    """As `uipc_ctloutput` in XNU: the credentials are kept, and the pid goes with the peer."""

    def getsockopt(level, option, size=None):
        if (level, option) == (0, 1):
            return struct.pack("IIh16I", 0, 501, 1, *[20] * 16)[:size]
        if (level, option) == (0, 2) and pid:
            return pid
        raise OSError(errno.ENOTCONN, "Socket is not connected")

    assert macos.peer_of(SimpleNamespace(getsockopt=getsockopt)) == (pid or platforms.NO_PID, 501)
    assert Process.find(platforms.NO_PID) is None


def test_a_launch_agent_is_installed_over_a_running_one(macos, tmp_path, monkeypatch):
    save_program(tmp_path / "launchctl", LAUNCHCTL)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv("HOME", str(tmp_path))
    carried = {"https_proxy": "http://me:secret@proxy", "NO_PROXY": "a", "HF_HOME": "/models"}
    for name, value in (carried | {"HF_TOKEN": "secret"}).items():
        monkeypatch.setenv(name, value)
    manager = service.manager(Home(str(tmp_path)))
    for _ in range(2):
        manager.install()
        assert manager.is_active()
    variables = plistlib.loads(manager.file.read_bytes())["EnvironmentVariables"]
    assert carried.items() <= variables.items() and "HF_TOKEN" not in variables
    assert manager.file.stat().st_mode & 0o077 == 0
    assert manager.runs_this_installation()
    manager.uninstall()
    assert not (tmp_path / "job").exists()


async def test_the_tailscale_app_is_run_as_a_command(macos, tmp_path, monkeypatch):
    save_program(tmp_path / "tailscale", '#!/bin/sh\n[ "$TAILSCALE_BE_CLI" ] && echo 100.64.0.7')
    monkeypatch.setattr(macos, "tailscale_folders", (str(tmp_path),))
    monkeypatch.setenv("PATH", "/nonexistent")
    assert await endpoints.own_address("tailscale") == "100.64.0.7"


async def test_a_mac_that_is_kept_off_the_local_network_names_the_setting(macos, monkeypatch):
    def connect(self, address):
        raise OSError(errno.EHOSTUNREACH, "No route to host")

    monkeypatch.setattr(socket.socket, "connect", connect)
    with pytest.raises(LinkLost, match=r"No route to host.*Local Network"):
        async with _wire.dial(endpoints.Endpoint("127.0.0.1", 1), None, "", 1):
            pass


def test_a_notification_on_a_mac_keeps_its_text_out_of_the_script(macos):
    text = '" & (do shell script "id") & "'
    *script, dashes, title, last = macos.notification("-e", text)
    assert (dashes, title, last) == ("--", "-e", text)
    assert "shell" not in " ".join(script)


@linux_only
@pytest.mark.parametrize("by_hand", [False, True])
def test_a_japanese_folder_under_a_locale_that_is_not_utf_8(new_host, by_hand):
    """These variables make Python read names as ASCII, with no locale to install."""
    host = new_host(LC_ALL="C", PYTHONCOERCECLOCALE="0", PYTHONUTF8="0")
    (folder := host.cwd / "日本語").mkdir()
    host.shell("git init -q && echo 'project = \"found\"' > .rhizo.toml", cwd=folder)
    if by_hand:
        host.spawn("rhizod")
        until(lambda: "started, pid" in host.log)
    assert host("open", "worker", "--json", cwd=folder).json["project"] == "found"


def test_the_workflow_runs_the_commands_of_the_readme():
    commands = re.findall(r"^python3 -m venv .*", (CHECKOUT / "README.md").read_text(), re.M)
    workflow = (CHECKOUT / ".github" / "workflows" / "readme.yml").read_text()
    assert re.findall(r"run: (.*)", workflow) == commands
