import logging
import shutil
import signal
import stat
import sys
from pathlib import Path

import psutil
import pytest

from rhizoctl.common import __version__
from rhizod.base import logs
from tests.support.host import bodies, has_ended, kill, send, until
from tests.support.servers import CHECKOUT

pytestmark = pytest.mark.slow


def test_twenty_first_commands_start_one_daemon(own):
    commands = [own.start("open", f"agent-{number}") for number in range(20)]
    for command in commands:
        command.finish()
    assert len(own.call("agent.list")) == 20
    assert (own.log.count("rhizod 0"), own.log.count("started the private server")) == (1, 1)
    assert "already running" in own.spawn("rhizod").finish(75).err


def test_status_does_not_start_it(own):
    assert own("daemon", "status", "--json", code=3).json["running"] is False
    assert own("daemon", "stop").text == "The daemon is not running."
    status = own("daemon", "start", "--json").json
    assert (status["version"], status["socket"]) == (__version__, own.home.socket)
    assert psutil.Process(status["store"]["pid"]).ppid() == status["pid"]
    assert "started" in own("daemon", "logs").out


def test_after_a_crash_waiters_reconnect_unseen_and_owners_are_watched_again(own):
    owner = own.owner()
    own.agent("owned", owner=owner)
    listener, asking = (
        own.listen("worker"),
        own.start("request", "owned", "Q", "B", "--raw", "--timeout", "0"),
    )
    (question,) = until(lambda: own.call("mail.peek", agent="owned"))
    kill(own.status["pid"])  # which leaves a stale socket
    own("send", "worker", "S", "after")
    heard = listener.finish()
    assert (heard.json["body"], heard.err.startswith("[RHIZO LIFECYCLE")) == ("after", True)
    own("reply", "--reply-to", question["id"], "--body", "answer", owner=owner)
    assert asking.finish().text == "answer"
    assert own("check-inbox", "owned").text == "1", "the request was not sent twice"
    kill(owner.pid)
    own.await_row("owned", status="STALE")


def test_sigterm_stops_it_cleanly_and_waiters_do_not_restart_it(own):
    daemon = own.spawn("rhizod")
    own.await_daemon()
    listener, server = own.listen("worker"), own.status["store"]["pid"]
    daemon.send_signal(signal.SIGTERM)
    daemon.finish(0)
    assert has_ended(server)
    own("daemon", "status", code=3)
    own("send", "worker", "S", "next morning")
    assert listener.finish().json["body"] == "next morning"


def test_a_newer_client_replaces_the_daemon_and_nothing_is_lost(own):
    old = own.folder / "old"
    for package in ("rhizod", "rhizoctl"):
        shutil.copytree(CHECKOUT / package, old / package)
    version = old / "rhizoctl/common/__init__.py"
    version.write_text(version.read_text().replace(__version__, "0.0.1"))
    as_old = {"PYTHONPATH": str(old)}
    own("open", "worker", env=as_old)
    own("send", "worker", "S", "from before", env=as_old)
    listener, before = own.listen("waiting", env=as_old), own.status
    assert before["version"] == "0.0.1"

    ran = own("drain", "worker")
    assert (bodies(ran.json), "Replacing daemon 0.0.1" in ran.err) == (["from before"], True)
    own("send", "waiting", "S", "from after", env=as_old)
    assert listener.finish().json["body"] == "from after"
    assert own.status["version"] == __version__
    assert has_ended(before["pid"])


def test_a_long_home_path_with_spaces(own):
    own.env["RHIZO_HOME"] = str(own.folder / ("a long name " * 12))
    own("send", "tester", "S", "B")
    assert own("listen").json["body"] == "B"
    assert stat.S_IMODE(Path(own.status["socket"]).parent.stat().st_mode) == 0o700


def test_without_rhizo_home_it_lives_in_the_users_folders(own):
    env = {"RHIZO_HOME": None, "XDG_RUNTIME_DIR": "/nonexistent"}
    try:
        secret = own("get-secret", env=env).text
        assert own("daemon", "status", "--json", env={"RHIZO_HOME": None}).json["running"]
    finally:
        own("daemon", "stop", env=env)
    file = own.folder / ".config/rhizo/secret"
    assert (file.read_text().strip(), stat.S_IMODE(file.stat().st_mode)) == (secret, 0o600)
    assert len(bytes.fromhex(secret)) == 32


def test_an_unusable_home_is_named(rhizo):
    (rhizo.folder / "file").touch()
    assert "/file" in rhizo("who", env={"RHIZO_HOME": str(rhizo.folder / "file")}, code=3).err


def test_the_log_holds_no_message_text(rhizo):
    send(rhizo.agent("worker"), "worker", "xyzzy", subject="xyzzy")
    rhizo("listen", "worker")
    rhizo("send", "nobody", "xyzzy", "xyzzy", code=1)
    assert "xyzzy" not in rhizo.log


def test_the_log_rotates_and_leaves_out_what_exceptions_say(tmp_path, monkeypatch):
    for logger in (logging.getLogger(), logging.getLogger("rhizod")):
        monkeypatch.setattr(logger, "handlers", [])
    logs.start(str(tmp_path / "log"))
    for _ in range(8):
        logging.getLogger("rhizod").info("x" * 1_500_000)
    with pytest.raises(ValueError, match="xyzzy") as caught:
        int("zyx"[::-1] + "zy")
    logging.getLogger("rhizod").error("failed", exc_info=ExceptionGroup("xyzzy", [caught.value]))
    logging.getLogger("rhizod").handlers[0].close()
    assert sorted(file.name for file in tmp_path.iterdir()) == ["log", "log.1", "log.2"]
    text = (tmp_path / "log").read_text()
    assert ("ValueError" in text, "xyzzy" in text) == (True, False)


def test_the_client_loads_nothing_heavy(rhizo):
    ran = rhizo.spawn(
        sys.executable, "-X", "importtime", "-m", "rhizoctl", "send", "tester", "S", "B"
    ).finish()
    loaded = {line.split("|")[-1].strip() for line in ran.err.splitlines()}
    assert "rhizoctl.client" in loaded
    assert not loaded & {"rhizod", "trio", "redis", "pydantic", "rich", "textual"}
