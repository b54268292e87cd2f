"""Turning the gateway on and off."""

import secrets
import socket
from pathlib import Path

from rhizod.peers.transport.codes import Code
from tests.peers.support import port_of


def is_listening(endpoint):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port_of(endpoint))) == 0


def test_changes_take_effect_at_once_or_not_at_all(own, refused):
    config = Path(own.home.config, "config.toml")
    assert own.call("gateway.status")["host_id"] is None, "off by default, with no key made"
    config.write_text("# mine\nheartbeat_ttl = 99\n")
    pid, first = own.status["pid"], own.call("gateway.configure", mode="lan", listen="localhost:0")
    assert is_listening(first["listen"]) and first["key_store"] == "file"
    saved = config.read_text()
    assert saved.startswith("# mine\nheartbeat_ttl = 99\n") and first["listen"] in saved

    with socket.create_server(("127.0.0.1", 0)) as taken:
        for change, why in [
            ({"listen": f"127.0.0.1:{taken.getsockname()[1]}"}, "cannot_listen"),
            ({"listen": "127.0.0.1:port"}, "bad_endpoint"),
            ({"advertise": "192.0.2.1:7947"}, "outside_network"),
        ]:
            with refused(why):
                own.call("gateway.configure", **change)
            assert (own.call("gateway.status"), config.read_text()) == (first, saved)

    own.call("gateway.configure", mode="off")
    assert not is_listening(first["listen"])
    config.write_text(saved)
    assert first["listen"] in own("peers", "status").out, "an edit by hand is followed too"
    assert own.status["pid"] == pid

    key = Path(own.home.config, "secrets", "host-key")
    assert key.stat().st_mode & 0o777 == 0o600
    key.write_text("damaged")
    own("daemon", "restart")
    assert "host key is damaged" in own("invite", code=1).err
    assert key.read_text() == "damaged"


def test_tailscale_mode_asks_its_command_for_the_address(own, refused):
    """The stand-in names a loopback address, which is all that can be bound here."""
    own.env["PATH"] = f"{own.folder}:{own.env['PATH']}"

    def stand_in(script):
        (program := own.folder / "tailscale").write_text(
            f'#!/bin/sh\n[ "$*" = "ip -4" ] && {script}\n'
        )
        program.chmod(0o755)

    for script, said in [
        ("echo Logged out. >&2; exit 1", "Logged out"),
        ("echo 10.0.0.1", "10.0.0.1"),
    ]:
        stand_in(script)
        with refused("no_tailscale") as caught:
            own.call("gateway.configure", mode="tailscale")
        assert said in caught.value.message
    assert own.call("gateway.status")["mode"] == "off"

    net = f"127.{secrets.randbelow(255) + 1}.{secrets.randbelow(256)}"  # the port is a fixed one
    stand_in(f"echo {net}.1")
    assert own.call("gateway.configure", mode="tailscale")["listen"] == f"{net}.1:7947"
    stand_in(f"echo {net}.2")
    assert Code.parse(own.call("peers.invite")["code"]).endpoint.host == f"{net}.2"
