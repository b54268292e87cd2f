"""`spawn`, `stop` and `handoff` on the real programs."""

import json
from itertools import pairwise

import pytest

from tests.real.dialects import TOKENS
from tests.real.harnesses import WAKEABLE
from tests.real.team import Team, screens
from tests.real.waiting import repeat_until, until
from tests.support.attached import SHIFT_ENTER, Attached
from tests.support.attention import await_tokens, costs
from tests.support.host import has_ended, send
from tests.support.marks import full_only

AWKWARD = "-x @shared doctor 'a' \"b\" $(touch pwned) `id`;\n" + "a naïve line\n" * 2200 + "End"
MODES = {"claude": "acceptEdits", "codex": "workspace-write", "opencode": "auto"}


@pytest.fixture
def team(real, own):
    yield lambda *names: Team(own, list(map(real, names)))
    print(screens(own))
    own("stop", "--all")


@pytest.mark.parametrize("name", WAKEABLE)
def test_it_is_spawned_commits_is_stopped_in_its_turn_and_resumed(team, own, name):
    rhizo = team(name)
    ((kind, harness),) = rhizo.harnesses.items()
    model, worktree = harness.model, rhizo.worktree("ann")
    commit = "echo 1 > new; git add new; git commit -qm By-ann; echo $$ > pid; sleep 600"
    commit = f"(env -i setsid sleep 600 > /dev/null 2>&1 &); {commit}"
    model.script(harness.shell(commit))
    mode = ("--mode", MODES[kind]) if kind in MODES else ()
    started = rhizo("spawn", kind, "ann", f"--prompt={AWKWARD}", *mode, "--json").json
    assert MODES.get(kind, "never asks") in started["mode"]
    model.await_text(AWKWARD)
    until((worktree / "pid").exists, "its command")

    pid = rhizo.pid_of("ann")
    rhizo("stop", "ann")
    assert has_ended(pid)
    assert rhizo.git("log", "-1", "--format=%s", "rhizo/ann") == "By-ann"
    assert not own.shell(f"pgrep -f 'slee[p] 600' | xargs -r pwdx | grep {worktree}", 1).out

    model.requests.clear()
    prompt = ["--prompt=Go on"] if name == "opencode1" else []  # which by itself it would ignore
    again = rhizo("spawn", "ann", *prompt, "--json").json
    assert (again["resumed"], again["session"]) == (True, started["session"])
    assert again["mode"] == started["mode"]
    send(own.agent("lead"), "ann", "Are you back?")
    assert "a naïve line" in model.await_text("Are you back?").text
    rhizo.await_idle("ann")
    until(lambda: "Done." in {i["text"] for i in own.call("history.read", session="ann")["items"]})

    # A task is charged with every request made for it, a subagent's too, and with no earlier one.
    model.requests.clear()
    model.mind = lambda request: "Shall I go on?"
    model.script(harness.subagent() or harness.shell("true"))
    model.side_requests = 0
    own.call("task.create", id="look", target="ann")
    until(lambda: len(model.requests) >= 2 + bool(harness.subagent()), "its requests")

    def expected():  # of the harnesses, only OpenCode 2 counts the request for a new title
        return TOKENS * (len(model.requests) + (model.side_requests if name == "opencode2" else 0))

    until(lambda: costs(own)["look"]["tokens"] == expected(), "its tokens")

    # Its last words are the result of a task that is in its first prompt.
    rhizo("stop", "ann")
    own.call("task.cancel", id="look")
    own.call("task.create", id="answer", no_commit=True)
    model.mind = lambda request: "It is 42."
    rhizo("spawn", "ann", "--task", "answer")
    until(lambda: own.call("task.get", id="answer")["result"] == "It is 42.", "its result")


@pytest.mark.parametrize("name", ["claude", "pi", *full_only("codex", "opencode2")])
def test_shift_enter_begins_a_new_line_through_attach(team, own, name):
    rhizo = team(name)
    ((kind, harness),) = rhizo.harnesses.items()
    rhizo("spawn", kind, "ann", "--prompt=Go")
    rhizo.await_idle("ann")
    with Attached(own, "ann") as attached:
        attached.await_text("Done.")
        for keys, shown in (("apples", "apples"), (f"{SHIFT_ENTER}quinces", "quinces")):
            attached.type(keys)
            until(lambda shown=shown: shown in screens(own))

        # Codex takes an Enter that follows quick typing for part of the text.
        request = repeat_until(
            lambda: attached.type("\r"), lambda: harness.model.saw("quinces"), "the prompt", 3
        )
        assert "apples\nquinces" in request.text


