"""`rhizo-hook` itself, which must never break a harness."""

import json
import os
import signal
import sys

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from rhizod.app.control.lifetime import load_features
from rhizod.harness.sessions.interface import HARNESSES
from tests.harness.adapters.support import PAYLOADS, Heard, Window
from tests.support.host import send, until

NEUTRAL = ("{}", 0)
CAPTURES = sorted((path.parent.name, path.stem) for path in PAYLOADS.glob("*/*.json"))

halves = st.sampled_from(["\ud83d", "a\0b", "/", "", "../..", "x" * 5000, "/\udc00", "clear"])
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | halves,
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["file_path", "command", "x"]), inner)
    ),
    max_leaves=4,
)


def test_a_harness_started_before_the_daemon_is_not_deaf(own):
    claude = Window(own, name="ann")
    started = claude.run("SessionStart-startup")
    (watched,) = started.json["hookSpecificOutput"]["watchPaths"]
    assert os.access(watched, os.F_OK) and watched == str(claude.bell)

    own.await_daemon()
    own.await_row("ann", state="IDLE")
    send(own.agent("lead"), "ann", "Good morning ☀")
    until(claude.bell.read_text)
    woken = claude.run("FileChanged")
    assert woken.code == 2 and "Good morning ☀" in woken.stderr and "You are 'ann'" in woken.stderr


def test_a_frozen_daemon_gets_the_neutral_answer_and_loses_no_mail(own):
    claude = Window(own, name="ann").start()
    claude("UserPromptSubmit")
    sent = send(own.agent("lead"), "ann", "Not lost")["id"]
    os.kill(daemon := own.status["pid"], signal.SIGSTOP)
    try:
        stop = claude.run("Stop", env={"RHIZO_HOOK_TIMEOUT": None})
    finally:
        os.kill(daemon, signal.SIGCONT)
    assert (stop.stdout, stop.code) == NEUTRAL
    assert own.state_of(sent) == "queued"
    assert "Not lost" in claude.answer_bell()


def test_a_hook_whose_output_is_closed_consumes_nothing(rhizo):
    claude = Window(rhizo, name="ann").start()
    claude("UserPromptSubmit")
    sent = send(rhizo.agent("lead"), "ann")["id"]
    env = claude.env | {"RHIZO_HOOK_TIMEOUT": "60"}
    hook = rhizo.spawn("bash", "-c", "rhizo-hook claude >&-", env=env)
    hook.finish(0, claude.payload("PostToolBatch").encode())
    assert rhizo.state_of(sent) == "queued"
    assert sent in until(lambda: claude("PostToolBatch").text)


def test_the_owner_is_the_harness_and_not_the_shell_that_runs_the_hook(rhizo):
    codex = Window(rhizo, "codex")
    runs_hooks = "import os, signal; os.system('rhizo-hook codex; true'); signal.pause()"
    harness = rhizo.spawn(sys.executable, "-c", runs_hooks, env={"RHIZO_HOOK_TIMEOUT": "60"})
    harness.stdin.write(codex.payload("SessionStart-startup").encode())
    harness.stdin.close()
    assert until(lambda: codex.hearing)["pid"] == harness.pid


def test_mistakes_are_explained_and_break_nothing(rhizo):
    patient = {"RHIZO_HOOK_TIMEOUT": "60"}
    misspelt = rhizo.spawn("rhizo-hook", "cluade", "--neutral=ok", env=patient).finish(0, b"\xff")
    assert misspelt.out == "ok" and "Did you mean 'claude'?" in misspelt.err

    (rhizo.cwd / ".rhizo.toml").write_text("wake_limit = 0")
    started = Window(rhizo).run("SessionStart-startup")
    (rhizo.cwd / ".rhizo.toml").unlink()
    assert started.code == 0 and "wake_limit" in started.text
    assert "watchPaths" in started.json["hookSpecificOutput"]


def test_it_loads_nothing_slow(rhizo):
    claude = Window(rhizo).start()
    env = claude.env | {"PYTHONPROFILEIMPORTTIME": "1"}
    loaded = {line.split()[-1] for line in claude.run("Stop", env=env).stderr.splitlines()}
    bare = rhizo.spawn(sys.executable, "-c", "", env=env).finish().err
    loaded -= {line.split()[-1] for line in bare.splitlines()}
    assert "rhizoctl.hook" in loaded
    assert not loaded & {"json", "socket", "typing", "pathlib", "rhizoctl.client"}


def test_damaged_input_gets_an_answer_that_the_harness_can_read(rhizo):
    load_features()
    windows = {harness: Window(rhizo, harness) for harness in {each for each, _ in CAPTURES}}
    hooks = rhizo.client(owner=rhizo.owner())

    @settings(max_examples=300, suppress_health_check=list(HealthCheck))
    @given(st.sampled_from(CAPTURES), st.data())
    def check(capture, data):
        window = windows[capture[0]]
        payload = window.fields(capture[1])
        field = data.draw(st.sampled_from([*sorted(payload), "agent_id"]))
        text = json.dumps(payload | {field: data.draw(values)})
        text = data.draw(st.sampled_from([text, text, text, text[:-9], "[" * 9999, "[]", ""]))
        harness = data.draw(st.sampled_from([window.harness] * 9 + sorted(HARNESSES)))
        event = "" if "hook_event_name" in payload else capture[1].partition("-")[0]
        reply = hooks.call("harness.hook", harness=harness, event=event, input=text)
        heard = Heard(reply["stdout"], reply["stderr"], reply["code"])
        assert heard.code == 0 and isinstance(heard.json, dict) and not heard.denial

    check()


def test_a_run_that_is_off_starts_nothing_and_is_offered_nothing(own):
    off = {"RHIZO_OFF": "1"}
    started = Window(own).run("SessionStart-startup", env=off)
    assert (started.stdout, started.code) == NEUTRAL

    calls = {"initialize": {"protocolVersion": "2025-06-18"}, "tools/list": {}}
    calls["tools/call"] = {"name": "hook", "arguments": {}}
    lines = [json.dumps({"id": name, "method": name, "params": calls[name]}) for name in calls]
    served = own.spawn("rhizo-mcp", "claude", env=off).finish(0, "\n".join(lines).encode())
    greeting, listed, hook = (json.loads(line)["result"] for line in served.out.splitlines())
    assert (greeting["protocolVersion"], listed) == ("2025-06-18", {"tools": []})
    assert hook["content"][0]["text"] == "{}"
    assert not os.access(own.home.run, os.F_OK)
