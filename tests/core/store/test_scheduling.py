"""Quick commands pass large ones, and nothing starves."""

from rhizod.core.store.scheduler import MAX_BATCH, Call, Scheduler

LARGE = 4_000_000


def next_names(scheduler):
    return [call.command[0] for call in scheduler.next_batch()]


def test_quick_commands_keep_their_order_and_fill_a_batch():
    scheduler = Scheduler()
    scheduler.waiting += (Call((n,), "a") for n in range(MAX_BATCH + 1))
    assert [next_names(scheduler), next_names(scheduler)] == [[*range(MAX_BATCH)], [MAX_BATCH]]


def test_large_commands_go_one_to_a_batch_behind_the_quick_ones():
    scheduler = Scheduler()
    scheduler.waiting += [*(Call((n,), "a", LARGE) for n in range(100)), Call(("guard",), "a")]
    assert [next_names(scheduler) for _ in range(3)] == [["guard", 0], [1], [2]]


def test_a_projects_fetches_go_together_only_while_their_replies_are_small():
    scheduler = Scheduler()
    scheduler.waiting += (Call((n,), "a", fetches=True) for n in range(4))
    for reply_size in (LARGE, 100):
        (probe,) = scheduler.next_batch()
        scheduler.note_reply(probe, reply_size)
    assert next_names(scheduler) == [2, 3]