def test_an_agent_is_handed_round_all_four(team, own):
    rhizo = team("claude", "codex", "opencode2", "pi")
    own.call("task.create", id="orders", spec="Add the orders table")
    for kind, harness in rhizo.harnesses.items():
        harness.model.mind = lambda request, kind=kind: f"This is {kind}. Shall I go on?"
    rhizo("spawn", "claude", "ann", "--task", "orders")
    token = own.call("task.get", id="orders")["lease"]["fencing_token"]
    (rhizo.worktree("ann") / "shared").write_text("half done\n")
    for old, new in pairwise(["claude", "codex", "opencode", "pi", "claude"]):
        own.await_row("ann", condition="waiting")
        until(lambda old=old: own.call("history.search", text=f"This is {old}")["sessions"])
        pid = rhizo.pid_of("ann")
        assert rhizo("handoff", "ann", "--to", new, "--json").json["task"] == "orders"
        brief = rhizo.harnesses[new].model.await_text(f"This is {old}").text
        assert "Add the orders table" in brief and "+half done" in brief and has_ended(pid)
    assert own.call("task.get", id="orders")["lease"]["fencing_token"] == token
    own.await_row("ann", condition="waiting")
    requests = sum(len(each.model.requests) for each in rhizo.harnesses.values())
    titles = rhizo.harnesses["opencode"].model.side_requests  # which only OpenCode 2 counts
    await_tokens(own, orders=TOKENS * (requests + titles))
    assert (costs(own)["orders"]["attempts"], costs(own)["orders"]["uncounted"]) == (1, [])


def test_a_codex_of_the_shared_server_is_handed_off_and_others_stay(team, own):
    rhizo = team("codex", "pi")
    codex = rhizo.harnesses["codex"]
    held = codex.long_command()
    codex.model.script(held.step)
    (old_window := codex.open()).enter("Mend the cart")
    held.await_start()
    (row,) = own.call("harness.sessions")
    rhizo("handoff", row["agent"], "--to", "pi")
    rhizo.harnesses["pi"].model.await_text("Mend the cart")
    assert not has_ended(row["pid"])
    old_window.await_screen("This thread was archived")
    assert [each["harness"] for each in own.call("harness.sessions")] == ["pi"]
    assert not list(own.folder.glob(".codex/archived_sessions/*")), "it can be resumed"


@pytest.mark.parametrize("pi_fails", [*full_only("before it reports"), "after it reports"])
def test_a_codex_of_the_shared_server_goes_on_if_its_hand_off_fails(team, own, pi_fails):
    rhizo = team("codex", "pi")
    codex = rhizo.harnesses["codex"]
    codex.open().enter("Mend the cart")
    codex.model.await_text("Mend the cart")
    (row,) = own.call("harness.sessions")
    if pi_fails == "before it reports":
        rhizo.await_idle(row["agent"])  # so that Codex is resumed with no prompt, and runs no hook
        (own.folder / ".pi/agent/extensions/exit.js").write_text("process.exit(3);")
    else:
        (own.folder / ".pi/agent/models.json").unlink()
    assert "was resumed" in rhizo("handoff", row["agent"], "--to", "pi", code=1).err
    send(own.agent("lead"), row["agent"], "Are you back?")
    assert "Mend the cart" in codex.model.await_text("Are you back?").text


def test_one_that_waits_for_its_user_fails_with_its_screen(real, own):
    claude, codex, pi = (real(name).install() for name in ("claude", "codex", "pi"))
    own.shell("git -c user.name=t -c user.email=t commit -q --allow-empty -m 1")

    def refusal(harness):
        said = harness.run(
            "rhizoctl", "spawn", harness.name, "ann", "--prompt=Go", "--timeout=30", code=1
        ).err
        assert "Its screen:" in said and not (own.folder / "work.worktrees").exists()
        return said

    assert "trust Rhizo's hooks" in refusal(codex)
    key = claude.env.pop("ANTHROPIC_API_KEY")
    assert "yourself, log in" in refusal(claude)
    claude.env["ANTHROPIC_API_KEY"] = key
    claude.amend(".claude.json", projects={})
    assert "trust this repository" in refusal(claude)
    projects = json.loads((own.folder / ".claude.json").read_text())["projects"]
    assert not any(each.get("hasTrustDialogAccepted") for each in projects.values())
    (own.folder / ".pi/agent/models.json").unlink()
    assert "yourself, log in" in refusal(pi)
    assert not any(each.model.requests for each in (claude, codex, pi))


@pytest.mark.parametrize("name", ["gemini", "copilot"])
def test_one_that_cannot_be_woken_is_spawned_and_stopped(team, name):
    rhizo = team(name)
    rhizo("spawn", name, "ann", "--prompt=--help me", "--model", "gemini-2.5-flash")
    rhizo.harnesses[name].model.await_text("--help me")
    pid = rhizo.pid_of("ann")
    rhizo("stop", "ann")
    assert has_ended(pid)
