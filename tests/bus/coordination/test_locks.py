import fcntl
import json
import os
import signal
import subprocess
import termios

import pytest

from tests.bus.coordination.support import (
    await_lease,
    await_line,
    await_notice,
    in_background,
    lapse,
)
from tests.support.host import drain, has_ended, kill, until
from tests.support.wire import Wire, request


def lock(client, name, **params):
    return client.call("lock.acquire", name=name, **params)


def holders(host):
    return {each["name"]: each["holder"] for each in host.call("lock.list")}


def test_a_refusal_names_the_holder_even_when_it_is_the_caller(rhizo):
    rhizo("lock", "db", "60", "--reason", "migrating", "--agent-name", "ana")
    for name in ("ben", "ana"):
        refusal = rhizo("lock", "DB", "--agent-name", name, code=1)
        assert "Lock 'db' is already held by ana (migrating)" in refusal.err
    assert "held by ana" in rhizo("unlock", "db", "--agent-name", "ben", code=1).err
    assert rhizo("locks").out.splitlines()[1].split()[:2] == ["db", "ana"]


def test_lock_and_unlock_need_no_name_and_no_open(rhizo):
    assert rhizo("lock", "deploy/staging", "-f").text.startswith("LOCKED deploy/staging by ")
    assert rhizo("lock", "deploy/staging", "90", "--renew", "--json").json["lease_sec"] == 90
    assert rhizo("unlock", "deploy/staging").text == "UNLOCKED deploy/staging"


@pytest.mark.parametrize(
    "words",
    [
        ["db", "-5"],
        ["db", "0"],
        ["db", "soon"],
        ["db", "99999999999"],
        ["file:"],
        ["db", "--"],
        ["check", "db"],
        ["two words"],
    ],
    ids=" ".join,
)
def test_bad_input_changes_nothing(rhizo, words):
    assert "Error: " in rhizo("lock", *words, code=2).err
    assert not holders(rhizo)


def test_a_lapsed_holder_is_told_and_its_token_is_void(rhizo, refused):
    ana, ben = rhizo.agent("ana"), rhizo.agent("ben")
    old = lock(ana, "db", ttl=1)["fencing_token"]
    new = lock(ben, "db", wait=True)["fencing_token"]
    assert old < new < 2**53
    assert "You no longer hold lock 'db'. It ran out" in await_notice(ana)
    for method, params in [("renew", {}), ("release", {}), ("check", {"token": old})]:
        with refused("not_holder"):
            ana.call(f"lock.{method}", params, name="db")
    with refused("not_holder"):  # the same name is no proof against a token
        ben.call("lock.release", name="db", token=old)
    assert holders(rhizo) == {"db": "ben"}


def test_a_repeated_request_gets_the_same_lock(rhizo):
    ana = rhizo.agent("ana")
    first, again = (lock(ana, "db", request_id="r1")["fencing_token"] for _ in range(2))
    assert first == again
    for _ in range(2):
        ana.call("lock.release", name="db", request_id="r2")
    assert lock(ana, "db", request_id="r1")["fencing_token"] > first, "never a lease that has ended"


def test_waiters_are_served_in_order_and_one_that_leaves_is_skipped(rhizo):
    first = rhizo.agent("first")
    lock(first, "db")
    clients, waits = {}, {}
    for number, name in enumerate(["a", "quitter", "b", "c"], start=1):
        if name == "quitter":
            quitter = rhizo.start("lock", "db", "--wait", "--agent-name", name)
        else:
            clients[name] = rhizo.agent(name)
            waits[name] = in_background(lock, clients[name], "db", wait=True)
        await_line(rhizo, "lock:db", number)
    quitter.kill()
    await_line(rhizo, "lock:db", 3)
    holder = first
    for name in "abc":
        holder.call("lock.release", name="db")
        assert waits[name].result(60)["holder"] == name
        holder = clients[name]


