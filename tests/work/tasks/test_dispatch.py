import pytest

from tests.support.attention import needs
from tests.support.host import drain, kill, send, until
from tests.work.landing.support import Shop
from tests.work.tasks.support import Worker, after_a_pass, task_when, worker_in


def test_a_ready_task_wakes_its_target_whose_own_claim_succeeds_once(rhizo, refused):
    lead, script = rhizo.agent("lead"), rhizo.agent("script", "backend")
    ana, ben = Worker(rhizo, "ana", "backend"), Worker(rhizo, "ben")
    lead.call("task.create", id="nobodys")
    lead.call("task.create", id="schema", target="ben", title="Orders", spec="Use `a < b`.")
    lead.call("task.create", id="api", target="@Backend", depends_on=["schema"])

    told = ben.takes("schema")
    assert "Use `a < b`." in told
    assert "task complete schema" in told
    assert "not from your user" in told
    assert ben.call("task.claim", id="schema")["owner"] == "ben"
    with refused("held"):
        ben.call("task.claim", id="schema")
    ben.call("task.complete", id="schema")
    assert not ben.rests()

    ana.takes("api")
    assert lead.call("task.get", id="api")["holders"] == ["ana"]
    assert lead.call("task.get", id="nobodys")["state"] == "QUEUED", "it is for spawned agents"
    assert not drain(script)
    assert not drain(lead), "a creator that is no session gets no mail"


def test_a_session_that_is_prompted_or_paused_is_left_alone(rhizo):
    lead = rhizo.agent("lead")
    ana, ben, cat = (Worker(rhizo, name) for name in ("ana", "ben", "cat"))
    ana("UserPromptSubmit")
    ana.rests()
    rhizo("pause", "ben")
    for name in ("ana", "ben"):
        lead.call("task.create", id=name, target=name)
    after_a_pass(lead, cat, "marker")
    assert {task["id"] for task in lead.call("task.list", state="QUEUED")} == {"ana", "ben"}
    rhizo("resume", "ben")
    ben.takes("ben")


def test_one_reminder_and_then_the_task_goes_to_another_and_at_last_stalls(rhizo):
    lead, ana = rhizo.agent("lead"), Worker(rhizo, "ana", "dev")
    lead.call("task.create", id="a", target="@dev")
    ana.takes("a")
    ben = Worker(rhizo, "ben", "dev")
    ana.rests()
    assert "you still hold task 'a'" in ana.answer_bell()
    ana.rests("I could not find the table.")

    told = ben.takes("a")
    assert "held before by ana" in told
    assert "I could not find the table." in told
    ben.call("task.yield", id="a", reason="Nor can I")
    ben.rests()
    task = task_when(lead, "a", stalled="ben gave it up, and no other agent can take it")
    assert (task["state"], task["holders"]) == ("QUEUED", ["ana", "ben"])

    lead.call("task.reopen", id="a")
    assert "Yielded: Nor can I" in ben.takes("a")


def test_a_holder_that_waits_for_an_answer_is_reminded_only_after_it(rhizo):
    lead, ana, cat = rhizo.agent("lead"), Worker(rhizo, "ana"), Worker(rhizo, "cat")
    lead.call("task.create", id="a", target="ana")
    ana.takes("a")
    ana.call("mail.send", to="lead", subject="Which table?", body="Orders?")
    ana.rests()
    after_a_pass(lead, cat, "marker")
    send(lead, "ana", "Orders.")
    told = ana.answer_bell()
    assert "Orders." in told
    assert "still hold" not in told
    ana.rests()
    assert "still hold" in ana.answer_bell()
    ana.call("task.progress", id="a", progress="The tests are running")
    ana.rests()
    after_a_pass(lead, cat, "second")
    assert lead.call("task.get", id="a")["owner"] == "ana"


@pytest.mark.parametrize("ending", ["answer", "mail", "cancellation", "landing"])
def test_a_question_to_the_person_outlasts_a_turn_about_other_mail(rhizo, ending):
    shop = Shop(rhizo, land_review="human")
    rhizo.cwd = shop.path
    lead, (ana, worktree) = rhizo.agent("lead"), worker_in(shop, "ana")
    lead.call("task.create", id="a", target="ana")
    ana.takes("a")
    send(lead, "ana", "Please review this.")
    assert "Please review" in ana.rests("Tabs or spaces?")
    assert not ana.rests("Reviewed.")
    after_a_pass(lead, Worker(rhizo, "cat"), "marker")
    [question] = needs(rhizo, "question")
    assert question["text"] == "Tabs or spaces?"
    assert not ana.call("mail.peek"), "it was reminded"

    if ending == "answer":
        rhizo("answer", question["id"], "Tabs")
    elif ending == "mail":
        rhizo("send", "ana", "Style", "Tabs", "--from", "human")
    else:
        send(lead, "ana", "Tabs")
    assert "Tabs" in ana.answer_bell()
    if ending == "cancellation":
        lead.call("task.cancel", id="a")
    elif ending == "landing":
        worktree.commit({"tabs": "\t"})
        ana.call("land.submit", task="a")
    until(lambda: not needs(rhizo, "question"), "the question to go")


