import re
import sys
from pathlib import Path

from tests.support.host import drain, kill, send, until

TOKEN = {"RX4_IPC_TOKEN": "made-up-token"}


class Rotary:
    def __init__(self, host, env=TOKEN):
        self.server = host.spawn(sys.executable, Path(__file__).with_name("rx4.py"), "s", env=env)
        assert self.server.next_json() == "ready"
        self.opened = host("open", "rotor", "qa", "--rotary", "s", "--json", env=TOKEN).json
        self.next_prompt = self.server.next_json

    def finish(self, outcome="ok"):
        self.server.stdin.write(f"{outcome}\n".encode())
        self.server.stdin.flush()


def await_state(host, sent, state):
    until(lambda: host.state_of(sent["id"]) == state, f"the message to be {state}")


def test_mail_becomes_prompts_one_run_at_a_time(rhizo):
    rotary, lead = Rotary(rhizo), rhizo.agent("lead")
    assert "qa" in rotary.opened["tags"]
    first = send(lead, "rotor", "first")
    prompt = rotary.next_prompt()
    assert re.search(r"From @lead .*\n  first\n", prompt)
    rhizo.await_row("rotor", state="BUSY")
    assert rhizo.state_of(first["id"]) == "delivered"

    later = [send(lead, "rotor", "second", urgency="immediate"), send(lead, "rotor", "third")]
    assert [rhizo.state_of(each["id"]) for each in later] == ["queued", "queued"]
    flag = re.search(r"`(--session-id \S+)`", prompt)[1].split()
    rhizo("reply", "--reply-to", first["id"], "--body", "on it", *flag)
    assert [(each["from"], each["body"]) for each in drain(lead)] == [("rotor", "on it")]

    rotary.finish()
    assert re.findall(r"^  (\w+)$", rotary.next_prompt(), re.MULTILINE) == ["second", "third"]
    rotary.finish()
    await_state(rhizo, later[1], "settled")
    rhizo.await_row("rotor", state="IDLE")


def test_a_refused_prompt_leaves_the_mail_queued_and_says_why(rhizo):
    Rotary(rhizo, env={})  # with no token of its own, it refuses every prompt
    sent = send(rhizo.agent("lead"), "rotor")
    until(lambda: "rotary refused: invalid token" in rhizo("trace", sent["id"]).out, "the reason")
    assert rhizo.state_of(sent["id"]) == "queued"


def test_the_mail_of_a_run_that_fails_comes_again_with_a_mark(rhizo):
    rotary = Rotary(rhizo)
    rotary.finish("the provider is down")
    sent = send(rhizo.agent("lead"), "rotor")
    rotary.next_prompt()
    rhizo.await_row("rotor", condition="limited")
    await_state(rhizo, sent, "queued")
    kill(rotary.server.pid)  # in place of waiting a minute for the next try
    rhizo.await_row("rotor", status="STALE")
    (rhizo.cwd / "s").unlink()
    assert f"{sent['id']} (redelivered" in Rotary(rhizo).next_prompt()


def test_doctor_says_that_the_stock_server_has_no_provider(rhizo):
    Rotary(rhizo).finish("no provider configured")
    send(rhizo.agent("lead"), "rotor")
    rhizo.await_row("rotor", condition="deaf")
    advice = rhizo("doctor", "rotor", code=1).out
    assert ("Stock `rx4 serve` has none" in advice, "hook install" in advice) == (True, False)


def test_the_agent_dies_with_the_server_and_its_mail_comes_again(rhizo):
    rotary = Rotary(rhizo)
    sent = send(rhizo.agent("lead"), "rotor", "unfinished")
    await_state(rhizo, sent, "delivered")
    kill(rotary.server.pid)
    await_state(rhizo, sent, "queued")
    (rhizo.cwd / "s").unlink()
    assert f"{sent['id']} (redelivered" in Rotary(rhizo).next_prompt()


def test_it_outlasts_the_daemon_even_in_mid_run(own):
    rotary, lead = Rotary(own), own.agent("lead")
    await_state(own, send(lead, "rotor", "before"), "delivered")
    rotary.next_prompt()
    own("daemon", "restart")
    send(lead, "rotor", "after")
    rotary.finish()
    assert "  after\n" in rotary.next_prompt()
    assert TOKEN["RX4_IPC_TOKEN"] not in own.log


def test_mistakes_are_refused_and_register_nobody(rhizo):
    def attempt(code, *flags, **env):
        return rhizo("open", "other", "--rotary", *flags, env=env, code=code).err

    assert "No such file" in attempt(1, "s", **TOKEN)
    Rotary(rhizo)
    assert "RX4_IPC_TOKEN is not set" in attempt(2, "s")
    assert "invalid token" in attempt(1, "s", RX4_IPC_TOKEN="wrong")
    assert "--listen" in attempt(2, "s", "--listen", **TOKEN)
    assert not rhizo.row("other")
