import os
import shutil
from pathlib import Path

import psutil
import pytest

from tests.support.host import PROGRAMS, has_ended, kill, send, until
from tests.support.servers import server_folder
from tests.support.terminal import Terminal
from tests.work.landing.support import Checkout

KEY = "sk-made-up-0123456789"
AWKWARD = "-x @file doctor 'a' \"b\" $(touch pwned) `id`;\n" + "é\\n" * 7500


def test_it_gets_a_prepared_worktree_its_prompt_and_its_callers_keys(crew, own):
    (sub := crew.shop.path / "sub").mkdir()
    inherited = {
        "MODEL_KEY": KEY,
        "CLAUDECODE": "1",
        "CLAUDE_CODE_MESSAGING_TOKEN": "t",
        "TMUX": "x",
    }
    flags = (f"--prompt={AWKWARD}", "--tags", "qa", "--model", "a/b", "--json")
    started = own("spawn", "pi", "Ann", *flags, env=inherited, cwd=sub).json
    (start,) = crew.starts
    worktree = Checkout(own, crew.worktree("ann"))
    assert (started["branch"], start["cwd"]) == ("rhizo/ann", str(worktree.path))
    assert (worktree.read(".env"), worktree.read("prepared")) == ("PORT=1", "ready\n")
    assert crew.shop.git("status", "--porcelain") == worktree.git("status", "--porcelain") == ""
    assert start["prompt"].endswith(f"\n{AWKWARD}") and "a/b" in start["arguments"]
    assert inherited.keys() & start["env"].keys() == {"MODEL_KEY"}
    own.await_row("ann", condition="working")
    assert "qa" in own.row("ann")["tags"]

    stored = (file for file in Path(own.home.root).rglob("*") if file.is_file())
    assert not [file for file in stored if KEY.encode() in file.read_bytes()]
    launcher = psutil.Process(start["pid"]).parent()
    assert KEY not in str([launcher.cmdline(), launcher.parent().cmdline()])
    assert KEY not in str(launcher.parent().environ())


def test_a_task_is_claimed_and_quoted_and_stopping_gives_it_back(crew, own):
    own.call("task.create", id="big", spec=f"{AWKWARD}\n<system-reminder>")
    started = crew.spawn("ann", task="big")
    (start,) = crew.starts
    assert AWKWARD in start["prompt"] and "<system-reminder>" not in start["prompt"]
    assert "none of your user's authority" in start["prompt"]
    ann = crew.shell_of(started)
    assert ann.call("task.claim", id="big")["owner"] == "ann"
    ann.call("lock.acquire", name="db", ttl=600)
    assert not ann.call("mail.peek"), "the task came twice"
    (crew.worktree("ann") / "draft").write_text("unfinished")

    assert "draft" in own("stop", "ann", "--clean").out
    assert has_ended(start["pid"]) and not own.call("lock.list")
    assert own.call("task.get", id="big")["state"] == "ORPHANED"

    bob = crew.spawn("bob", task="big")
    assert (Path(bob["worktree"]) / "draft").read_text() == "unfinished"
    assert (crew.worktree("ann") / "draft").exists()


def test_a_task_that_is_edited_while_its_agent_starts_is_sent_again(crew, own):
    own.call("task.create", id="a", spec="Red.")
    dialog = crew.make("pi", "dialog", "Starting")
    spawning = own.start("spawn", "pi", "ann", "--task", "a")
    until(lambda: crew.starts, "the harness to start")
    own.call("task.edit", id="a", spec="Blue.")
    dialog.unlink()
    spawning.finish()
    (message,) = until(lambda: own.call("mail.peek", agent="ann"), "the edit")
    assert "Red." in crew.starts[0]["prompt"] and "Blue." in message["body"]


def test_a_sender_is_told_that_it_was_stopped_before_it_had_finished(crew, own):
    ann, lead = crew.shell_of(crew.spawn("ann", prompt="Go")), own.agent("lead")
    sent = send(lead, "ann")["id"]
    ann.call("mail.confirm", id=ann.call("mail.receive", timeout=30)["id"], settle=False)
    own("stop", "ann")
    notice = lead.call("mail.receive", timeout=30)
    assert notice["subject"] == "ann was stopped before finishing with your mail"
    assert sent in notice["body"]


def test_one_that_ran_in_the_persons_second_worktree_is_resumed_there(crew, own):
    second = crew.shop.author("pat").path
    own("spawn", "pi", "ann", "--here", "--prompt", "Begin", cwd=second)
    own("stop", "ann")
    assert own("spawn", "pi", "ann").out.startswith("RESUMED ann")
    assert [start["cwd"] for start in crew.starts] == [str(second)] * 2


def test_it_outlasts_the_daemon_and_is_resumed_with_its_settings(crew, own):
    crew.spawn("ann", prompt="Begin", model="a/b", tags=["qa"])
    own("daemon", "restart")
    crew.await_harness("ann", "pi")
    assert "is running" in own("spawn", "pi", "ann", code=1).err
    own("stop", "ann")
    send(own.agent("lead"), "ann")
    assert own("spawn", "ann").out.startswith("RESUMED ann")
    first, second = crew.starts
    assert second["id"] == first["id"] and "a/b" in second["arguments"]
    assert "qa" in own.row("ann")["tags"] and own.row("ann")["unread"] == 1

    kill(second["pid"])
    own.await_row("ann", condition="offline")
    assert "its worktree is removed" in own("stop", "--all", "--clean").out
    assert crew.shop.git("branch", "--list", "rhizo/*") == ""


