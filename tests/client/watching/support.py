import asyncio
import re
import time

from rhizoctl.client import RhizoError, connect
from tests.support.host import WAIT_TIMEOUT


def connector(host, agent="human"):
    """It never starts a daemon, which would get the environment of the tests."""
    host.client()
    hello = {"cwd": str(host.cwd), "env": host.env, "terminal": None, "agent": agent}
    home = host.env["RHIZO_HOME"]

    def make(autostart):
        if not host.folder.exists():  # a thread that outlives its test would make the home again
            raise RhizoError("test_over", "The test is over.")
        return connect(home=home, autostart=False, **hello)

    return make


def screen_of(app):
    """What is on the screen, as lines of text."""
    return "\n".join(strip.text for strip in app.screen._compositor.render_strips())


async def eventually(pilot, condition):
    deadline = time.monotonic() + WAIT_TIMEOUT
    while not (value := condition()):
        assert time.monotonic() < deadline, screen_of(pilot.app)
        await asyncio.sleep(0.05)
    return value


async def showing(pilot, *patterns, without=None):
    """Wait until the screen matches each pattern, and return it."""

    def matches():
        screen = screen_of(pilot.app)
        is_clear = not (without and re.search(without, screen))
        return is_clear and all(re.search(each, screen) for each in patterns) and screen

    return await eventually(pilot, matches)