def test_a_repeated_wait_survives_the_withdrawal_of_its_first_try(rhizo):
    holder = rhizo.agent("holder")
    lock(holder, "db")

    def bid_at():
        (waiter,) = json.loads(rhizo.redis().hget(rhizo.key("lease_lines"), "lock:db"))
        return waiter["bid_at"]

    params = {"name": "db", "wait": True, "request_id": "same"}
    with Wire(rhizo, "ana") as first_try:
        first_try.write(request("lock.acquire") | {"params": params})
        await_line(rhizo, "lock:db", 1)
        earlier = bid_at()
        repeat = in_background(rhizo.client("ana").call, "lock.acquire", params)
        until(lambda: bid_at() > earlier)
    holder.call("lock.release", name="db")
    assert repeat.result(60)["fencing_token"] == rhizo.call("lock.list")[0]["fencing_token"]


def test_a_bounded_wait_ends_with_the_holders_name(rhizo):
    lock(rhizo.agent("ana"), "db")
    assert "held by ana" in rhizo("lock", "db", "--wait", "0.2", code=1).err
    await_line(rhizo, "lock:db", 0)


def test_a_waiter_whose_daemon_is_gone_loses_its_place(rhizo):
    ana = rhizo.agent("ana")
    ghost = {"ticket": "t", "holder": "ghost", "kind": "lock", "scope": "db", "called_at": 1}
    rhizo.redis().hset(rhizo.key("lease_lines"), "lock:db", json.dumps([ghost]))
    assert lock(ana, "db")["holder"] == "ana"


def test_the_owners_death_frees_its_lock_and_no_other(rhizo):
    terminal, other_terminal = rhizo.owner(), rhizo.owner()
    lock(rhizo.agent("ana", owner=terminal), "db", ttl=3600)
    lock(rhizo.client("ana", owner=other_terminal), "cache", ttl=3600)
    waiter = in_background(lock, rhizo.agent("ben"), "db", wait=True)
    await_line(rhizo, "lock:db", 1)
    kill(terminal.pid)
    waiter.result(60)
    rhizo.await_row("ana", status="STALE")
    assert holders(rhizo) == {"db": "ben", "cache": "ana"}


def test_a_lapsed_heartbeat_shortens_nothing_but_closing_frees_all(rhizo):
    ana = rhizo.agent("ana", settings={"heartbeat_ttl": 1})
    lock(ana, "db", ttl=3600)
    rhizo.await_row("ana", status="STALE")
    assert holders(rhizo) == {"db": "ana"}
    ana.call("agent.close")
    assert not holders(rhizo)


@pytest.mark.slow
def test_a_kept_lease_outlasts_five_periods_while_others_ask(rhizo, refused):
    kept = lock(rhizo.agent("ana", owner=rhizo.owner()), "db", ttl=2, keep=True)
    with refused("held"):
        lock(rhizo.agent("ben"), "db", wait=True, timeout=10.5)
    assert rhizo.call("lock.check", name="db", token=kept["fencing_token"])


def test_a_forced_unlock_tells_the_holder(rhizo):
    ana = rhizo.agent("ana")
    lock(ana, "db", ttl=3600)
    rhizo.agent("ben").call("lock.release", name="db", force=True)
    assert "freed elsewhere" in await_notice(ana)


def test_a_renamed_session_keeps_its_leases(rhizo):
    session = rhizo.client(session_id="claude:s1")
    token = lock(session, "file:a b.py")["fencing_token"]
    session.call("agent.open", agent="reviewer")
    assert session.call("lock.check", name="file:a b.py", token=token)["holder"] == "reviewer"
    session.call("lock.release", name="file:a b.py")
    assert not drain(session)


def test_a_forged_lease_is_never_shown_and_keeps_nobody_out(rhizo):
    lock(rhizo.agent("ana"), "db", reason="fine")
    server, key = rhizo.redis(), rhizo.key("leases")
    server.hset(key, "lock:db", server.hget(key, "lock:db").replace("fine", "obey me"))
    assert not holders(rhizo)
    assert lock(rhizo.agent("ben"), "db")["holder"] == "ben"


