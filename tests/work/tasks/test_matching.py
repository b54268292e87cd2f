from hypothesis import given
from hypothesis import strategies as st

from rhizod.work.dispatch import matching
from rhizod.work.tasks import events
from tests.work.tasks.simulation import Project

NAMES = st.sampled_from(["ana", "ben", "cat", "dan"])


def pairs_in(project):
    snapshot = project.snapshot()
    ready = matching.candidates(snapshot, snapshot.workers)
    return [(task.id, name) for task, name in matching.match(ready, list(project.sessions))]


@given(
    st.lists(st.tuples(NAMES | st.sampled_from(["", "@dev"]), st.lists(NAMES, max_size=2))),
    st.dictionaries(NAMES, st.tuples(st.booleans(), st.booleans())),
)
def test_matching_is_fit_exclusive_and_leaves_no_suited_pair_apart(wanted, agents):
    project, tasks = Project(), {f"t{number}": each for number, each in enumerate(wanted)}
    for task_id, (target, declined) in tasks.items():
        project.apply(
            task_id, events.Created("lead", target=target), *map(events.Declined, declined)
        )
    for name, (is_dev, spawned) in agents.items():
        project.start(name, "dev" if is_dev else "ops", spawned=spawned)

    def fits(task_id, name):
        (target, declined), (is_dev, spawned) = tasks[task_id], agents[name]
        return {"": spawned, "@dev": is_dev, name: True}.get(target) and name not in declined

    pairs = pairs_in(project)
    given_to = {name: task_id for task_id, name in pairs}
    assert len(given_to) == len(pairs) == len(set(given_to.values()))
    assert all(fits(task_id, name) for task_id, name in pairs)
    left, idle = tasks.keys() - given_to.values(), agents.keys() - given_to
    assert not [(task_id, name) for task_id in left for name in idle if fits(task_id, name)]


def test_a_target_chooses_first_and_a_task_goes_back_to_its_last_holder():
    project = Project()
    for task_id, target in [("old", ""), ("lost", ""), ("new", "ana")]:
        project.wait(1)
        project.apply(task_id, events.Created("lead", target=target))
    project.claim("lost", "dan")
    del project.leases["lost"]
    for name in ("ana", "ben", "cat", "dan"):
        project.start(name)
    assert pairs_in(project) == [("new", "ana"), ("old", "ben"), ("lost", "dan")]
