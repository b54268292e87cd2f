"""`doctor` on the daemon, settings, store and peers. Each fault is real, and its fix is run."""

import os
import re
import signal
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from tests.app.diagnosis.support import altered, check, cure, doctor, only
from tests.client.cli.test_service import SYSTEMCTL, linux_only, with_systemctl
from tests.peers.support import await_state, open_gateway, pair_up
from tests.support.host import Host, drain, has_ended, send, until
from tests.support.servers import CHECKOUT, RedisServer, documented_user, free_port

pytestmark = pytest.mark.slow


def test_a_new_home_is_healthy_and_its_daemon_is_then_broken_in_each_way(own):
    report = own("doctor").out
    checks = re.findall(r"^ok +(\w+)", report, re.MULTILINE)
    assert (
        " ".join(checks)
        == "daemon socket service config secret store quarantine peers guard harnesses"
    )
    assert "just been started" in report
    assert "(private) syncs every write" in report

    pid = own.status["pid"]
    os.kill(pid, signal.SIGSTOP)
    try:
        impatient = altered("rhizoctl.client", "_GREETING_TIMEOUT", 0.2)
        stuck = only(doctor(own, code=3, program=impatient), "daemon_stuck", "failure")
        assert stuck["command"] == f"kill -9 {pid}"

        Path(own.home.socket).unlink()  # while it is frozen, so that it cannot bind it again
        hasty = altered("rhizoctl.cli.daemon_checks", "STARTS_WITHIN", 0)
        cure(own, only(doctor(own, code=3, program=hasty), "socket_missing", "failure"))
    finally:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGCONT)
    until(lambda: has_ended(pid))

    old = own.spawn(*altered("rhizoctl.common", "__version__", "0.0.1", "rhizod"))
    until(lambda: "rhizod 0.0.1 started" in own.log)
    finding = only(doctor(own, code=1), "daemon_version", "failure")
    assert old.poll() is None, "looking changed it"
    cure(own, finding)
    assert doctor(own, code=0) == {}
    outdated = altered("rhizoctl.common", "__version__", "0.0.1")
    only(doctor(own, code=0, program=outdated), "client_outdated", "warning")


def test_a_daemon_that_cannot_start_and_a_socket_that_cannot_be_used(own):
    Path(own.home.data, "local.db").mkdir(parents=True)
    assert "database" in only(doctor(own, code=3), "daemon_failed", "failure")["message"]
    Path(own.home.run).rename(own.folder / "elsewhere")
    Path(own.home.run).symlink_to(own.folder / "elsewhere")
    only(doctor(own, code=3), "socket_blocked", "failure")


@linux_only
def test_the_service(own):
    with_systemctl(own, SYSTEMCTL)
    unit = Path(own("service", "install", "--json").json["file"])
    text = unit.read_text()
    (own.folder / "service.pid").unlink()  # the manager no longer runs this daemon
    cure(own, only(doctor(own, code=0), "service_inactive", "warning"))
    until(lambda: own.status["pid"] == int((own.folder / "service.pid").read_text()))
    unit.write_text(text.replace(sys.executable, "/bin/sh"))
    only(doctor(own, code=0), "service_elsewhere", "warning")
    unit.write_text("[Service]\n")
    only(doctor(own, code=1), "service_damaged", "failure")
    unit.write_text(text.replace(sys.executable, "/gone 100%%/python"))
    stale = only(doctor(own, code=1), "program_missing", "failure")
    assert "/gone 100%/python" in stale["message"]
    cure(own, stale)
    assert doctor(own, code=0) == {}


def test_settings(rhizo):
    settings = rhizo.cwd / ".rhizo.toml"
    settings.write_text("project = [")
    assert ".rhizo.toml" in only(check(rhizo), "config_invalid", "failure")["message"]
    only(check(rhizo, "anyone"), "config_invalid", "failure")
    settings.write_text('agent_name = "x"')
    cure(rhizo, only(check(rhizo), "config_untrusted", "failure"))
    assert check(rhizo) == {}


def test_the_secret(rhizo):
    secret = rhizo.folder / "it's secret"
    rhizo.env["RHIZO_SECRET_FILE"] = str(secret)
    assert check(rhizo) == {}
    good = secret.read_text()

    secret.chmod(0o644)
    cure(rhizo, only(check(rhizo), "secret_exposed", "failure"))
    assert check(rhizo) == {}
    secret.write_text("hunter2")
    problems = check(rhizo)
    assert problems.keys() == {"secret_weak", "secret_mismatch"}
    assert "hunter2" not in str(problems)
    secret.write_text("\n")
    only(check(rhizo), "secret_unreadable", "failure")
    secret.unlink()
    only(check(rhizo), "secret_missing", "failure")
    secret.write_text(good)


