import pytest

from tests.bus.coordination.support import in_background, lapse
from tests.harness.adapters.support import Window
from tests.support.host import drain, has_ended, send, until
from tests.support.terminal import Terminal


def states(client):
    return {task["id"]: task["state"] for task in client.call("task.list")}


def test_a_task_from_creation_to_completion(rhizo):
    def task(*words):
        return rhizo("task", *words, "--agent-name", "ana").text

    assert task("create", "schema", "The schema") == "CREATED task 'schema' (state: QUEUED)"
    assert task("create", "api", "--depends-on", "schema").endswith("(state: BLOCKED)")
    assert task("claim", "schema") == "CLAIMED task 'schema' for worker 'ana' (lease: 300s)"
    assert task("progress", "schema", "half", "--renew", "900").startswith("UPDATED")
    assert rhizo.row("ana")["state"] == "BUSY (SCHEMA)"
    assert "progress: half" in task("current")
    assert task("complete", "schema") == "COMPLETED task 'schema' (unblocked 1: api)"
    assert task("current", "--json") == "{}"
    assert "api" in task("list", "--state", "queued")


def test_tasks_are_listed_oldest_first(rhizo):
    ana = rhizo.agent("ana")
    for name in "cba":
        ana.call("task.create", id=name)
    assert [*states(ana)] == [*"cba"]


def test_a_forged_lease_on_a_task_counts_as_absent(rhizo):
    ana, server, key = rhizo.agent("ana"), rhizo.redis(), rhizo.key("leases")
    ana.call("task.create", id="a")
    ana.call("task.claim", id="a")
    server.hset(key, "task:a", server.hget(key, "task:a").replace("s1.", "s1.0"))
    claimed = in_background(rhizo.agent("ben").call, "task.claim", id="a")
    assert claimed.result(60)["owner"] == "ben"


def test_what_a_task_refuses(rhizo, refused):
    ana, ben = rhizo.agent("ana"), rhizo.agent("ben")
    for name, needs in [("a", []), ("b", []), ("c", ["a", "b"])]:
        ana.call("task.create", id=name, depends_on=needs)
    ana.call("task.claim", id="a")
    for code, client, method, params in [
        ("task_exists", ana, "create", {"id": "a"}),
        ("unknown_task", ana, "create", {"id": "d", "depends_on": ["a", "typo"]}),
        ("unknown_task", ana, "get", {"id": "d"}),
        ("task_blocked", ben, "claim", {"id": "c"}),
        ("task_blocked", ben, "complete", {"id": "c"}),
        ("held", ben, "claim", {"id": "a"}),
        ("worker_busy", ana, "claim", {"id": "b"}),
        ("not_holder", ben, "progress", {"id": "a"}),
        ("not_holder", ben, "yield", {"id": "a"}),
        ("not_holder", ben, "complete", {"id": "a"}),
    ]:
        with refused(code):
            client.call(f"task.{method}", params)
    assert ana.call("task.complete", id="a")["unblocked"] == []
    assert states(ana) == {"a": "COMPLETED", "b": "QUEUED", "c": "BLOCKED"}
    assert not drain(ana), "a lease that was given up is not reported as lost"


def test_an_orphaned_task_goes_to_the_next_worker(rhizo, refused):
    ana, ben = rhizo.agent("ana"), rhizo.agent("ben")
    ana.call("task.create", id="a")
    ana.call("task.claim", id="a")
    lapse(rhizo, "task:a")
    assert states(ana) == {"a": "ORPHANED"}
    with refused("not_held"):
        ana.call("task.complete", id="a")
    assert ben.call("task.claim", id="a")["owner"] == "ben"
    assert ben.call("task.yield", id="a", reason="too hard")["state"] == "QUEUED"


def test_one_of_many_claims_wins_and_a_repeat_gets_the_same_answer(rhizo):
    workers = [rhizo.agent(f"w{number}") for number in range(6)]
    workers[0].call("task.create", id="a")
    claims = [in_background(w.call, "task.claim", id="a", request_id=f"r{id(w)}") for w in workers]
    (winner,) = [w for w, claim in zip(workers, claims, strict=True) if not claim.exception(60)]
    again = winner.call("task.claim", id="a", request_id=f"r{id(winner)}")
    assert again == claims[workers.index(winner)].result()


