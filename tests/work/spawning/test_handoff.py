import shutil

from tests.harness.activity.support import SECRET
from tests.support.attention import await_item, await_nothing, needs
from tests.support.host import has_ended, kill, send, until


def at_work(crew, own):
    """The agent `api` with a task, a lock, mail and changes. Returns what it holds."""
    own.call("task.create", id="orders", spec="Add the orders table")
    api = crew.shell_of(crew.spawn("api", task="orders", env={"MODEL_KEY": "made-up"}))
    api.call("lock.acquire", name="db", ttl=600)
    send(own.agent("lead"), "api", type="status")
    (crew.worktree("api") / "a").write_text(f"changed by api, with {SECRET}\n")
    return held(own)


def held(own):
    leases = [*own.call("lock.list"), own.call("task.get", id="orders")["lease"]]
    return [(each["holder"], each["fencing_token"]) for each in leases], own.row("api")["tags"]


def test_the_new_harness_has_all_that_the_old_had(crew, own):
    before = at_work(crew, own)
    assert "Mode: anything that" in own("handoff", "api", "--to", "opencode").out
    old, new = crew.starts
    assert has_ended(old["pid"]) and new["cwd"] == old["cwd"]
    assert held(own) == before and own.row("api")["unread"] == 1
    for part in ("Add the orders table", "+changed by api", "I have got halfway", "land --task"):
        assert part in new["prompt"]
    assert SECRET not in new["prompt"]
    crew.await_harness("api", "opencode")
    kill(new["pid"])
    until(lambda: not own.call("lock.list"), "the lock to follow the new harness's life")


def test_if_it_fails_to_start_the_old_session_is_resumed(crew, own):
    before = at_work(crew, own)
    assert "not on PATH" in own("handoff", "api", "--to", "codex", code=1).err
    assert len(crew.starts) == 1 and not has_ended(crew.starts[0]["pid"])
    crew.make("opencode", "exit")
    said = own("handoff", "api", "--to", "opencode", code=1).err
    assert "It cannot go on." in said and "Its session in Pi was resumed." in said
    assert crew.starts[-1]["id"] == crew.starts[0]["id"] and held(own) == before
    crew.await_harness("api", "pi")


def test_a_member_that_was_handed_off_is_resumed_where_its_conversation_is(crew, own):
    crew.spawn("api", prompt="Begin")
    own("handoff", "api", "--to", "opencode")
    for _ in range(2):
        own("stop", "api")
        own("spawn", "api")
    own("stop", "api")
    own("spawn", "pi", "api")
    assert [start["harness"] for start in crew.starts] == ["pi", *["opencode"] * 3, "pi"]


def test_one_whose_worktree_is_gone_is_left_running(crew, own):
    crew.spawn("api", prompt="Begin")
    shutil.rmtree(crew.worktree("api"))
    assert "which is gone" in own("handoff", "api", "--to", "opencode", code=1).err
    assert len(crew.starts) == 1 and not has_ended(crew.starts[0]["pid"])


def test_a_crash_in_the_middle_frees_nothing(crew, own):
    before = at_work(crew, own)
    dialog = crew.make("opencode", "dialog", "Starting...")
    command = own.start("handoff", "api", "--to", "opencode")
    until(lambda: len(crew.starts) == 2)
    kill(own.status["pid"])
    until(lambda: len(crew.starts) == 3, "the next daemon to go on")
    dialog.unlink()
    assert "HANDED OFF" in command.finish().out
    assert held(own) == before and len(crew.starts) == 3


def test_a_long_limit_hands_it_off_once_a_task_even_after_a_restart(crew, own):
    before = at_work(crew, own)
    own("daemon", "restart")
    crew.make("pi", "limit")
    crew.await_harness("api", "opencode")
    assert crew.starts[-1]["env"]["MODEL_KEY"] == "made-up" and held(own) == before
    await_item(own, "mail", "What it may do unasked")

    own("handoff", "api", "--to", "pi")
    crew.make("pi", "limit")
    await_item(own, "limited")
    own("daemon", "restart")
    own("handoff", "api", "--to", "codex", code=1)  # it waits its turn behind any other
    assert [start["harness"] for start in crew.starts] == ["pi", "opencode", "pi"]


def test_a_fallback_that_fails_asks_the_person(crew, own):
    at_work(crew, own)
    (own.folder / "bin/opencode").unlink()
    crew.make("pi", "limit")
    assert "rhizoctl handoff api --to opencode" in await_item(own, "stalled", "not on PATH")["text"]
    assert needs(own, "limited")
    own("stop", "api")
    await_nothing(own)


def test_one_that_its_user_started_moves_into_a_window(crew, own):
    theirs = own.spawn("pi", "[RHIZO] Mend the cart", env={"RHIZO_AGENT_NAME": "solo"})
    crew.await_harness("solo", "pi")
    until(lambda: own.call("history.search", text="halfway")["sessions"])
    own("handoff", "solo", "--to", "opencode")
    assert has_ended(theirs.pid) and "Mend the cart" in crew.starts[-1]["prompt"]
    assert crew.starts[-1]["cwd"] == str(crew.shop.path)
    crew.await_harness("solo", "opencode")


def test_late_events_from_a_shared_server_do_not_bring_the_old_session_back(crew, own):
    """Such a server outlives the hand-off, and may yet report on the turn that was stopped."""
    own.spawn("pi", "[RHIZO] Mend the cart", env={"RHIZO_AGENT_NAME": "solo"})
    crew.await_harness("solo", "pi")
    server, old = own.client(owner=own.owner()), crew.starts[0]["id"]
    own("handoff", "solo", "--to", "opencode")

    def harnesses_after(kind):
        server.call("harness.event", harness="pi", event={"kind": kind, "session": old}, guest=True)
        return [row["harness"] for row in own.call("harness.sessions")]

    for kind in ("after_tool", "said", "interrupted", "turn_end"):
        assert harnesses_after(kind) == ["opencode"], kind
    assert harnesses_after("turn_start") == ["opencode", "pi"], "its user went on with it"
