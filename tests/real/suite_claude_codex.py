"""Claude Code and Codex together, and what is peculiar to each."""

import json
import re

import pytest

from tests.real.dialects import Call
from tests.real.model import Reply
from tests.real.waiting import until
from tests.support.host import send


def set_up(real, name):
    harness = real(name).install()
    harness.run("rhizoctl", "who")
    return harness


def names(host, harness):
    return {row["agent"] for row in host.call("agent.list") if row["harness"] == harness.name}


def open_window(harness, *flags):
    """A new window, and the name that it shows up under without a key being pressed."""
    before = names(harness.host, harness)
    window = harness.open(*flags)
    (name,) = until(lambda: names(harness.host, harness) - before, "the window to be listed")
    return window, name


def await_settled(host, message):
    until(lambda: host.state_of(message["id"]) == "settled", "the message to be settled")


def test_claude_code_asks_codex_and_is_woken_by_the_answer(real, own):
    claude, codex = set_up(real, "claude"), set_up(real, "codex")
    (window, asker), (_, answerer) = open_window(claude), open_window(codex)

    def answer():
        own.await_row(asker, state="IDLE")
        question = re.search(r"End of message (\S+)", codex.model.requests[-1].text)[1]
        return codex.tool("reply", reply_to=question, body="It rounds half to even")

    question = claude.tool("send", to=answerer, subject="Totals", body="How does it round?")
    claude.model.script(question, "Asked.", "Codex has answered.")
    codex.model.script(answer)
    window.enter("Ask Codex about rounding")

    assert f"From @{asker}" in codex.model.await_text("How does it round?").text
    assert f"From @{answerer}" in claude.model.await_text("It rounds half to even").text
    window.await_screen("Codex has answered.")
    for name in (asker, answerer):
        own.await_row(name, state="IDLE", unread=0)
        assert [each["state"] for each in own.call("mail.peek", agent=name, all=True)] == [
            "settled"
        ]
    assert (len(claude.model.requests), len(codex.model.requests)) == (3, 2)


def test_claude_code_keeps_its_name_and_its_hearing_through_clear(real, own):
    claude = set_up(real, "claude")
    window, agent = open_window(claude)
    (before,) = own.call("harness.sessions")
    window.enter("/clear")
    until(lambda: [s for s in own.call("harness.sessions") if s["session"] != before["session"]])

    lead = own.agent("lead")
    claude.model.script(claude.tool("send", to="lead", subject="Here", body="Still me"))
    send(lead, agent, "Who are you?")
    assert lead.call("mail.receive", timeout=60)["from"] == agent
    assert names(own, claude) == {agent}


def test_a_subagent_of_claude_code_leaves_the_mail_to_its_parent(real, own):
    claude = set_up(real, "claude")
    window, agent = open_window(claude)
    command, last_word = claude.long_command(), Reply("The subagent is done.")
    task = {"description": "Look", "prompt": "Look around", "run_in_background": False}
    claude.model.script(Call("Agent", task), command.step, last_word)
    window.enter("Delegate")
    command.await_start()
    sent = send(own.agent("lead"), agent, "For the parent")
    command.release()
    last_word.await_start()
    assert not claude.model.saw("For the parent")
    last_word.release()
    assert "Delegate" in claude.model.await_text("For the parent").text
    await_settled(own, sent)


def test_the_closed_one_of_two_codex_windows_is_not_woken(real, own):
    codex = set_up(real, "codex")
    (window, closed), (_, still_open) = open_window(codex), open_window(codex)
    window.close()
    lead = own.agent("lead")
    unseen = send(lead, closed, "Nobody is watching")
    until(lambda: "window was closed" in own("trace", unseen["id"]).out)
    await_settled(own, send(lead, still_open, "You are watched"))
    assert not codex.model.saw("Nobody is watching")


def test_a_thread_that_codex_closes_ends_its_session_even_if_the_hook_is_lost(real, own):
    codex = set_up(real, "codex")
    hooks = json.loads((own.folder / ".codex/hooks.json").read_text())["hooks"]
    del hooks["SessionEnd"]  # on a loaded machine, Codex may end the hook before it has reported
    codex.amend(".codex/hooks.json", hooks=hooks)
    window, agent = open_window(codex)
    await_settled(own, send(own.agent("lead"), agent))
    (row,) = own.call("harness.sessions")
    codex.run("codex", "archive", row["session"].removeprefix("codex:"))
    window.await_screen("This thread was archived")
    until(lambda: not own.call("harness.sessions"), "the session to end", timeout=15)


def test_waking_codex_leaves_its_sandbox_as_it_was(real, own):
    codex = set_up(real, "codex")
    settings = own.folder / ".codex" / "config.toml"
    settings.write_text(f'sandbox_mode = "read-only"\n{settings.read_text()}')
    _, agent = open_window(codex)
    codex.model.script(codex.shell("touch escaped; echo ran-$((6 * 7))"))
    await_settled(own, send(own.agent("lead"), agent, "Write a file"))
    assert codex.model.saw("ran-42") and not (own.cwd / "escaped").exists()


def test_codex_outside_its_server_is_woken_without_a_peers_words_as_the_users(real, own):
    codex = set_up(real, "codex")
    window = codex.open("--no-daemon")
    window.enter("Begin")
    window.await_screen("Done.")
    (agent,) = names(own, codex)
    own.await_row(agent, state="IDLE")
    await_settled(own, send(own.agent("lead"), agent, "Through the queue"))

    items = codex.model.saw("Through the queue").body["input"]
    assert [item["role"] for item in items if "Through the queue" in json.dumps(item)] == [
        "developer"
    ]
    assert len(codex.model.requests) == 2


@pytest.mark.parametrize(
    ("name", "command"),
    [("claude", ["-p"]), ("codex", ["exec", "--dangerously-bypass-hook-trust"])],
)
def test_a_run_with_no_window_gets_its_mail_and_ends(real, own, name, command):
    harness = set_up(real, name)
    harness.model.script(last_word := Reply())
    run = own.spawn(name, *command, "Work alone", env=harness.env)
    run.stdin.close()
    last_word.await_start()
    (agent,) = names(own, harness)
    sent = send(own.agent("lead"), agent, "Before you go")
    last_word.release()
    assert run.wait(60) == 0
    assert harness.model.saw("Before you go") and own.state_of(sent["id"]) == "settled"
    until(lambda: not own.call("harness.sessions"))
