import os
import plistlib
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from rhizoctl import service
from rhizoctl.common.home import Home
from tests.support.host import has_ended, until

pytestmark = pytest.mark.slow

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="systemd")
AWKWARD = "my home 100% $HOME"

# Stands in for systemctl: it runs the unit's own command line, and records what it was asked.
SYSTEMCTL = f"""#!{sys.executable}
import os, shlex, signal, socket, subprocess, sys
from pathlib import Path
home, verb = Path.home(), sys.argv[2]
print(verb, file=open(home / "asked", "a"))
pid = home / "service.pid"
if verb in ("start", "restart"):
    text = (home / ".config/systemd/user" / sys.argv[3]).read_text()
    unit = dict(line.split("=", 1) for line in text.splitlines() if "=" in line)
    ready = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    ready.bind("")
    env = dict(each.split("=", 1) for each in shlex.split(unit["Environment"]))
    env |= dict(HOME=str(home), NOTIFY_SOCKET="@" + ready.getsockname()[1:].decode())
    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    pid.write_text(str(subprocess.Popen(shlex.split(unit["ExecStart"][1:]), env=env, **quiet).pid))
    assert ready.recv(99) == b"READY=1"
elif verb in ("stop", "disable"):
    os.kill(int(pid.read_text()), signal.SIGTERM)
    pid.unlink()
sys.exit(verb == "is-active" and not pid.exists())
"""


@pytest.fixture
def awkward(tmp_path, monkeypatch):
    python = tmp_path / AWKWARD / "python"
    python.parent.mkdir()
    python.symlink_to(sys.executable)
    monkeypatch.setattr(sys, "executable", str(python))
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    return Home(str(python.parent))


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd-analyze")
def test_the_unit_passes_verification_with_awkward_paths(awkward, tmp_path):
    unit = tmp_path / "rhizod.service"
    unit.write_text(service.Systemd(awkward).definition())
    assert "Type=notify" in unit.read_text()
    env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "XDG_RUNTIME_DIR": str(tmp_path)}
    verify = ["systemd-analyze", "--user", "verify", "--man=no", unit]
    ran = subprocess.run(verify, env=env, capture_output=True, text=True)
    assert (ran.returncode, "rhizod.service" in ran.stderr) == (0, False), ran.stderr


def test_the_launch_agent(awkward):
    manager = service.Launchd(awkward)
    agent = plistlib.loads(manager.definition().encode())
    assert agent["ProgramArguments"] == [sys.executable, "-P", "-m", "rhizod", "--take-over"]
    assert agent["EnvironmentVariables"]["RHIZO_HOME"] == awkward.root
    assert (agent["Label"], agent["KeepAlive"]) == (manager.file.stem, {"SuccessfulExit": False})


def with_systemctl(host, script):
    (host.folder / "systemctl").write_text(script)
    (host.folder / "systemctl").chmod(0o755)
    host.env["PATH"] = f"{host.folder}:{host.env['PATH']}"


@linux_only
def test_the_service_takes_over_and_later_starts_go_through_it(own):
    with_systemctl(own, SYSTEMCTL)
    listener, auto_started = own.listen("worker"), own.status["pid"]
    installed = own("service", "install", "--json").json
    assert installed["active"]
    first = int((own.folder / "service.pid").read_text())
    assert own.status["pid"] == first != auto_started

    assert not own("service", "stop", "--json").json["active"]
    until(lambda: has_ended(first))
    own("send", "worker", "S", "through the service")
    assert own.status["pid"] == int((own.folder / "service.pid").read_text())
    assert listener.finish().json["body"] == "through the service"
    own("service", "uninstall")
    assert not Path(installed["file"]).exists()


@linux_only
def test_without_a_manager_install_fails_and_leaves_nothing(own):
    with_systemctl(own, "#!/bin/sh\necho Failed to connect to bus >&2; exit 1")
    assert "Failed to connect to bus" in own("service", "install", code=1).err
    assert own("service", "status").text == "The service is not installed."
    assert "service install" in own("service", "start", code=1).err
