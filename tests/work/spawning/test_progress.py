"""`spawn`, `now` and `top` show an agent whose worktree is being set up."""

import asyncio
import re

import pytest

from rhizoctl.top.app import Top
from tests.client.watching.support import connector, showing
from tests.support.host import until
from tests.support.progress import SECRET, Screen, SlowCommand, read_until

pytestmark = pytest.mark.slow


@pytest.fixture
def setup(crew, own):
    slow, shop = SlowCommand(own, "installing"), crew.shop
    settings = shop.read(".rhizo.toml").replace("echo ready > prepared", slow.command)
    shop.commit({".rhizo.toml": settings})
    shop.write({".env": f"TOKEN={SECRET}\n"})
    shop.trust()
    yield slow
    slow.release()


def test_spawn_shows_setup_and_so_do_now_and_top(own, setup):
    spawn = own.start("spawn", "api")
    read_until(spawn.stderr, rf"(?m)^api: Running setup \(\w+\) \| {setup.shown}\n")
    assert re.search(r"api +starting .* in worktree setup", own("now").out)

    async def watch():
        async with Top(connector(own)).run_test(size=(120, 30)) as pilot:
            await showing(pilot, "api .* starting .* in worktree setup")

    asyncio.run(watch())
    setup.release()
    assert "Running" not in spawn.finish().out
    assert not re.search("starting|worktree setup", own("now").out)


def test_a_team_has_a_line_for_each_agent_and_leaves_none_behind(own, setup):
    with Screen(own, "spawn", "--team", "--json") as screen:
        line = rf"(api|web): Running setup \(\w+\) \| {setup.shown}"
        screen.await_text(rf"{line}\r\n{line}\x1b\[A\r\x1b\[J")
        setup.release()
        assert all(each["started"] for each in screen.finish().json)
    assert not any(re.search("Running|Starting|Preparing", each) for each in screen.lines)


def test_an_agent_keeps_a_task_for_which_its_worktree_is_being_set_up(crew, own, setup):
    setup.release()
    crew.spawn("api")
    setup.hold()
    crew.shop.commit({"a": "moved on\n"})
    own.call("task.create", id="t", target="api")
    until(lambda: re.search(r"api +starting .* t .* in worktree setup", own("now").out))
    assert not own.call("overview.now")["needs_you"]
    setup.release()
    until(lambda: own.call("task.get", id="t")["stage"] == "working")


def test_handoff_shows_the_harness_that_it_waits_for(crew, own):
    crew.spawn("api")
    slow_start = crew.make("opencode", "dialog", "Loading")
    handoff = own.start("handoff", "api", "--to", "opencode")
    read_until(handoff.stderr, r"api: Starting OpenCode.* \(\w+\)\n")
    slow_start.unlink()
    handoff.finish()
