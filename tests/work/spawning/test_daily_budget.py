"""The daily budget counts what a spawned agent uses outside any task, as for a review."""

import pytest

from tests.support.attention import await_item
from tests.support.host import kill

pytestmark = pytest.mark.slow


def test_tokens_without_a_task_count_once_and_outlast_the_agent_and_the_daemon(crew, own):
    crew.shop.commit({".rhizo.toml": f"budget.daily_tokens = 500\n{crew.shop.read('.rhizo.toml')}"})
    crew.shop.trust()
    crew.spawn("ann", prompt="Read this")
    event = {"kind": "turn_end", "session": crew.starts[-1]["id"], "tokens": 600}
    own.call("harness.event", harness="pi", event=event)
    item = await_item(own, "limited", "have used 600 tokens today")
    own("stop", "ann")
    kill(own.status["pid"])
    own("daemon", "start")
    assert await_item(own, "limited", "have used 600 tokens today")["id"] == item["id"]
