"""Ready tasks go by priority, then by the chain behind them, then by age."""

from rhizod.work.tasks import chains, events
from tests.work.tasks.simulation import Project
from tests.work.tasks.support import Worker


def taken_in_turn(client, count):
    ids = []
    for _ in range(count):
        ids.append(client.call("task.next")["id"])
        client.call("task.cancel", id=ids[-1])
    return ids


def test_task_next_takes_the_urgent_then_the_long_chain_then_the_old(rhizo, refused):
    lead = rhizo.agent("lead")
    for task_id, fields in {
        "someday": {"priority": 4},
        "old": {},
        "wide": {},
        "long": {},
        "new": {},
        "hotfix": {"priority": 0},
        **{f"wide{number}": {"depends_on": ["wide"]} for number in range(3)},
        "long1": {"depends_on": ["long"]},
        "long2": {"depends_on": ["long1"]},
    }.items():
        lead.call("task.create", fields, id=task_id)
    lead.call("task.edit", id="new", priority=1)
    assert taken_in_turn(lead, 6) == ["hotfix", "new", "long", "wide", "old", "someday"]
    with refused("invalid_params"):
        lead.call("task.create", id="x", priority=5)


def test_a_hotfix_is_dispatched_before_older_work(rhizo):
    lead, ana = rhizo.agent("lead"), Worker(rhizo, "ana", "dev")
    rhizo("pause", "ana")
    lead.call("task.create", id="old", target="ana")
    rhizo("task", "create", "hotfix", "--target", "@dev", "--priority", "0")
    rhizo("resume", "ana")
    ana.takes("hotfix")


def test_an_urgent_task_spares_the_only_worker_of_another():
    project = Project()
    project.start("ana"), project.start("ben")
    project.apply("hers", events.Created("lead", target="ana"))
    project.apply("hotfix", events.Created("lead", priority=0))
    project.run_daemon()
    assert (project.held_by("ana"), project.held_by("ben")) == ("hers", "hotfix")


def test_a_task_added_to_a_long_chain_changes_only_so_many_lengths():
    lengths = chains.ChainLengths()
    for number in range(1, 5000):
        lengths.link(str(number), {str(number - 1)})
    assert len(list(lengths.recount())) == 4999, "each is counted once"
    lengths.link("5000", {"4999"})
    assert len(list(lengths.recount())) == chains.LONGEST_COUNTED
    assert [lengths[each] for each in ("0", "4990", "5000")] == [chains.LONGEST_COUNTED, 10, 0]
