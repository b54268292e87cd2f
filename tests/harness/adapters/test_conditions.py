"""Dialogs, limits and the other things that need the person, played from hook input."""

import json
import time
from datetime import UTC, datetime

from tests.harness.adapters.support import Window, both
from tests.support.attention import allow_answers, await_item, needs, tokens_of
from tests.support.host import kill, send, until
from tests.support.terminal import Terminal


def asking(claude, command="rm -r build"):
    changes = {"hook_event_name": "PermissionRequest", "tool_input": {"command": command}}
    return claude.payload("PreToolUse-Bash", **changes)


def show_status(claude, status, **more):
    file = claude.host.folder / f".claude/sessions/{claude.process.pid}.json"
    file.parent.mkdir(parents=True, exist_ok=True)
    fields = {"status": status, "statusUpdatedAt": time.time_ns() // 10**6 + 1}
    file.write_text(json.dumps(fields | more))


def write_transcript(window, *lines):
    window.transcript.parent.mkdir(parents=True, exist_ok=True)
    with window.transcript.open("a") as file:
        now = {"timestamp": datetime.now(UTC).isoformat()}
        file.writelines(json.dumps(now | line) + "\n" for line in lines)


def response(name, tokens, *content, **more):
    usage = {"input_tokens": tokens - 1, "output_tokens": 1}
    return {"type": "assistant", "message": {"id": name, "usage": usage, "content": content}} | more


def open_dialog(claude, command):
    """Open a dialog, and return the waiting hook and the attention item's id."""
    env = claude.env | {"RHIZO_HOOK_TIMEOUT": "60"}
    (file := claude.host.folder / "input.json").write_text(asking(claude, command))
    with file.open() as source:
        hook = claude.host.spawn("rhizo-hook", "claude", env=env, stdin=source)
    item = await_item(claude.host, "permission", command)
    show_status(claude, "waiting", waitingFor="permission prompt")
    return hook, item["id"]


def test_with_answers_off_a_dialog_is_shown_and_no_hook_waits(rhizo):
    claude = Window(rhizo, name="ann").start()
    claude("UserPromptSubmit")
    env = claude.env | {"RHIZO_HOOK_TIMEOUT": "60", "RHIZO_ANSWER_PROMPTS": "true"}
    hook = rhizo.spawn("rhizo-hook", "claude", env=env)
    assert hook.finish(0, asking(claude, "x" * 5000).encode()).out == "{}"
    show_status(claude, "waiting")
    (item,) = needs(rhizo)
    assert item["kind"] == "permission" and "Cut here" in item["text"]
    assert not item["answerable"] and "answer in its window" in rhizo("now").out
    assert "answer_prompts" in Terminal(rhizo)(f"rhizoctl answer {item['id']} --allow", 1).err

    send(rhizo.agent("lead"), "ann", "Held")
    show_status(claude, "busy")  # Yes raises no hook
    until(lambda: not needs(rhizo))
    assert rhizo.row("ann")["condition"] == "working"


def test_only_a_person_answers_and_a_late_answer_misses_the_next_dialog(own):
    allow_answers(own)
    claude, person = Window(own, name="ann").start(), Terminal(own)
    claude("UserPromptSubmit")
    answered, first = open_dialog(claude, "first")
    hook, second = open_dialog(claude, "second")
    assert answered.finish().out == "{}"
    person(f"rhizoctl answer {first} --allow", code=1)

    assert "no terminal" in own("answer", second, "--allow", code=1).err
    in_harness = f"(exec -a claude bash -c 'rhizoctl answer {second} --allow; exit $?')"
    assert "Only a person" in person(in_harness, code=1).err
    assert "--allow alone" in person(f"rhizoctl answer {second} sure", code=2).err
    kill(own.status["pid"])
    own("daemon", "start")
    assert hook.poll() is None
    person(f"rhizoctl answer {second} --deny 'Keep it'")
    decision = hook.finish().json["hookSpecificOutput"]["decision"]
    assert decision == {"behavior": "deny", "message": "Keep it"}


def test_an_answer_is_offered_only_for_a_dialog_at_which_a_hook_waits(own):
    claude = Window(own, name="ann").start()
    claude("UserPromptSubmit")
    own.spawn("rhizo-hook", "claude", env=claude.env).finish(0, asking(claude, "early").encode())
    show_status(claude, "waiting")
    allow_answers(own)
    assert not await_item(own, "permission", "early")["answerable"]
    _, later = open_dialog(claude, "later")
    assert f"rhizoctl answer {later} --allow|--deny" in own("now").out


def test_no_hook_goes_on_waiting_at_a_dialog_that_never_shows(own):
    allow_answers(own)
    claude = Window(own, name="ann").start()
    claude("UserPromptSubmit")
    hook = own.spawn("rhizo-hook", "claude", env=claude.env | {"RHIZO_HOOK_TIMEOUT": "60"})
    assert hook.finish(0, asking(claude).encode()).out == "{}"
    assert not needs(own)


def test_a_failed_turn_settles_nothing_and_its_mail_comes_when_the_limit_lifts(rhizo):
    claude, lead = Window(rhizo, name="ann").start(), rhizo.agent("lead")
    sent = send(lead, "ann", "Try this")["id"]
    claude.answer_bell()
    limits = {"error": "rate_limit", "quotaLimits": {"resetsAt": int(time.time()) + 3}}
    write_transcript(claude, response("a", 10), response("a", 12), response("b", 5, **limits))
    claude("Stop", hook_event_name="StopFailure", error="rate_limit", last_assistant_message="429")
    assert rhizo.state_of(sent) == "queued"
    assert sent in lead.call("mail.receive")["body"]

    assert "Try this" in claude.answer_bell()
    claude("Stop")
    assert (needs(rhizo), rhizo.state_of(sent), tokens_of(rhizo, "ann")) == ([], "settled", 17)


@both
def test_a_question_needs_the_person_only_if_they_began_the_turn(rhizo, harness):
    window = Window(rhizo, harness, "ann").start()
    window("UserPromptSubmit", prompt="[RHIZO] Mail has come.")
    window("Stop", last_assistant_message="Which one?")
    assert not needs(rhizo)
    window("UserPromptSubmit")
    window("Stop", last_assistant_message="Which one?")
    assert [(item["kind"], item["text"]) for item in needs(rhizo)] == [("question", "Which one?")]
    window("UserPromptSubmit")
    assert not needs(rhizo)


def test_each_delivery_shows_the_person_one_line(rhizo):
    claude, lead = Window(rhizo, name="ann").start(), rhizo.agent("lead")
    send(lead, "ann", subject="Wake \x1b[2Jup")
    claude.answer_bell()
    shown = claude("UserPromptSubmit-rewake").json["systemMessage"]
    assert shown == r"Rhizo: mail from @lead: Wake \x1b[2Jup"
    for subject in ("One", "Two"):
        send(lead, "ann", subject=subject)
    assert claude("Stop").json["systemMessage"] == "Rhizo: mail from @lead: One (and 1 more)"
    assert "systemMessage" not in claude("Stop-continued").json


def test_an_edit_that_no_hook_saw_makes_a_session_unguarded_until_one_does(rhizo):
    claude = Window(rhizo, name="ann").start()
    claude("UserPromptSubmit")
    write_transcript(claude, response("a", 2, {"type": "tool_use", "name": "Edit"}))
    claude("Stop")
    await_item(rhizo, "broken", "not checked against locks")
    claude.edit("app.py")
    write_transcript(claude, response("b", 2, {"type": "tool_use", "name": "Edit"}))
    claude("Stop")
    until(lambda: tokens_of(rhizo, "ann") == 4)
    assert not needs(rhizo)


def test_a_session_that_ignores_its_bell_is_broken_until_its_next_turn(rhizo):
    claude = Window(rhizo, name="ann").start()
    send(rhizo.agent("lead"), "ann")
    await_item(rhizo, "broken", "does not answer its bell")
    claude("UserPromptSubmit")
    assert not needs(rhizo)


def test_a_pause_holds_wakes_and_no_session_lifts_it(rhizo, refused):
    claude = Window(rhizo, name="ann").start()
    rhizo("pause", "ann")
    send(rhizo.agent("lead"), "ann", "Later")
    assert rhizo.row("ann")["condition"] == "paused" and not claude("FileChanged").text
    with refused("in_session"):
        claude.shell().call("agent.unpause", agent="ann")
    rhizo("resume", "ann")
    assert "Later" in claude.answer_bell()
