"""Feeds and history against what the real programs write and report."""

import json

import pytest

from tests.harness.activity.support import SECRET, Watcher, pairs
from tests.real.agent import Agent
from tests.real.dialects import Call
from tests.real.harnesses import WAKEABLE
from tests.real.waiting import until
from tests.support.host import send

ENDED, INTERRUPTED = ("turn", "ended"), ("turn", "interrupted")
SHELL = {"claude": "Bash", "codex": "shell", "opencode2": "shell"}
HELPER = {
    "claude": Call("Agent", {"description": "Look", "prompt": "HIDDEN task"}),
    "codex": Call("spawn_agent", {"message": "HIDDEN task"}, "multi_agent_v1"),
}


def history(client, session):
    return pairs(client.call("history.read", session=session)["items"])


@pytest.mark.parametrize("agent", WAKEABLE, indirect=True)
def test_a_feed_has_words_tools_and_marks_and_nothing_else(agent, lead):
    if agent.harness.name not in HELPER:  # it may begin a turn before `rhizo-mcp` has connected
        agent.await_tools(lead)
    harness, watcher = agent.harness, Watcher(lead, agent.name)
    shell = ("tool", SHELL.get(harness.name, "bash"))
    sending = harness.tool("send", to="lead", subject="S", body="HIDDEN mail")
    agent.model.script(harness.shell("echo HIDDEN output"), sending, f"Use {SECRET} now.")
    agent.window.enter("HIDDEN prompt")
    seen = watcher.until(ENDED)
    tools = [shell, ("tool", "execute")] if harness.name == "opencode2" else [shell]
    assert seen == [*tools, ("text", "Use [REDACTED:github-token] now."), ENDED]
    assert lead.call("mail.receive", timeout=60)["body"] == "HIDDEN mail"

    agent.model.script("Read it.")
    agent.await_settled(send(lead, agent.name, "HIDDEN answer"))
    seen += (woken := watcher.until(ENDED))
    assert woken == [("text", "Read it."), ENDED]

    agent.model.script((command := harness.long_command()).step, "Stopped.")
    agent.window.enter("HIDDEN again")
    command.await_start()
    send(lead, agent.name, "HIDDEN stop", urgency="immediate")
    if harness.name == "claude":  # it is stopped between two tools
        command.release()
    seen += watcher.until(ENDED)
    assert seen[-2:] == [("text", "Stopped."), ENDED]
    assert (INTERRUPTED in seen) == (harness.name != "claude")
    if harness.name in HELPER:
        assert history(lead, agent.name) == seen


@pytest.mark.parametrize("agent", HELPER, indirect=True)
def test_history_leaves_out_subagents_and_compaction(agent, lead, own):
    def answer():
        is_helper = "HIDDEN prompt" not in agent.model.requests[-1].text
        return "HIDDEN finding" if is_helper else "Over."

    agent.model.script(HELPER[agent.harness.name], *[answer] * 5)
    agent.window.enter("HIDDEN prompt")
    agent.window.await_screen("Over.")
    until(lambda: any("HIDDEN finding" in f.read_text() for f in own.folder.glob(".c*/**/*.jsonl")))
    agent.await_state("IDLE")
    agent.window.compact("ompacted")

    (row,) = lead.call("history.search")["sessions"]
    assert (row["name"], row["status"], row["worktree"]) == (agent.name, "live", str(own.cwd))
    items = history(lead, row["session"])
    assert {text for kind, text in items if kind == "text"} == {"Over."}
    assert ("tool", HELPER[agent.harness.name].name) in items
    assert "gap" not in dict(items)


@pytest.mark.parametrize(("name", "verb"), [("claude", "-p"), ("codex", "exec")])
def test_a_run_without_rhizo_is_recent_and_has_history(real, own, name, verb):
    harness = real(name)
    harness.model.script(harness.shell("echo HIDDEN"), "Over.")
    harness.run(name, verb, "HIDDEN prompt")
    (row,) = own("sessions", "--json").json["sessions"]
    assert (row["status"], row["project"]) == ("recent", "work")
    assert "HIDDEN" not in json.dumps(row)
    expected = [("tool", SHELL[name]), ("text", "Over."), ENDED]
    assert history(own.client(), row["session"]) == expected


def test_claude_code_and_codex_follow_each_other_and_go_quiet(real, own):
    claude, codex = (Agent(h := real(name).install(), h.open()) for name in ("claude", "codex"))
    for follower, followed in ((codex, claude), (claude, codex)):
        session = next(r for r in own.call("harness.sessions") if r["agent"] == follower.name)
        own.client(session_id=session["session"]).call(
            "feed.subscribe", to=followed.name, wake=True
        )
    watcher = Watcher(own.client(), codex.name)
    start = watcher.position
    claude.model.script("Shipped the cursor.")
    codex.model.script("Good to know.")
    claude.window.enter("Ship it")
    codex.model.await_text("[text] Shipped the cursor.")
    watcher.until(ENDED)
    codex.await_state("IDLE")
    assert not own.call("feed.next", to=codex.name, after=start)["cue"]

    claude.window.enter("What next?")
    assert "What next?" in claude.model.await_text("[text] Good to know.").text
    assert len(claude.model.requests) == 2
