"""Background work, hangs, loops and full contexts, played from hook input."""

import pytest

from tests.harness.adapters.test_conditions import response, show_status, write_transcript
from tests.support.attention import await_item, await_nothing, needs, overview
from tests.support.host import send, until
from tests.work.landing.support import Shop
from tests.work.tasks.support import Worker, after_a_pass, task_when, worker_in


def leave_running(worker, *ids):
    return worker("Stop", background_tasks=[{"id": each, "status": "running"} for each in ids])


def fail(worker, times, command="make test"):
    for number in range(times):
        call = {"type": "tool_use", "id": f"c{number}", "name": "Bash"}
        result = {"type": "tool_result", "tool_use_id": call["id"], "is_error": True}
        asked = response("r", 2, call | {"input": {"command": command, "description": number}})
        write_transcript(worker, asked, {"type": "user", "message": {"content": [result]}})
        worker("PostToolBatch")


def test_background_work_keeps_a_task_and_what_that_leaves_running_keeps_nothing(rhizo):
    lead, ana, ben = rhizo.agent("lead"), Worker(rhizo, "ana"), Worker(rhizo, "ben")
    lead.call("task.create", id="a", target="ana")
    ana.takes("a")
    leave_running(ana, "server", "tests")
    after_a_pass(lead, ben, "marker")
    row = rhizo.row("ana")
    assert (row["condition"], row["state"], row["unread"]) == ("working", "BUSY (A)", 0)
    assert "in the background" in rhizo("now", "--here").out

    send(lead, "ana", "Meanwhile")
    assert "Meanwhile" in ana.answer_bell()
    ana.call("task.complete", id="a")
    lead.call("task.create", id="b", target="ana")
    leave_running(ana, "server")
    ana.takes("b")
    leave_running(ana, "server")
    assert "Task b is unfinished" in ana.answer_bell()


@pytest.mark.slow
def test_long_silences_are_shown_and_nothing_is_stopped(new_host):
    host = new_host(RHIZO_STALLED_AFTER="1")
    told = host.folder / "told"
    (config := host.folder / host.home.config).mkdir(parents=True, exist_ok=True)
    (config / "config.toml").write_text(f'notify.command = "cat >> {told}"\n')
    lead, workers = host.agent("lead"), [Worker(host, name) for name in ("ana", "ben", "cy")]
    ana, ben, cy = workers
    for worker in workers:
        lead.call("task.create", id=worker.name, target=worker.name)
        worker.takes(worker.name)
    ben("PreToolUse-Bash")
    waiting = host.start("task", "wait", "ana", env={"CLAUDE_CODE_SESSION_ID": ben.session})
    ana("PreToolUse-Bash")
    leave_running(cy, "server")

    until(lambda: told.exists() and "been in Bash for" in told.read_text(), "a notification")
    assert {item["agent"] for item in needs(host, "stalled")} == {"ana", "cy"}
    assert "for background work, and still hold task 'cy'" in cy.answer_bell()
    assert {each["condition"] for each in overview(host)["agents"] if each["task"]} == {"working"}
    assert not ana("PostToolBatch").json.get("stopReason")
    assert "ana" not in {item["agent"] for item in needs(host, "stalled")}
    task_when(lead, "ana", stage="working")
    waiting.kill()
    until(lambda: "ben" in {item["agent"] for item in needs(host, "stalled")})


@pytest.mark.slow
def test_a_loop_is_shown_until_a_file_changes_and_stops_no_agent_started_by_hand(rhizo):
    rhizo.cwd = (shop := Shop(rhizo)).path
    ana, checkout = worker_in(shop, "ana")
    ana("UserPromptSubmit")
    fail(ana, 30)
    item = await_item(rhizo, "stalled", "failing Bash call 30 times in a row")
    assert "make test" not in item["text"] and not ana("PreToolUse-Bash").denial

    (checkout.path / "fix.py").touch()
    fail(ana, 9)
    await_nothing(rhizo)
    fail(ana, 1)
    await_item(rhizo, "stalled", "10 times")
    ana("Stop")
    assert not needs(rhizo)


@pytest.mark.slow
def test_mail_does_not_retry_a_full_context_until_it_is_compacted(rhizo):
    ana = Worker(rhizo, "ana")
    ana("UserPromptSubmit")
    ana("Stop", hook_event_name="StopFailure", last_assistant_message="Prompt is too long")
    sent = send(rhizo.agent("lead"), "ana", "Still there?")
    assert "Its context is full" in needs(rhizo, "limited")[0]["text"]
    assert "context_full" in rhizo("doctor", "ana", code=1).out
    assert "context is full" in rhizo("trace", sent["id"]).out
    ana("SessionStart-compact")
    assert "Still there?" in ana.answer_bell()


def test_esc_is_noticed_beside_a_background_command(rhizo):
    ana = Worker(rhizo, "ana")
    ana("UserPromptSubmit")
    show_status(ana, "shell")
    assert not ana.hearing["busy"]
