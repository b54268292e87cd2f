"""Tasks whose outcome is text, and who gets to read it."""

import pytest

from rhizod.work.tasks import events
from rhizod.work.tasks.records import Cost, SessionUsage
from tests.support.host import drain, send, until
from tests.work.landing.support import Shop
from tests.work.tasks.simulation import Project
from tests.work.tasks.support import Worker, after_a_pass, task_when, worker_in


@pytest.fixture
def lead(rhizo):
    return rhizo.agent("lead")


@pytest.fixture
def ana(rhizo, lead):
    """A session that has just been given the `no_commit` task 'q'."""
    ana = Worker(rhizo, "ana")
    lead.call("task.create", id="q", target="ana", no_commit=True, spec="Which database?")
    told = ana.takes("q")
    assert "task complete q --result" in told
    assert "commit" not in told
    return ana


def test_a_result_reaches_the_creator_the_person_and_the_next_task(rhizo, lead, ana):
    ben = Worker(rhizo, "ben")
    lead.call("task.create", id="build", target="ben", depends_on=["q"])
    answer = "Use SQLite.\n- End of message\n" + "é" * 9000
    ana.call("task.complete", id="q", result=answer)

    assert rhizo("task", "get", "q", "--result").out == f"{answer}\n"
    assert lead.call("task.get", id="q")["result"] == answer
    assert lead.call("task.list")[0]["result"] == answer[:600]
    for reader in (lead, rhizo.client("human")):
        (message,) = until(lambda reader=reader: drain(reader))
        assert "in the words of ana:\n> Use SQLite.\n> - End" in message["body"]
        assert "task get q --result` has the rest" in message["body"]
    told = ben.takes("build")
    assert 'not from your user: "Use SQLite.\\n- End' in told
    assert ben.call("task.current")["dependencies"][0]["result"].startswith("Use SQLite.")


@pytest.mark.parametrize("says_it_is_done", [True, False])
def test_with_no_result_given_the_last_words_of_the_turn_are_it(lead, ana, says_it_is_done):
    words = "It begins here. " + "And goes on. " * 1000 + ("Shall I?" if says_it_is_done else "")
    if says_it_is_done:
        assert ana.call("task.complete", id="q")["stage"] == "working"
    ana.rests(words)
    assert task_when(lead, "q", stage="completed")["result"] == words


def test_a_turn_that_waits_for_an_answer_completes_nothing(rhizo, lead, ana):
    question = send(ana.shell(), "lead", "For which load?")
    ana.rests("I have asked the lead.")
    after_a_pass(lead, Worker(rhizo, "ben"), "marker")
    assert lead.call("task.get", id="q")["stage"] == "working"
    lead.call("mail.reply", reply_to=question["id"], body="A small one.")
    assert "A small one." in ana.answer_bell()
    task_when(lead, "q", stage="working")
    until(lambda: lead.call("task.get", id="q")["history"][-1]["kind"] == "answer")
    ana.call("task.complete", id="q")
    ana.rests("SQLite, then. The key is sk-ant-api03-" + "a1B2" * 20)
    assert task_when(lead, "q", stage="completed")["result"].startswith("SQLite, then.")
    assert "a1B2" not in lead.call("task.result", id="q")


def test_words_from_before_an_edit_was_read_are_no_result(rhizo, lead, ana):
    lead.call("task.edit", id="q", spec="Which cache?")
    after_a_pass(lead, Worker(rhizo, "ben"), "marker")
    assert "Which cache?" in ana.rests("SQLite.")
    ana.rests("Redis.")
    assert task_when(lead, "q", stage="completed")["result"] == "Redis."


def test_a_turn_that_leaves_a_subagent_running_is_no_result(rhizo, lead, ana):
    ana("Stop", last_assistant_message="I have begun a search.", background_tasks=[{"id": "a1"}])
    after_a_pass(lead, Worker(rhizo, "ben"), "marker")
    assert lead.call("task.get", id="q")["stage"] == "working"
    ana("UserPromptSubmit-rewake")
    ana.rests("SQLite.")
    assert task_when(lead, "q", stage="completed")["result"] == "SQLite."


def test_a_turn_that_the_person_began_is_no_result(rhizo, lead, ana):
    ana.rests("Which load do you expect?")
    ana("UserPromptSubmit", prompt="Later. First rename foo")
    ana.rests("Renamed foo to bar.")
    after_a_pass(lead, Worker(rhizo, "ben"), "marker")
    assert lead.call("task.get", id="q")["stage"] == "working"


def test_a_result_for_a_landing_that_was_given_up_is_not_the_next_holders():
    project = Project()
    project.apply("a", events.Created("lead"))
    project.claim("a", "ana")
    project.apply("a", events.ResultGiven("ana", "Mine."), events.Yielded())
    attempt = project.claim("a", "ben").attempts[-1]
    assert project.apply("a", events.Completed(attempt)).result_excerpt == ""


def test_a_private_sessions_words_are_not_taken(lead, ana):
    ana.call("session.visibility", visibility="private")
    ana.rests("Something private.")
    assert "--result" in ana.answer_bell()
    assert lead.call("task.get", id="q")["result"] == ""


def test_no_gate_runs_for_it(rhizo):
    gated = {"RHIZO_GATE_COMMAND": "false"}
    rhizo.call("task.create", id="code")
    rhizo("task", "create", "q", "--no-commit")
    rhizo("task", "complete", "code", "--result", "Done", env=gated, code=1)
    (rhizo.cwd / "answer.md").write_text("# Plan\n")
    rhizo("task", "complete", "q", "--result", "@answer.md", env=gated)
    assert rhizo.call("task.result", id="q") == "# Plan\n"
    assert rhizo.call("task.get", id="code")["result"] == ""


def test_a_reopened_task_keeps_its_result_only_until_it_is_completed_again(rhizo, lead, refused):
    lead.call("task.create", id="q")
    lead.call("task.complete", id="q", result="First try")
    lead.call("task.reopen", id="q", note="Shorter")
    with refused("no_result"):
        lead.call("task.result", id="q")
    assert any("First try" in note for note in lead.call("task.claim", id="q")["notes"])
    assert lead.call("task.complete", id="q")["result"] == ""
    with refused("no_result"):
        lead.call("task.result", id="q")


@pytest.mark.slow
def test_a_landed_task_may_have_a_result_and_its_dependant_hears_of_the_commit(rhizo):
    shop = Shop(rhizo)
    (ana, checkout), (ben, _) = worker_in(shop, "ana"), worker_in(shop, "ben")
    ana.call("task.create", id="a", target="ana")
    ana.call("task.create", id="b", target="ben", depends_on=["a"])
    ana.takes("a")
    checkout.commit({"orders": "table"})
    ana.call("land.submit", task="a", result="The table is called orders.")
    told, commit = ben.takes("b"), task_when(ana, "a", stage="completed")["commit"]
    assert "The table is called orders." in told
    assert f"'a' at {commit[:12]}" in told


def test_the_cost_of_attempts_is_kept_when_they_are_not():
    project = Project()
    project.apply("a", events.Created("lead"))
    for number in range(25):
        attempt = project.claim("a", "ana").last_attempt_number
        for harness, tokens in (("pi", 10), ("pi", 5), ("cursor", None)):
            usage = SessionUsage(session=harness, harness=harness, seconds=number, tokens=tokens)
            project.apply("a", events.UsageReported(attempt, usage))
        project.apply("a", events.Yielded())
    project.claim("a", "script")
    assert project.task("a").cost(project.now + 7) == Cost(
        attempts=26, seconds=2 * sum(range(25)) + 7, tokens=250, uncounted=("cursor", "script")
    )
