"""The private server, and servers of the user's own."""

import signal
from pathlib import Path

import psutil
import pytest

from tests.support.host import PROGRAMS, bodies, drain, has_ended, kill, send, until
from tests.support.servers import RedisServer, free_port, tls_options

pytestmark = pytest.mark.slow


def test_the_private_server_is_durable_private_revived_adopted_and_stopped(own):
    send(own.agent("worker"), "worker", "kept")
    config = own.redis().config_get("*")
    assert (config["port"], config["appendfsync"], config["maxmemory-policy"]) == (
        "0",
        "always",
        "noeviction",
    )
    listener, first = own.listen("other"), own.status["store"]["pid"]
    kill(first)
    own("send", "other", "S", "after the crash")
    assert listener.finish().json["body"] == "after the crash"

    second = own.status["store"]["pid"]
    kill(own.status["pid"])
    assert bodies(own("drain", "worker").json) == ["kept"]
    assert first != second == own.status["store"]["pid"]
    own("daemon", "stop")
    assert has_ended(second)


def test_durability_is_a_setting_of_the_daemon(own):
    Path(own.home.config).mkdir()
    Path(own.home.config, "config.toml").write_text('durability = "everysec"')
    own("ping")
    assert own.redis().config_get("appendfsync") == {"appendfsync": "everysec"}


def test_with_no_server_program_one_is_fetched_once_with_progress(new_host):
    host = new_host(PATH=str(PROGRAMS))
    assert "Downloading" in host("ping").err
    assert psutil.Process(host.status["store"]["pid"]).exe().startswith(host.home.data)
    assert host("daemon", "restart").err == ""


@pytest.mark.parametrize(
    ("env", "cause"),
    [
        ({"RHIZO_FETCH_SERVER": "false"}, "fetch_server is off"),
        ({"HTTPS_PROXY": f"http://127.0.0.1:{free_port()}"}, "fetching failed"),
    ],
    ids=["off", "offline"],
)
def test_without_a_server_the_error_names_the_install_command(new_host, env, cause):
    error = new_host(PATH=str(PROGRAMS), **env)("who", code=3).err
    assert cause in error
    assert "install" in error.splitlines()[-1]


def test_waiters_ride_out_a_servers_absence(own):
    with RedisServer() as server:
        own.env["RHIZO_REDIS_URL"] = server.url.replace("redis", "valkey")
        listener = own.listen("worker")
        server.kill()
        assert "Cannot reach Redis" in own("who", code=3).err
        server.start()
        own("send", "worker", "S", "back again")
        assert listener.finish().json["body"] == "back again"
        assert own.status["store"] == {"url": own.env["RHIZO_REDIS_URL"], "pid": None}


def test_agents_and_waiters_survive_lost_scripts_and_lost_data(own):
    own.agent("owned", "qa", owner=own.owner())
    listener = own.listen("waiting")
    own.redis().script_flush()
    own.redis().flushall()
    own.await_row("owned", status="ACTIVE", tags=["default", "qa"])
    own.await_row("waiting", status="ACTIVE", listener="LISTENING")
    own("send", "waiting", "S", "anew")
    assert listener.finish().json["body"] == "anew"


def test_a_daemon_that_slept_past_its_heartbeats_loses_no_agent(own):
    own.env["RHIZO_HEARTBEAT_TTL"] = "1"
    worker, server = own.agent("worker", owner=own.owner()), own.redis()
    sent = send(worker, "worker")["id"]
    drain(worker, settle=False)
    listener, daemon = own.listen("waiting"), psutil.Process(own.status["pid"])
    daemon.send_signal(signal.SIGSTOP)
    server.blpop("nothing", timeout=2)  # the server's clock runs on
    daemon.send_signal(signal.SIGCONT)
    own.await_row("worker", status="ACTIVE")
    own("send", "waiting", "S", "awake")
    assert listener.finish().json["body"] == "awake"
    assert own.state_of(sent) == "delivered"


def test_a_private_server_that_hangs_fails_calls_and_mixes_up_no_replies(own, refused):
    worker, server = own.agent("worker"), psutil.Process(own.status["store"]["pid"])
    server.send_signal(signal.SIGSTOP)
    try:
        with refused("store_unreachable"):
            send(worker, "worker", "in doubt", id="first")
    finally:
        server.send_signal(signal.SIGCONT)
    assert send(worker, "worker", "in doubt", id="first")["inbox_depth"] == 1
    assert send(worker, "worker", "second")["inbox_depth"] == 2
    assert bodies(drain(worker)) == ["in doubt", "second"]


def test_a_full_server_refuses_and_stores_nothing(own, refused):
    worker = own.agent("worker")
    own.redis().config_set("maxmemory", 1)
    with refused("store_full"):
        send(worker, "worker")
    own.redis().config_set("maxmemory", 0)
    assert drain(worker) == []


def test_a_wrong_url_fails_at_once_and_shows_no_password(rhizo):
    url = f"redis://me:hunter2@127.0.0.1:{free_port()}"
    ran = rhizo("ping", "-u", url, code=3, env={"RHIZO_CLUSTER": None})
    assert "me:***@" in ran.err
    assert "hunter2" not in ran.err + rhizo("config", "show", "-u", url).out + rhizo.log
    assert "must begin with redis://" in rhizo("ping", "-u", "localhost:6379", code=2).err


def test_tls_with_a_user_and_password_also_after_a_restart(own):
    pem, port = own.folder / "tls.pem", free_port()
    users = ["--user", "default", "off", "--user", "me", "on", ">p@ss", "~*", "&*", "+@all"]
    with RedisServer(*tls_options(pem, port), *users):
        base, trusting = f"valkeys://me:p%40ss@127.0.0.1:{port}", f"?ssl_ca_certs={pem}"
        assert "CERTIFICATE_VERIFY_FAILED" in own("ping", "-u", base, code=3).err
        assert "refused us" in own("ping", "-u", base.replace("ss@", "x@") + trusting, code=3).err
        own.env["RHIZO_REDIS_URL"], owner = base + trusting, own.owner()
        own("open", "worker", owner=owner)
        kill(own.status["pid"])
        kill(owner.pid)
        own("config", "path")  # starts the daemon, and gives it no reason to reach the server
        server, alive = own.redis(), own.key("alive")
        until(lambda: server.zscore(alive, "worker") is None, "the death to be noticed")
    assert b"p%40ss" not in b"".join(file.read_bytes() for file in Path(own.home.data).glob("*.*"))