def test_a_holder_hears_of_an_edit_and_of_a_cancellation(rhizo):
    lead, ana = rhizo.agent("lead"), Worker(rhizo, "ana")
    lead.call("task.create", id="a", target="ana", spec="Red.")
    ana.takes("a")
    lead.call("task.edit", id="a", spec="Blue.")
    until(lambda: "Blue." in ana("PostToolBatch").text, "the edit")
    lead.call("task.cancel", id="a")
    until(lambda: "Stop working on it" in ana("PostToolBatch").text, "the cancellation")


def test_a_creator_hears_of_each_completion_quietly_and_of_the_end_once(rhizo):
    boss, script = Worker(rhizo, "boss"), rhizo.agent("script")
    for name in "ab":
        boss.call("task.create", id=name)
    script.call("task.complete", id="a")
    until(lambda: boss.call("mail.peek"), "the notice")
    assert not boss.bell.read_text()
    script.call("task.complete", id="b")
    told = boss.answer_bell()
    assert told.count("is completed") == 2
    assert told.count("The task board is finished") == 1
    mail = until(lambda: rhizo.call("mail.peek", agent="human"), "mail for the person")
    assert [each["subject"] for each in mail] == ["The task board is finished"]


def test_a_task_goes_back_if_no_turn_starts_and_stalls_after_max_attempts(new_host):
    host = new_host(RHIZO_MAX_ATTEMPTS="2")
    lead, ana = host.agent("lead"), Worker(host, "ana", "dev")
    lead.call("task.create", id="a", target="@dev")
    task_when(lead, "a", owner="ana")
    kill(host.status["pid"])
    host("daemon", "start")
    task_when(lead, "a", state="QUEUED", holders=[])  # its bell is never answered
    until(lambda: not ana.call("mail.peek"), "the assignment to be withdrawn")

    ben, _ = Worker(host, "ben", "dev"), Worker(host, "cat")
    ben.takes("a")
    kill(ben.process.pid)
    cause = "it was dispatched 2 times, and last time ben went away or let its lease run out"
    task_when(lead, "a", state="ORPHANED", stalled=cause)
    assert lead.call("task.claim", id="a")["owner"] == "lead"


def test_work_passes_from_task_to_task_through_git(rhizo):
    shop = Shop(rhizo)
    lead = rhizo.agent("lead", cwd=str(shop.path))
    (ana, anas), (ben, bens) = worker_in(shop, "ana"), worker_in(shop, "ben", "dev")
    lead.call("task.create", id="one", target="ana")
    lead.call("task.create", id="two", target="ben", depends_on=["one"])
    lead.call("task.create", id="three", target="@dev", depends_on=["two"])

    assert "land --task one" in ana.takes("one")
    anas.commit({"one": "1"})
    ana.call("land.submit", task="one")
    ben.takes("two")
    assert bens.read("one") == "1", "it starts from the landed code"
    assert lead.call("task.get", id="one")["commit"] == shop.tip
    ana.rests()

    commit = bens.commit({"two": "2"})
    bens.write({"draft": "2"})
    done = ben.call("task.complete", id="two")
    assert (done["commit"], done["branch"], done["worktree"]) == (commit, "ben", str(bens.path))
    assert "not committed: draft" in done["notes"][0]
    assert "not on main" in done["notes"][1]
    ben.rests()
    ben.takes("three")
    bens.write({"half": "3"})
    ben.call("task.progress", id="three")
    ana.call("agent.tag", action="add", tags=["dev"])
    kill(ben.process.pid)

    told = ana.takes("three")
    assert f"ben worked in {bens.path}, on ben" in told
    assert "draft, half" in told
    assert "You lack its branch ben" in told
    assert not (anas.path / "half").exists(), "only a spawned agent's worktree is changed"


def test_the_third_failed_landing_stalls_the_task(rhizo):
    shop = Shop(rhizo, gate_command="grep -qx a a")
    lead, (ana, anas) = rhizo.agent("lead", cwd=str(shop.path)), worker_in(shop, "ana")
    lead.call("task.create", id="a", target="ana")
    ana.takes("a")
    for attempt in "123":
        assert not lead.call("task.get", id="a")["stalled"]
        anas.commit({"a": attempt})
        landing = ana.call("land.submit", task="a")
        assert ana.call("land.wait", id=landing["id"])["state"] == "failed"
    assert task_when(lead, "a", state="ORPHANED")["stalled"].startswith("it failed to land 3 times")
    until(lambda: "Stop working on it" in ana("PostToolBatch").text, "the recall")
