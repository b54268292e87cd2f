"""Cases of the task machine that the random runs of `test_machine.py` do not reach."""

import pytest

from rhizod.work.tasks import events
from rhizod.work.tasks.readiness import Worker
from rhizod.work.tasks.records import Attempt
from tests.work.tasks.simulation import Project


@pytest.fixture
def project():
    project = Project()
    project.apply("a", events.Created("lead"))
    return project


@pytest.mark.parametrize(("note", "stage"), [("", "completed"), ("Blue too.", "ready")])
def test_a_landing_that_another_host_gave_up_on_is_still_of_its_revision(project, note, stage):
    landing = project.submit("a", "ana")
    project.apply("a", events.Reopened("lead", note, daemon="elsewhere"))
    assert project.stage("a") == "ready"
    project.advance(landing, "reached_branch")
    assert project.stage("a") == stage


def test_nobody_completes_a_task_over_the_landing_of_another(project):
    project.submit("a", "ana", "in_review")
    assert not project.tries("a", events.Completed(Attempt(agent="ben", daemon="here")))


def test_daemons_that_disagree_about_a_stall_record_each_cause_once(project):
    for cause in ("this", "that") * 3:
        project.apply("a", events.StallAnnounced(cause))
    assert [each.text for each in project.history["a"][1:]] == ["this", "that"]


@pytest.mark.parametrize(("is_completed", "stage"), [(True, "ready"), (False, "blocked")])
def test_a_removed_dependency_blocks_unless_it_was_completed(project, is_completed, stage):
    project.apply("b", events.Created("lead", depends_on=["a"]))
    done = events.Completed(Attempt(agent="ana", daemon="here"))
    for task_id in "ab":
        project.apply(task_id, done if is_completed else events.Cancelled("lead"))
    project.index.remove("a")
    project.apply("b", events.Reopened("lead"))
    assert project.stage("b") == stage
    assert ("is not on the board" in str(project.snapshot().problems())) != is_completed


def test_a_rename_leaves_untried_tasks_in_their_queue(project):
    project.apply("b", events.Created("lead", target="ben"), events.Renamed("ben", "bea"))
    assert not project.index.groups["active"]
    assert project.index.new_name("ben", since=project.now) == "bea"
    assert project.index.new_name("ben", since=project.now + 1) is None


def test_tasks_on_hold_are_one_problem_and_go_only_to_those_who_ask(project):
    project.apply("b", events.Created("lead"))
    for task in list(project.index.tasks.values()):
        project.index.put(task.model_copy(update={"on_hold": "it is old"}))
    project.start("ana")
    project.run_daemon()
    assert [each.others for each in project.snapshot().problems()] == [1]
    assert len(project.snapshot().available_to(Worker(name="script", is_asking=True), 2)) == 2
