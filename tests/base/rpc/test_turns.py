"""Large requests are read one at a time, and nobody can keep the turn."""

import trio

from rhizod.base.rpc.budget import LONGEST_TURN, LONGEST_WAIT, Budget


async def test_a_turn_lasts_until_it_is_ended_or_runs_out(nursery, autojump_clock):
    budget = Budget(10, 10)
    first = await nursery.start(budget.take_turn)
    first.deadline = 0.5
    await nursery.start(budget.take_turn)
    assert trio.current_time() == 0.5
    await nursery.start(budget.take_turn)
    assert trio.current_time() == 0.5 + LONGEST_TURN


async def test_a_crowd_that_stalls_shuts_nobody_out(nursery, autojump_clock):
    budget = Budget(10, 10)
    async with trio.open_nursery() as crowd:
        for _ in range(100):
            crowd.start_soon(nursery.start, budget.take_turn)
    assert trio.current_time() == LONGEST_WAIT
