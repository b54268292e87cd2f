"""A member should be running from `spawn` until `stop`."""

import pytest

from tests.harness.activity.support import SECRET
from tests.support.attention import await_item, await_nothing, needs
from tests.support.host import has_ended, kill, until
from tests.support.reboot import reboot, tmux_server
from tests.work.spawning.test_leftovers import pid_in, run_as_agent
from tests.work.tasks.support import after_a_pass, task_when, worker_in

KEY = {"MODEL_KEY": "made-up-key-of-the-model"}


def at_work(crew, own):
    own.call("task.create", id="orders", spec="Add the orders table")
    crew.spawn("api", task="orders", env=KEY)
    (crew.worktree("api") / "draft").write_text("half done")


def goes_on(crew, own, starts):
    until(lambda: len(crew.starts) == starts, "the restart")
    crew.await_harness("api", "pi")
    first, last = crew.starts[0], crew.starts[-1]
    assert (last["id"], last["cwd"]) == (first["id"], first["cwd"])
    assert "You were started again" in last["prompt"] and "Add the orders table" in last["prompt"]
    assert last["env"]["MODEL_KEY"] == KEY["MODEL_KEY"]
    assert (crew.worktree("api") / "draft").read_text() == "half done"
    return task_when(own, "orders", stage="working", owner="api", branch="rhizo/api-orders")


def test_it_goes_on_with_its_task_whatever_ends_and_only_a_reboot_needs_the_person(crew, own):
    at_work(crew, own)
    kill(crew.starts[0]["pid"])
    task = goes_on(crew, own, 2)
    assert "It crashed." in [each["text"] for each in task["history"]]

    own("daemon", "restart")  # the new daemon has the keys only from the window
    until(lambda: own.row("api")["condition"] == "working" and not needs(own))
    tmux_server(own).kill()
    goes_on(crew, own, 3)

    crew.spawn("solo", here=True, prompt="Tidy up")
    reboot(own)
    own("now")
    assert (
        "api, solo. Run `rhizoctl spawn --team`"
        in await_item(own, "stalled", "since a reboot")["text"]
    )
    assert "reboot" in task_when(own, "orders", stage="stalled")["stalled"]
    assert "task reopen" not in own("now").out
    assert len(crew.starts) == 4, "nothing starts by itself"
    own("spawn", "--team", env=KEY)
    resumed = {each["env"]["RHIZO_AGENT_NAME"]: each for each in crew.starts[4:]}
    assert resumed.keys() == {"api", "solo", "web"} and resumed["api"]["id"] == crew.starts[0]["id"]
    assert "Go on with your work" in resumed["solo"]["prompt"]
    assert resumed["solo"]["cwd"] == str(crew.shop.path)
    task_when(own, "orders", stage="working", owner="api")
    await_nothing(own)
    stored = b"".join(each.read_bytes() for each in own.folder.rglob("local.db*"))
    assert b"rhizo/api-orders" in stored and KEY["MODEL_KEY"].encode() not in stored


def delay_news_of_a_crash(crew, own):
    """Return a file. Until it is removed, the window's launcher does not see a crash of Pi."""
    lingers = crew.make("pi", "lingers")
    harness = (wrapper := own.folder / "bin/pi").rename(own.folder / "harness")
    wrapper.write_text(
        f'#!/bin/sh\nsh -c \'RHIZO_OWNER_PID=$$ exec {harness} "$@"\' - "$@"\n'
        f"while [ -e {lingers} ]; do sleep 0.05; done; exit 1"
    )
    wrapper.chmod(0o755)
    return lingers


def test_a_crash_that_is_yet_to_be_seen_needs_nobody(crew, own):
    lingers = delay_news_of_a_crash(crew, own)
    crew.spawn("api", env=KEY)
    own.call("task.create", id="orders", target="api")
    task_when(own, "orders", stage="working", owner="api")
    kill(crew.starts[-1]["pid"])
    task_when(own, "orders", state="ORPHANED")
    own.await_row("api", condition="offline")
    assert not needs(own) and own.call("task.get", id="orders")["stage"] == "ready"
    lingers.unlink()
    task_when(own, "orders", stage="working", owner="api")