def test_quarantined_mail(rhizo):
    worker = rhizo.agent("worker")
    sent = send(worker, "worker")
    rhizo.redis().hset(rhizo.key("mail"), f"worker {sent['id']}", "tampered")
    assert drain(worker) == []
    only(check(rhizo), "mail_quarantined", "warning")
    worker.call("quarantine.purge")
    assert check(rhizo) == {}


@pytest.fixture(scope="module")
def daemon():
    """A host with a separate daemon, since a daemon keeps retrying servers that are gone."""
    with Host() as host:
        yield host


def using(daemon, url):
    daemon.env["RHIZO_REDIS_URL"] = url
    return daemon


def test_a_server_that_can_lose_mail(daemon):
    with RedisServer() as server:
        host = using(daemon, server.url)
        assert check(host) == {}
        admin = host.redis()
        admin.config_set("maxmemory-policy", "allkeys-lru")
        only(check(host), "store_evicts", "warning")
        admin.config_set("maxmemory", "1gb")
        cure(host, only(check(host), "store_evicts", "failure"))
        admin.config_set("appendfsync", "no")
        cure(host, only(check(host), "store_no_sync", "warning"))
        admin.config_set("appendonly", "no")
        only(check(host), "store_not_durable", "warning")

        admin.config_set("maxmemory", 1)
        cure(host, check(host)["store_nearly_full"])
        assert "store_nearly_full" not in check(host)
        admin.config_set("maxmemory", 1)
        host.env["RHIZO_PROJECT"] = "newcomer"
        only(check(host), "store_full", "failure")
        del host.env["RHIZO_PROJECT"]


@pytest.mark.parametrize("block", ["renamed", "forbidden"])
def test_where_config_is_blocked(daemon, block):
    how = ["--rename-command", "CONFIG", ""] if block == "renamed" else documented_user("pw")
    unsafe = ["--maxmemory", "1gb", "--maxmemory-policy", "volatile-lru", "--appendonly", "no"]
    with RedisServer(*how, *unsafe) as server:
        url = server.url.replace("//", "//rhizo:pw@") if block == "forbidden" else server.url
        problems = check(using(daemon, url))
    assert problems.keys() == {"store_evicts", "store_not_durable"}
    assert "pw@" not in str(problems)
    assert " ERROR " not in daemon.log


def test_a_server_that_keeps_us_out(daemon):
    with RedisServer(*documented_user("pw")) as server:
        admin = using(daemon, server.url).redis()
        host = using(daemon, server.url.replace("//", "//rhizo:pw@"))
        assert "appendfsync cannot be read" in host("doctor").out
        admin.execute_command("ACL", "SETUSER", "rhizo", "-info", "resetchannels")
        problems = check(host)
        assert problems.keys() == {"store_unchecked", "store_no_pubsub"}
        for finding in problems.values():
            cure(host, finding)
        assert check(host) == {}
        only(
            check(using(daemon, server.url.replace("//", "//rhizo:no@"))), "store_denied", "failure"
        )
    host = using(daemon, f"redis://127.0.0.1:{free_port()}")
    only(doctor(host, code=3), "store_unreachable", "failure")


def test_peers(new_host):
    alice, bob = new_host(), new_host()
    gateway = open_gateway(alice, "alice")
    open_gateway(bob, "bob")
    pair_up(alice, bob)
    listener = bob.listen("far")
    assert check(alice) == check(alice, "far@bob") == {}
    only(check(alice, "nobody@bob"), "agent_unknown", "failure")
    assert "'bob'" in only(check(alice, "far@bbo"), "agent_unknown", "failure")["fix"]

    listener.kill()
    bob("daemon", "stop")
    await_state(alice, "bob", "disconnected")
    send(alice.agent("lead"), "far@bob")
    assert "1 in the outbox" in only(check(alice), "peer_disconnected", "warning")["message"]
    only(check(alice, "far@bob"), "peer_disconnected", "failure")

    config = Path(bob.home.config, "config.toml")
    config.write_text(re.sub(r"127.0.0.1:\d+", gateway["listen"], config.read_text()))  # in use
    await_state(bob, "alice", "connected")
    only(check(bob), "gateway_down", "failure")
    bob.call("peers.revoke", host="alice")
    await_state(alice, "bob", "revoked")
    only(check(alice), "peer_revoked", "warning")


def test_every_code_is_tested_and_documented():
    def text_of(*patterns):
        return "".join(file.read_text() for each in patterns for file in CHECKOUT.glob(each))

    source = text_of("rhizod/app/diagnosis/*.py", "rhizoctl/cli/daemon_checks.py")
    codes = set(re.findall(r'\b(?:warning|failure|found)\(\s*"(\w+)"', source))
    manual, tests = (
        text_of("docs/guides/troubleshooting.md"),
        text_of("tests/**/test_*.py", "tests/**/suite_*.py"),
    )
    assert codes == set(re.findall(r"^\| `(\w+)` \| [FW]", manual, re.MULTILINE))
    assert [code for code in codes if f'"{code}"' not in tests] == []
