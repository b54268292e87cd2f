"""A session that moves, has several processes, or is a script's."""

import json

import pytest

from tests.harness.adapters.support import Window
from tests.support.host import kill, send, until


def scripted(host, **options):
    """Return a scripted run, like `claude -p`."""
    run = Window(host, **options)
    run.env["CLAUDE_CODE_SESSION_ATTENDED"] = "0"
    return run


def holders(host):
    return {
        lock["resource"].removeprefix("lock:"): lock["holder"] for lock in host.call("lock.list")
    }


def take_lock(window, name):
    env = window.env | {"CLAUDE_CODE_SESSION_ID": window.session}
    window.host.client(env=env).call("lock.acquire", name=name, ttl=3600)


def test_every_answer_that_sets_the_watch_list_keeps_the_bell_on_it(rhizo):
    claude = Window(rhizo).start()
    moved = {"hook_event_name": "CwdChanged", "new_cwd": str(rhizo.cwd / "sub")}
    for fields in (moved, moved | {"agent_id": "a-subagent"}, {}):
        heard = claude.send(json.dumps(claude.fields("FileChanged") | fields))
        assert heard.json["hookSpecificOutput"]["watchPaths"] == [str(claude.bell)]
    assert rhizo.row(claude.name)["state"] == "IDLE"


@pytest.mark.parametrize("ending", ["exits", "is killed"])
def test_a_scripted_run_beside_a_window_leaves_it_untouched(rhizo, ending):
    window, lead = Window(rhizo, name="ann").start(), rhizo.agent("lead")
    take_lock(window, "deploy")
    lead.call("lock.acquire", name="file:taken.txt", ttl=3600)
    run = scripted(rhizo, session=window.session)
    run("SessionStart-resume")
    send(lead, "ann", "For the window")
    assert not run("UserPromptSubmit").text
    assert "locked by lead" in run.edit("taken.txt").denial
    assert rhizo.row("ann")["state"] == "IDLE"
    assert not run("Stop").text
    take_lock(run, "schema")
    if ending == "exits":
        run("SessionEnd")
    kill(run.process.pid)

    assert "For the window" in window.answer_bell()
    assert window.hearing["pid"] == window.process.pid
    assert {holders(rhizo).get(name) for name in ("deploy", "schema")} == {"ann"}
    kill(window.process.pid)
    until(lambda: "ann" not in holders(rhizo).values(), "the locks to be freed")


def test_a_session_ends_with_its_last_window_across_a_restart(own):
    first = Window(own, name="ann").start()
    take_lock(first, "deploy")
    second = Window(own, session=first.session)
    second("SessionStart-resume")
    sent = send(own.agent("lead"), "ann", "Unfinished")["id"]
    first.answer_bell()
    kill(own.status["pid"])
    kill(first.process.pid)
    own("daemon", "start")
    second.hang_up()

    assert f"{sent} (redelivered" in second.answer_bell()
    assert (second.hearing["pid"], holders(own)) == (second.process.pid, {"deploy": "ann"})
    second("SessionEnd")
    assert (own.row("ann"), holders(own)) == (None, {})


def test_clear_in_one_of_two_windows_leaves_the_name_with_the_other(rhizo):
    first = Window(rhizo, name="ann").start()
    second = Window(rhizo, session=first.session)
    second("SessionStart-resume")
    second.clear()
    assert first.name == "ann" != second.name
    assert first.hearing["pid"] == first.process.pid


def test_a_scripted_run_gets_only_mail_addressed_to_it(rhizo):
    window, lead = Window(rhizo, name="ann").start(), rhizo.agent("lead")
    earlier = lead.call("mail.broadcast", subject="All", body="Before")["id"]
    window("SessionEnd")
    run = scripted(rhizo, session=window.session)
    run("SessionStart-resume")
    assert "Before" not in run("UserPromptSubmit").text
    assert lead.call("mail.broadcast", subject="All", body="During")["recipients"] == []
    assert run("Stop").json == {}
    send(lead, "ann", "By name")
    assert "By name" in run("Stop").text
    assert rhizo.state_of(earlier) == "queued"


def test_session_set_renames_a_live_session(rhizo, refused):
    window, lead = Window(rhizo, name="bob").start(), rhizo.agent("lead")
    take_lock(window, "deploy")
    rhizo.call("session.set", key=window.key, agent="ann")
    send(lead, "bob", "By the old name")
    assert "inbox for 'ann'" in window.answer_bell()
    assert holders(rhizo) == {"deploy": "ann"}
    with refused("session_live"):
        rhizo.call("session.remove", key=window.key)
    with refused("session_live"):
        rhizo.client(project="other").call("session.set", key=window.key, agent="eve")
    window("SessionEnd")
    assert [row["agent"] for row in rhizo.call("agent.list")] == ["lead"]


def test_a_session_closed_from_outside_returns_for_its_mail(rhizo):
    window = Window(rhizo, name="bob").start()
    del window.env["RHIZO_AGENT_NAME"]
    window.hang_up()
    assert "is still running" in rhizo("close", "bob").err
    assert send(rhizo.agent("lead"), "bob", "Kept")["recipient_status"] == "OFFLINE"
    assert "Kept" in window("UserPromptSubmit").text
    assert window.name == "bob"
