"""Recovery from damaged or deleted state."""

import re
import shutil
import signal
from pathlib import Path

import psutil
import pytest

from tests.app.diagnosis.support import altered, check, cure, only
from tests.support.host import bodies, drain, has_ended, send, until


@pytest.fixture
def data(own):
    """The data folder of a stopped daemon that holds one message."""
    send(own.agent("worker"), "worker", "kept")
    own("daemon", "stop")
    return Path(own.home.data)


def follow(host, error, start):
    """Run the command that an error gives."""
    host.shell(re.search(rf"`({re.escape(start)}.*?)`", error)[1])


@pytest.mark.parametrize(
    "tail", [bytes(4096), b"*1\r\n$5\r\nMULTI\r\n*3\r\n$3\r\nSE" + bytes(99)], ids=len
)
def test_a_damaged_end_is_copied_cut_and_reported(own, data, tail):
    (file,) = data.glob("store/**/*.incr.aof")
    file.write_bytes(damaged := file.read_bytes() + tail)
    ran = own("drain", "worker")
    assert bodies(ran.json) == ["kept"]
    assert f"last {len(tail)} of" in own.log
    assert [copy.read_bytes() for copy in data.glob("store/damaged/*")] == [damaged]
    cure(own, only(check(own), "store_repaired", "warning"))
    assert check(own) == {}


def test_a_server_that_cannot_start_is_not_respawned_for_each_call(own, data, refused):
    (base,) = data.glob("store/**/*.base.*")
    base.write_text("garbage")
    error, client = own("who", code=3).err, own.client()
    assert base.name in error
    for _ in range(100):
        with refused("store_unreachable"):
            client.call("store.ping")
    assert own.log.count("started the private server") < 20
    assert base.read_text() == "garbage"
    follow(own, error, "mv ")
    until(lambda: own("ping", code=None).code == 0, "the next try")


def test_a_damaged_local_database_is_named_with_its_loss_and_the_fix(own, data):
    for file in data.glob("local.db*"):
        file.write_bytes(b"garbage!" * 1024)
    error = own("who", code=3).err
    assert f"{data}/local.db is damaged" in error
    assert "pairings" in error
    follow(own, error, "mv ")
    assert bodies(own("drain", "worker").json) == ["kept"]


def test_no_new_secret_is_made_over_existing_data(own, data):
    secret = Path(own.home.config, "secret")
    saved = secret.rename(own.folder / "saved")
    for command in ("who", "get-secret"):
        error = own(command, code=1).err
        assert f"{secret} is gone" in error
    assert not secret.exists()
    own.shell("git init -q && touch a && git add a")
    assert "could not check" in own("hook", "pre-commit").err
    shutil.rmtree(own.cwd / ".git")

    follow(own, error, "(umask")
    own("open", "new", "--prefix", "afresh:")
    saved.replace(secret)
    assert bodies(own("drain", "worker").json) == ["kept"]


def start_watchful_daemon(host):
    daemon = host.spawn(*altered("rhizod.app.control.lifetime", "SELF_CHECK", 0.05, "rhizod"))
    host.await_daemon()
    host.call("store.ping")
    return daemon, host.status["store"]["pid"]


def test_a_daemon_whose_folder_is_deleted_stops_only_its_own_server(own):
    old, old_server = start_watchful_daemon(own)
    old.send_signal(signal.SIGSTOP)
    until(lambda: psutil.Process(old.pid).status() == psutil.STATUS_STOPPED)
    shutil.rmtree(own.home.data)
    send(worker := own.agent("worker"), "worker")
    successor = own.status
    old.send_signal(signal.SIGCONT)
    old.finish()
    assert has_ended(old_server)
    assert own.status == successor
    assert own.redis().ping()
    assert len(drain(worker)) == 1


def test_a_server_whose_files_are_deleted_is_replaced(own):
    _, server = start_watchful_daemon(own)
    Path(own.home.data, "store").rename(own.folder / "elsewhere")
    until(lambda: has_ended(server), "the server to be stopped")
    send(own.agent("worker"), "worker", "kept")
    own("daemon", "restart")
    assert bodies(own("drain", "worker").json) == ["kept"]