def test_a_server_that_outlives_its_harness_is_not_taken_for_the_agent(crew, own):
    """OpenCode's server reports on a session for a moment after the window has crashed."""
    lingers = delay_news_of_a_crash(crew, own)
    at_work(crew, own)
    idle, _ = worker_in(crew.shop, "ann")
    own("task", "edit", "orders", "--target", "@shop")  # which either may take
    run_as_agent(crew, "setsid --fork sh -c 'echo $$ > ~/server; exec sleep 600'")
    server = pid_in(own.folder / "server")

    kill(crew.starts[0]["pid"])
    task_when(own, "orders", stage="ready")
    own.await_row("api", condition="offline")
    event = {"kind": "said", "session": crew.starts[0]["id"], "text": "Late words"}
    as_server = own.client(env={"RHIZO_OWNER_PID": str(server)})
    as_server.call("harness.event", harness="pi", event=event, guest=True)
    after_a_pass(own, idle, "other")  # and not the task that is kept for api

    lingers.unlink()
    goes_on(crew, own, 2)
    assert has_ended(server)


def test_the_team_may_be_the_first_command_after_a_reboot(crew, own):
    at_work(crew, own)
    reboot(own)
    assert "RUNNING" not in own("spawn", "--team", env=KEY).out
    (again,) = (each for each in crew.starts[1:] if each["harness"] == "pi")
    assert again["id"] == crew.starts[0]["id"] and "Add the orders table" in again["prompt"]
    task_when(own, "orders", stage="working", owner="api")


def test_three_quick_crashes_make_an_item_with_its_last_screen(crew, own):
    at_work(crew, own)
    broken = crew.make("pi", "exit", f"Out of memory, with {SECRET}")
    kill(crew.starts[0]["pid"])
    text = await_item(own, "stalled", "crashed 3 times in a row")["text"]
    assert "Out of memory" in text and SECRET not in text
    broken.unlink()
    own("spawn", "api", env=KEY)
    task_when(own, "orders", stage="working", owner="api")
    await_nothing(own)


def test_one_that_the_person_quits_or_stops_stays_stopped(crew, own):
    crew.spawn("ann", prompt="Go")
    crew.make("pi", "quit")
    own.await_row("ann", condition="offline")
    crew.spawn("bob", prompt="Go")
    broken = crew.make("pi", "exit")
    kill(crew.starts[-1]["pid"])
    until(lambda: len(crew.starts) == 3, "its first restart")
    own("stop", "--all")
    broken.unlink()
    own("daemon", "restart")
    own("spawn", "--team")  # which would also resume either
    assert [own.row(name)["condition"] for name in ("ann", "bob")] == ["offline"] * 2
    assert not needs(own)


def test_a_context_that_overflows_starts_afresh_from_a_brief(crew, own):
    at_work(crew, own)
    token = own.call("task.get", id="orders")["lease"]["fencing_token"]
    crew.make("pi", "limit", "overflow")
    await_item(own, "mail", "since its context was full")
    old, new = crew.starts
    assert new["id"] != old["id"] and new["harness"] == "pi"
    assert "Add the orders table" in new["prompt"] and "?? draft" in new["prompt"]
    assert own.call("task.get", id="orders")["lease"]["fencing_token"] == token


@pytest.mark.parametrize("change", ["cancel orders", "edit orders --target web"])
def test_it_does_not_go_on_with_a_task_that_is_no_longer_its_own(crew, own, change):
    at_work(crew, own)
    reboot(own)
    own("now")
    await_item(own, "stalled", "since a reboot")
    own("task", *change.split())
    assert own("spawn", "api", "--json").json["task"] is None
    assert crew.starts[-1]["prompt"] == ""


def test_a_renamed_member_gets_no_twin_in_its_worktree(crew, own):
    crew.spawn("api", prompt="Go")
    own("rename", "api", "backend")
    reboot(own)
    assert "'backend' works in" in own("spawn", "--team", code=1).err
    names = [each["env"]["RHIZO_AGENT_NAME"] for each in crew.starts[1:]]
    assert sorted(names) == ["backend", "web"]