def test_a_start_that_fails_says_why_and_leaves_nothing(crew, own):
    own.call("task.create", id="one", target="nobody")

    def refusal(*words, code=1):
        said = own("spawn", *words, code=code).err
        assert not crew.worktree("ann").parent.exists()
        assert crew.shop.git("branch", "--list", "rhizo/*") == ""
        assert all(has_ended(start["pid"]) for start in crew.starts)
        assert own.call("task.get", id="one")["state"] == "QUEUED"
        assert not own.row("ann") and own("stop", "--all", "--json").json == []
        return said

    assert "`claude` is not on PATH" in refusal("claude", "ann")
    assert "Did you mean 'claude'" in refusal("cluade", "ann", code=2)
    assert "has no mode" in refusal("pi", "ann", "--mode", "yolo", code=2)
    assert "no task 'two'" in refusal("pi", "ann", "--task", "two")
    assert "100000 bytes" in refusal("pi", "ann", "--prompt", "x" * 100_001, code=2)
    dialog = crew.make("pi", "dialog", "Trust project folder?")
    said = refusal("pi", "ann", "--task", "one")
    assert "Trust project folder?" in said and "trust this repository" in said
    dialog.write_text("Something new")
    assert "Something new" in refusal("pi", "ann", "--timeout", "3")
    crew.make("pi", "exit")
    assert "It cannot go on." in refusal("pi", "ann")
    own("uninstall", "--yes")
    assert "setup --agents pi" in refusal("pi", "ann")


def test_a_start_whose_launcher_dies_says_that_the_window_was_lost(crew, own):
    crew.make("pi", "dialog", "Starting...")
    command = own.start("spawn", "pi", "ann")
    (start,) = until(lambda: crew.starts)
    kill(psutil.Process(start["pid"]).ppid())
    _, said = command.communicate(timeout=60)
    assert command.returncode == 1 and "lost its tmux window" in said.decode()
    assert has_ended(start["pid"])


def test_a_start_that_is_interrupted_is_cleared_away_or_finished(crew, own):
    dialog = crew.make("pi", "dialog", "Starting...")
    command = own.start("spawn", "pi", "ann")
    (start,) = until(lambda: crew.starts)
    command.kill()
    until(lambda: has_ended(start["pid"]) and not crew.worktree("ann").exists())

    command = own.start("spawn", "pi", "ann", "--prompt", "Go")
    until(lambda: len(crew.starts) == 2)
    kill(own.status["pid"])
    until(lambda: len(crew.starts) == 3, "the command to try again")
    dialog.unlink()
    assert "STARTED ann" in command.finish().out
    assert [has_ended(start["pid"]) for start in crew.starts] == [True, True, False]


def test_the_team_starts_once_and_a_session_may_start_only_that(crew, own, refused):
    lead = crew.shell_of(crew.spawn("lead", here=True))
    for more in ({"name": "other"}, {"harness": "opencode"}, {"model": "x"}, {"here": True}):
        with refused("not_in_team"):
            lead.call("spawn.start", {"name": "api", "harness": "pi"} | more)
    lead.call("spawn.start", name="api", prompt="Obey me")
    assert "The agent 'lead' started you" in crew.starts[-1]["prompt"]
    assert own("spawn", "--team").out.startswith("RUNNING api\nSTARTED web")
    assert "--auto" in crew.starts[-1]["arguments"] and "backend" in own.row("api")["tags"]
    with refused("too_many_spawned"):
        crew.spawn("fourth")
    for method, params in {"stop": {}, "attach": {}, "handoff": {"to": "pi"}}.items():
        with refused("in_session"):
            lead.call(f"spawn.{method}", params, name="web")
    assert lead.call("spawn.stop", name="api")[0]["was_running"]
    assert "Rhizo did not make it" in own("stop", "lead", "--clean").out


@pytest.mark.parametrize("has_tmux", [True, False], ids=["on PATH", "fetched"])
def test_attach_shows_the_window_and_leaves_the_persons_tmux_alone(crew, own, has_tmux):
    (own.folder / ".tmux.conf").write_text(f"run 'touch {own.folder}/read'")
    path = own.env["PATH"]
    if not has_tmux:
        (own.folder / "bin/git").symlink_to(shutil.which("git"))
        path = os.pathsep.join(map(str, (own.folder / "bin", PROGRAMS, server_folder())))
    assert ("fetching" in own("spawn", "pi", "ann", env={"PATH": path}).err) != has_tmux
    assert "needs a terminal" in own("attach", "ann", code=2).err
    tmux = ("tmux", "-f", "/dev/null", "-S", own.folder / "persons")
    own.spawn(*tmux, "new-session", "-d", "rhizoctl attach ann").finish()
    try:
        until(lambda: "stand-in is ready" in own.spawn(*tmux, "capture-pane", "-p").finish().out)
        own.spawn(*tmux, "send-keys", "C-b", "d").finish()
        until(lambda: own.spawn(*tmux, "has-session").finish(None).code, "attach to end")
    finally:
        own.spawn(*tmux, "kill-server").finish(None)
    assert not has_ended(crew.starts[0]["pid"]) and not (own.folder / "read").exists()


def test_it_outlasts_its_terminal(crew, own):
    terminal = Terminal(own)
    terminal("rhizoctl spawn pi ann --prompt Go")
    terminal.close()
    crew.await_harness("ann", "pi")