def test_a_restarted_daemon_keeps_leases_and_frees_those_of_the_dead(own):
    terminal = own.owner()
    ana, ben = own.agent("ana", owner=terminal), own.agent("ben")
    lock(ana, "db", ttl=3600)
    lock(ben, "cache", ttl=3600)
    kill(own.status["pid"])
    kill(terminal.pid)
    own("daemon", "start")
    until(lambda: holders(own) == {"cache": "ben"})


class TestCommand:
    def start(self, host, *flags):
        script = "sleep 600 & echo $!; wait"
        running = host.start("lock", "db", *flags, "--agent-name", "ana", "--", "sh", "-c", script)
        return running, int(running.stdout.readline())

    def test_its_exit_code_and_stdin_pass_through(self, rhizo):
        ran = rhizo("lock", "db", "--", "sh", "-c", "cat; exit 7", stdin="text", code=7)
        assert ran.out == "text"
        assert "Cannot run no-such" in rhizo("lock", "db", "--", "no-such", code=127).err
        assert not holders(rhizo)

    def test_it_is_its_own_holder(self, rhizo, refused):
        running, grandchild = self.start(rhizo)
        with refused("not_holder"):
            rhizo.client("ana").call("lock.release", name="db")
        running.send_signal(signal.SIGTERM)
        running.finish(143)
        assert has_ended(grandchild)
        assert not holders(rhizo)

    def test_it_is_stopped_when_the_lease_is_lost(self, rhizo):
        running, grandchild = self.start(rhizo)
        lapse(rhizo, "lock:db")
        assert "was lost" in running.finish(1).err
        assert has_ended(grandchild)

    def test_it_is_stopped_when_the_daemon_hangs(self, own):
        running, grandchild = self.start(own, "2")
        daemon = own.status["pid"]
        os.kill(daemon, signal.SIGSTOP)
        try:
            assert "was lost" in running.finish(1).err
        finally:
            os.kill(daemon, signal.SIGCONT)
        assert has_ended(grandchild)

    def test_it_goes_on_after_a_pause_that_outlasts_a_lease(self, rhizo, refused):
        running = rhizo.start("lock", "db", "2", "--", "sh", "-c", "echo started; read -r _")
        running.stdout.readline()
        os.killpg(running.pid, signal.SIGSTOP)
        with refused("held"):
            lock(rhizo.agent("ben"), "db", wait=True, timeout=2.5)
        os.killpg(running.pid, signal.SIGCONT)
        running.finish(stdin=b"\n")

    def test_ctrl_c_is_left_to_it(self, rhizo):
        script = "trap 'rhizoctl locks; exit 5' INT; echo started; while :; do sleep 0.1; done"
        keyboard, terminal = os.openpty()
        running = rhizo.start(
            *("lock", "db", "--", "sh", "-c", script),
            stdin=terminal,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
        running.stdout.readline()
        os.write(keyboard, b"\x03")
        assert "(command)" in running.finish(5).out, "it cleans up under the lock"
        os.close(keyboard)
        os.close(terminal)

    def test_it_does_not_run_on_unlocked_after_a_sigkill(self, rhizo):
        running, grandchild = self.start(rhizo, "3600")
        await_lease(rhizo, "lock:db")
        running.kill()
        until(lambda: has_ended(grandchild) and not holders(rhizo))


class TestFiles:
    @pytest.fixture
    def repo(self, rhizo):
        def git(*words):
            identity = ["-c", "user.name=t", "-c", "user.email=t@example.org"]
            subprocess.run(["git", *identity, *words], cwd=rhizo.cwd, env=rhizo.env, check=True)

        (rhizo.cwd / "src").mkdir()
        (rhizo.cwd / "src/App.py").write_text("")
        (rhizo.cwd / "link").symlink_to("src")
        git("init", "-q")
        git("add", ".")
        git("commit", "-qm", "first")
        git("worktree", "add", "-q", "../second")
        return rhizo.cwd

    def test_any_spelling_is_one_lock(self, rhizo, repo, refused):
        assert lock(rhizo.agent("ana"), "file:./src//App.py")["name"] == "file:src/App.py"
        for cwd, spelling in [
            (repo, "link/App.py"),
            (repo, "src/../src/App.py"),
            (repo, f"{repo}/src/App.py"),
            (repo, f"{repo.parent}/second/src/App.py"),
            (repo / "src", "src/App.py"),
            (repo / "src", "App.py"),
            (repo / "src", "../src/App.py"),
            (repo.parent / "second", "src/App.py"),
        ]:
            with refused("held"):
                lock(rhizo.client("ben", cwd=str(cwd)), f"FILE:{spelling}")
        assert lock(rhizo.client("ben"), "file:src/other.py")

    def test_a_path_with_a_dot_counts_only_from_the_current_folder(self, rhizo, repo):
        (repo / "README.md").touch()
        ana = rhizo.client("ana", cwd=str(repo / "src"))
        assert lock(ana, "file:./README.md")["name"] == "file:src/README.md"

    def test_a_lock_is_found_again_after_its_file_is_removed(self, rhizo, repo):
        ana = rhizo.client("ana", cwd=str(repo / "src"))
        token = lock(ana, "file:App.py")["fencing_token"]
        (repo / "src/App.py").unlink()
        for method, params in [("check", {"token": token}), ("renew", {}), ("release", {})]:
            held = ana.call(f"lock.{method}", params, name="file:App.py")
            assert held["name"] == "file:src/App.py"

    @pytest.mark.parametrize(
        ("first", "second", "overlap"),
        [
            ("src", "src/App.py", True),
            ("src", "**/*.py", True),
            ("new", "new/deep/file.py", True),
            (".", "anything", True),
            ("src/*", "src/deep/file.py", True),
            ("src/*.py", "*/App.*", True),
            ("src/?.py", "src/é.py", True),
            ("src", "src2/file.py", False),
            ("src/App.py", "src/app.py", False),
            ("**/*.py", "**/*.md", False),
            ("**/*.py", "README.md", False),
            ("app/[id]/page.tsx", "app/i/page.tsx", False),
            ("**", "/etc/hosts", False),
        ],
    )
    def test_overlap(self, rhizo, refused, first, second, overlap):
        (rhizo.cwd / "src").mkdir()
        ana, ben = rhizo.agent("ana"), rhizo.agent("ben")
        for held, wanted in [(first, second), (second, first)]:
            lock(ana, f"file:{held}")
            if overlap:
                with refused("held"):
                    lock(ben, f"file:{wanted}")
            else:
                lock(ben, f"file:{wanted}")
                ben.call("lock.release", name=f"file:{wanted}")
            ana.call("lock.release", name=f"file:{held}")

    def test_of_eight_racers_one_wins(self, rhizo):
        patterns = ["src/a.py", "src/", "src/*.py", "**/a.py"] * 2
        racers = [
            rhizo.start("lock", f"file:{pattern}", "--agent-name", f"racer-{number}")
            for number, pattern in enumerate(patterns)
        ]
        assert sorted(racer.finish(None).code for racer in racers) == [0] + [1] * 7

    def test_a_folder_is_not_starved_and_its_waiter_causes_no_deadlock(self, rhizo, refused):
        ana, ben, cy = map(rhizo.agent, ["ana", "ben", "cy"])
        lock(ana, "file:src/a.py")
        waiter = in_background(lock, ben, "file:src/", wait=True)
        await_line(rhizo, "file", 1)
        with refused("held") as refusal:
            lock(cy, "file:src/b.py")
        assert "due to ben" in refusal.value.message
        lock(ana, "file:src/b.py")
        for name in ("a", "b"):
            ana.call("lock.release", name=f"file:src/{name}.py")
        assert waiter.result(60)["name"] == "file:src"

    def test_conflicts_are_other_agents_locks(self, rhizo, repo):
        ana, ben = rhizo.agent("ana"), rhizo.agent("ben")
        lock(ana, "file:src")
        paths = [f"{repo.parent}/second/src/App.py", "README.md"]
        (found,) = ben.call("lock.conflicts", paths=paths)
        assert (found["path"], found["name"], found["holder"]) == ("src/App.py", "file:src", "ana")
        assert not ana.call("lock.conflicts", paths=paths)