class TestGate:
    @pytest.fixture
    def strand(self, rhizo):
        """A folder with .vine.json, a task for `worker`, and a way to install a stand-in vine."""
        (rhizo.cwd / ".vine.json").write_text("{}")
        (rhizo.cwd / "deep").mkdir()
        rhizo.env |= {"PATH": f"{rhizo.folder}:{rhizo.env['PATH']}", "RHIZO_AGENT_NAME": "worker"}
        rhizo.agent("worker").call("task.create", id="a")

        def install(script):
            (rhizo.folder / "vine").write_text(f"#!/bin/sh\n{script}\n")
            (rhizo.folder / "vine").chmod(0o755)

        return install

    def test_it_needs_trust_and_vine_and_a_pass(self, rhizo, strand):
        def complete(code):
            return rhizo("task", "complete", "a", "--json", cwd=rhizo.cwd / "deep", code=code)

        assert "config trust" in complete(1).err
        assert "vine gate --json" in rhizo("config", "trust").out
        assert "Cannot run `vine gate --json`" in complete(1).err
        strand("echo '3 tests fail'; exit 2")
        assert "3 tests fail" in complete(1).err
        assert states(rhizo.client()) == {"a": "QUEUED"}
        strand('echo "$* in $PWD" > ran')
        assert complete(0).json["gate"] == "passed"
        assert (rhizo.cwd / "ran").read_text() == f"gate --json in {rhizo.cwd}\n"

    def test_it_guards_replies_to_tasks_and_a_skip_is_recorded(self, rhizo, strand):
        lead = rhizo.agent("lead", cwd=str(rhizo.folder))
        task, query = (send(lead, "worker", type=kind)["id"] for kind in ("task", "query"))
        rhizo.call("config.trust")
        strand("exit 1")
        rhizo("reply", "--reply-to", task, "--body", "done", code=1)
        rhizo("send", "lead", "Done", "done", "--reply-to", task, code=1)
        rhizo("reply", "--reply-to", query, "--body", "answer")
        rhizo("reply", "--reply-to", task, "--body", "done", "--skip-gate")
        assert [(m["body"], m["gate"]) for m in drain(lead)] == [
            ("answer", None),
            ("done", "skipped"),
        ]
        assert rhizo("task", "complete", "a", "--skip-gate", "--json").json["gate"] == "skipped"

    def test_a_status_or_a_query_claims_nothing_and_is_not_gated(self, rhizo, strand):
        lead = Window(rhizo, name="lead").start()
        task = send(lead.shell(), "worker", "What are you stuck on?")["id"]
        rhizo.call("config.trust")
        strand("exit 1")
        assert "--type status" in rhizo("reply", "--reply-to", task, "Done", code=1).err
        for kind in ("status", "query"):
            rhizo("reply", "--reply-to", task, "--type", kind, f"A {kind} about the schema")
            assert f"A {kind} about the schema" in lead.answer_bell()
            lead("Stop")

    def test_it_does_not_wait_for_what_it_leaves_running(self, rhizo, strand):
        rhizo.call("config.trust")
        strand("sleep 600 & echo $! > pid")
        rhizo("task", "complete", "a")
        until(lambda: has_ended(int((rhizo.cwd / "pid").read_text())), "what it left to be stopped")

    def test_the_daemon_runs_a_trusted_command_for_other_callers(self, rhizo, refused):
        rhizo.call("task.create", id="a")
        (rhizo.cwd / ".rhizo.toml").write_text('[gate]\ncommand = "cat verdict"')
        with refused("untrusted_config"):
            rhizo.call("task.complete", id="a")
        rhizo.call("config.trust")
        with refused("gate_failed"):
            rhizo.call("task.complete", id="a")
        (rhizo.cwd / "verdict").touch()
        assert rhizo.call("task.complete", id="a")["gate"] == "passed"


def test_a_person_in_the_wrong_folder_is_told_where_the_task_went(rhizo):
    person = Terminal(rhizo)
    assert "in no git repository" in person("rhizoctl task create a").err
    rhizo.shell("git init -q")
    assert "in no git repository" not in person("rhizoctl task create b").err
