"""Each of dispatch's timers, to the second, on a mock clock."""

import pytest

from rhizod.work.tasks import events
from tests.work.tasks.simulation import Project


@pytest.fixture
def project():
    project = Project()
    project.apply("a", events.Created("lead"))
    return project


def working_session(project):
    ana = project.start("ana")
    project.run_daemon()
    project.begin_turn("ana")
    project.run_daemon()
    assert project.stage("a") == "working"
    return ana


def end_turn(project):
    project.end_turn("ana")
    project.run_daemon()


def problems(project):
    return [str(each) for each in project.snapshot().problems()]


def test_an_offer_lasts_a_minute_and_the_third_that_is_ignored_stalls_the_task(project):
    project.start("ana")
    project.run_daemon()
    for dispatches in (1, 2, 3):
        project.wait(59)
        assert (project.stage("a"), project.task("a").dispatches) == ("offered", dispatches)
        project.wait(1)
    (problem,) = problems(project)
    assert "dispatched 3 times, and last time ana never started on it" in problem


def test_a_holder_waits_ten_minutes_for_another_agent(project):
    ana = working_session(project)
    project.ask("ana", "lead")
    end_turn(project)
    project.wait(599)
    assert "remind" not in ana.told
    project.wait(1)
    assert ana.told[-1] == "remind"


def test_a_holder_waits_for_the_person_and_for_a_landing_without_limit(project):
    ana = working_session(project)
    project.ask("ana", "human")
    end_turn(project)
    project.wait(10**6)
    ana.questions.clear()
    project.submit("a", "ana")
    project.run_daemon()
    project.wait(10**6)
    assert (ana.told[-1], project.stage("a")) == ("confirm_start", "landing")


@pytest.mark.parametrize(("reports", "stage"), [(False, "stalled"), (True, "working")])
def test_only_a_report_after_the_reminder_keeps_the_task(project, reports, stage):
    working_session(project)
    end_turn(project)
    if reports:
        project.apply("a", events.Progressed("The tests are running."))
    end_turn(project)
    assert project.stage("a") == stage


def test_a_holder_whose_task_was_edited_gets_a_new_reminder(project):
    ana = working_session(project)
    end_turn(project)
    project.apply("a", events.Edited("lead", changes_spec=True))
    end_turn(project)
    end_turn(project)
    assert (ana.told[-3:], project.stage("a")) == (["remind", "send_revision", "remind"], "working")


def test_a_task_that_nobody_may_take_is_a_problem_after_a_minute_of_being_ready(project):
    project.apply("b", events.Created("lead", target="ben", depends_on=["a"]))
    project.run_daemon()
    assert project.due_at == project.now + 60
    project.wait(59)
    assert not problems(project)
    project.wait(1)
    assert ["'a' has no target" in each for each in problems(project)] == [True]

    project.claim("a", "script")
    project.wait(1000)
    project.apply("a", events.Completed(None))
    project.wait(59)
    assert not problems(project)
    project.wait(1)
    assert ["'b' is for ben" in each for each in problems(project)] == [True]


def test_a_script_between_two_tasks_is_not_a_lack_of_workers(project):
    project.apply("b", events.Created("lead"))
    project.claim("a", "script")
    project.wait(1000)
    assert not problems(project)
    project.apply("a", events.Completed(None))
    project.wait(59)
    assert not problems(project)
    project.wait(1)
    assert problems(project)


@pytest.mark.parametrize(("seconds", "is_announced"), [(2, False), (3, True)])
def test_a_stall_is_announced_only_if_it_lasts_and_ends_with_its_cause(
    project, seconds, is_announced
):
    working_session(project)
    project.kill("ana")
    project.run_daemon()
    assert "ana went away" in problems(project)[0]
    project.wait(seconds)
    assert (("stalled", "a") in project.published) == is_announced
    project.start("ben")
    assert (project.stage("a"), problems(project)) == ("ready", [])
