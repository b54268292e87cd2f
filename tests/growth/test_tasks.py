"""What the board asks of Redis does not grow with its tasks, or with their specs."""

import pytest

from tests.support.attention import overview
from tests.work.tasks.support import Worker


def bytes_read(host, action):
    def sent():
        return server.info("stats")["total_net_output_bytes"]

    server = host.redis()
    before = sent()
    action()
    return sent() - before


@pytest.mark.slow
def test_no_common_call_reads_the_other_tasks_or_any_other_spec(host):
    lead, script, ana = host.agent("lead"), host.agent("script"), Worker(host, "ana")
    spec = "x" * 1_000_000
    for number in range(600):
        lead.call("task.create", id=str(number), target="nobody", spec=spec if number < 3 else "")

    def use_the_board():
        lead.call("task.create", id="given", target="ana")
        ana.takes("given")
        lead.call("task.create", id="asked")
        script.call("task.complete", id=script.call("task.next")["id"])
        assert overview(host)["stages"]["ready"] == 600
        assert len(lead.call("task.list")) == 602

    # The 600 tasks alone take 400 KB.
    assert bytes_read(host, use_the_board) < 200_000
