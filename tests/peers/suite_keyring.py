"""The host key, with GNOME Keyring as a real Secret Service on a D-Bus of the test's own."""

import os
from pathlib import Path
from unittest import mock

import pytest

from rhizoctl.common.home import Home
from tests.conftest import assert_no_errors
from tests.peers.support import await_state, open_gateway
from tests.support.host import Host, kill, until

# With no service folders, nothing is started on demand: neither a keyring nor a prompt.
BUS = """<busconfig><type>session</type><listen>unix:path={}</listen>
<policy context="default"><allow send_destination="*"/><allow receive_sender="*"/><allow own="*"/>
</policy></busconfig>"""
SERVICE = "org.freedesktop.secrets"
LOGIN = "/org/freedesktop/secrets/collection/login"
FOLLOW_ITSELF = """
git init -qb main && git -c user.name=Pat -c user.email=pat@example.com commit -q --allow-empty -m A
git remote add origin "$PWD"
printf 'land.branch = "agents"\\nland.upstream = "origin/main"\\n' > .rhizo.toml
rhizoctl config trust
"""


class Desktop(Host):
    """A throwaway HOME and no RHIZO_HOME, since that would rule the keyring out."""

    def __init__(self):
        super().__init__(RHIZO_HOME=None)
        self.secrets = Path(self.home.config, "secrets")

    @property
    def home(self):
        with mock.patch.dict(os.environ, {"HOME": str(self.folder)}, clear=True):
            return Home()

    def start_bus(self):
        (config := self.folder / "bus.conf").write_text(BUS.format(self.folder / "bus"))
        bus = self.spawn("dbus-daemon", "--config-file", config, "--nofork", "--print-address")
        self.env["DBUS_SESSION_BUS_ADDRESS"] = bus.stdout.readline().decode().strip()

    def log_in(self):
        """Start the keyring, unlocked."""
        flags = ("--foreground", "--unlock", "--components=secrets")
        self.keyring = self.spawn("gnome-keyring-daemon", *flags)
        self.keyring.stdin.write(b"made-up password")
        self.keyring.stdin.close()
        locked = ("string:org.freedesktop.Secret.Collection", "string:Locked")
        until(lambda: "false" in self._ask(LOGIN, "DBus.Properties.Get", *locked))

    def lock(self):
        root = "/org/freedesktop/secrets"
        assert LOGIN in self._ask(root, "Secret.Service.Lock", f"array:objpath:{LOGIN}")

    def _ask(self, path, method, *arguments):
        flags = ("--session", "--print-reply", f"--dest={SERVICE}")
        asking = self.spawn("dbus-send", *flags, path, f"org.freedesktop.{method}", *arguments)
        return asking.finish(None).out

    def open_gateway(self):
        self("setup", "--gateway-mode", "lan", "--gateway-listen", "127.0.0.1:0")
        return self.gateway()

    def gateway(self):
        return self("peers", "status", "--json", code=None).json

    def files_with_a_key(self):
        files = (path for path in self.folder.rglob("*") if path.is_file())
        return [path for path in files if b"PRIVATE KEY" in path.read_bytes()]


@pytest.fixture
def desktop():
    with Desktop() as host:
        yield host
        assert_no_errors(host.log)


def test_an_unlocked_keyring_holds_the_key_and_a_locked_one_never_causes_a_new_one(desktop, own):
    desktop.start_bus(), desktop.log_in()
    first = desktop.open_gateway()
    assert first["key_store"] == "keyring" and not desktop.files_with_a_key()
    assert "PRIVATE KEY" in desktop.shell("python -m keyring get rhizo host-key").out
    open_gateway(own, "colleague")
    desktop("join", own.call("peers.invite", name="desktop")["code"])

    for shut in (desktop.lock, lambda: kill(desktop.keyring.pid)):
        shut()
        desktop("daemon", "restart")
        assert "Unlock the keyring" in desktop("invite", code=1).err
        assert desktop.gateway()["host_id"] is None and not desktop.files_with_a_key()
        desktop("send", "tester", "local mail", "still works")
    await_state(own, "desktop", "disconnected")

    desktop.log_in()
    await_state(own, "desktop", "connected")  # with no command and no restart
    assert desktop.gateway() == first


def test_a_forges_token_goes_in_the_keyring_and_a_locked_one_names_the_fix(desktop):
    desktop.start_bus(), desktop.log_in()
    desktop.shell(FOLLOW_ITSELF, env={"GH_TOKEN": "made-up"})
    assert [file.suffix for file in desktop.secrets.iterdir()] == [".keyring"]
    desktop.lock()
    desktop("daemon", "restart")
    assert "Unlock it, or run" in desktop("land", "sync", code=1).err
    desktop("land", "sync", env={"GH_TOKEN": "made-up"})


@pytest.mark.parametrize("situation", ["no bus", "no service", "locked"])
def test_with_no_usable_keyring_a_new_key_goes_in_a_private_file_and_stays(desktop, situation):
    if situation != "no bus":
        desktop.start_bus()
    if situation == "locked":
        desktop.log_in(), desktop.lock()
    first = desktop.open_gateway()
    assert first["key_store"] == "file"
    assert desktop.files_with_a_key() == [desktop.secrets / "host-key"]
    assert (desktop.secrets / "host-key").stat().st_mode & 0o777 == 0o600

    if situation == "no service":
        desktop.log_in()
    desktop("daemon", "restart")
    assert desktop.gateway() == first
