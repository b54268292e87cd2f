"""A real week: a real project, Rhizo from its wheel, four real harnesses, and a scripted model.

The person types three commands, and one more after the machine has restarted. Meanwhile a
colleague pushes a new dependency, landed work is squashed upstream, two tasks conflict, one has a
bug, a test flakes and an agent is killed. `.ci/run week` runs one project, and `--full` all three.
"""

import re
from collections import Counter
from contextlib import ExitStack
from functools import partial

import pytest

from tests.real import programs
from tests.real.dialects import TOKENS
from tests.real.team import screens
from tests.week import plan
from tests.week.colleague import Colleague
from tests.week.mind import Mind
from tests.week.mirror import Mirror
from tests.week.mishaps import Service
from tests.week.person import Person, furnish
from tests.week.projects import PROJECTS
from tests.week.week import Week
from tests.work.landing.support import Checkout

HARNESSES = ("claude", "codex", "opencode2", "pi")
REMOTE = "git@github.com:acme/shop.git"
WEEKS = [
    pytest.param("uv", False, id="uv"),
    pytest.param("npm", False, id="npm", marks=pytest.mark.full),
    pytest.param("pip", True, id="pip-with-pull-requests", marks=pytest.mark.full),
]


@pytest.mark.parametrize(("tool", "pull_requests"), WEEKS)
def test_a_real_week(own, new_host, github, real, tool, pull_requests):
    project = PROJECTS[tool]
    with Mirror() as mirror, Service() as service, ExitStack() as cleanup:
        elsewhere = new_host()
        for host in (own, elsewhere):
            furnish(host, mirror)
        elsewhere.env["PATH"] = f"{programs.NODE}/bin:{elsewhere.env['PATH']}"
        colleague = Colleague(elsewhere, github, project, mirror)
        start = clone(own, github)
        scripts = plan.Scripts(project, service, "origin/main" if pull_requests else "main")
        mind, harnesses = Mind(scripts), list(map(real, HARNESSES))
        for harness in harnesses:
            harness.model.mind = partial(mind.answer, harness)
        cleanup.callback(service.hang.end)
        cleanup.callback(mind.end_pauses)
        cleanup.push(lambda failure, *_: end_the_week(own, failure))

        week = Week(Person(own, harnesses), colleague, mind, service, pull_requests=pull_requests)
        week.run()
        seconds = week.seconds

        answers = sum(len(each.model.requests) + each.model.side_requests for each in harnesses)
        check_what_the_person_did(week)
        check_the_agents_test_runs(week, project)
        landings = check_the_landings(week)
        check_the_repositories(week, github, start, scripts, project)
        check_the_report(week, landings, scripts, answers)
        tips = check_every_tip(week, landings)
        print(
            f"The week in {project.name}: {len(week.person.commands)} commands, the dialogs "
            f"{week.person.dialogs}, landings {dict(Counter(each['state'] for each in landings))}, "
            f"{tips} tips passed in fresh clones, {answers} model requests, "
            f"{seconds} s, and {week.seconds} s with the checks."
        )


def clone(host, github):
    """Make the person's clone, whose remote looks like GitHub. Return its commit."""
    checkout, origin = Checkout(host, host.cwd), github.origin
    checkout.git("clone", "--quiet", "--no-local", origin.path, ".")
    remote = {"remote.origin.url": REMOTE, f"url.{origin.path}.insteadOf": REMOTE}
    for key, value in (origin.clone_settings | remote).items():
        checkout.git("config", key, value)
    return checkout.head


def end_the_week(host, failure):
    if failure:
        print(screens(host), host("now", code=None).out, host("land", "list", code=None).out)
    host("stop", "--all", code=None)
    host("daemon", "stop", code=None)


def check_what_the_person_did(week):
    verbs = [command.split()[1] for command in week.person.commands]
    assert verbs == ["init", "task", "spawn", "spawn"]
    assert week.person.dialogs == [
        "claude: trust this repository",
        "codex: trust this repository and trust Rhizo's hooks",
    ]


def check_the_agents_test_runs(week, project):
    """Each task's tests passed in its agent's sandbox, and that held in all four harnesses."""
    tested = [run for run in week.mind.runs if run.kind not in ("draft", "rebase", "untested")]
    for run in tested:
        assert re.search(project.passed, run.output), run
    assert {run.task for run in tested} == set(plan.DEPENDENCIES)
    assert {run.harness for run in tested} == set(HARNESSES)


def check_the_landings(week):
    landings = week.host.call("land.list")
    tasks_by_state = {each["state"]: [] for each in landings}
    for each in landings:
        tasks_by_state[each["state"]].append(each["task"])
    assert sorted(tasks_by_state.pop("landed")) == sorted(plan.DEPENDENCIES)
    assert tasks_by_state.pop("failed") == ["careless"]
    assert tasks_by_state.pop("conflict") == ["clashing"]
    assert not tasks_by_state
    return landings


def check_the_repositories(week, github, start, scripts, project):
    """Nothing stray was committed or left in the checkout, and nothing was pushed unasked."""
    git = week.person.git
    added = {file for task in plan.DEPENDENCIES for file in scripts.files(task)}
    touched = git("log", "--name-only", "--format=", *tips_of(week), f"^{start}")
    assert set(touched.split()) == added | week.colleagues_files | {project.entry_file}
    entry = git("show", f"{week.trunk}:{project.entry_file}")
    assert all(project.export(task) in entry for task in plan.CLASHING)
    assert git("status", "--short", "--ignored") == "!! .rhizo.toml"
    assert git("merge-base", github.tip, week.trunk) == github.tip, "it has all of the upstream"
    if week.pull_requests:
        assert week.person.head == start
        assert all(e.branch.startswith("rhizo/") and not e.is_forced for e in github.pushes)
        assert len(github.pulls) == len(plan.DEPENDENCIES)
    else:
        assert (github.pushes, github.count(), git("branch", "--show-current")) == ([], 0, "main")
        unmerged = {f for task in ("slow", "drafted", "last") for f in scripts.files(task)}
        assert set(git("diff", "--name-only", "origin/main...main").split()) == unmerged


def check_the_report(week, landings, scripts, answers):
    print(week.host("report").out)
    report = week.host("report", "--json").json
    tasks = {each["id"]: each for each in report["tasks"]}
    assert tasks.keys() == plan.DEPENDENCIES.keys()
    for task in tasks.values():
        assert task["stage"] == "completed" and task["seconds"] and task["tokens"], task
        assert task["attempts"] >= (2 if task["id"] in plan.INTERRUPTED else 1), task
        files = week.person.git("ls-tree", "-r", "--name-only", task["commit"]).split()
        assert scripts.files(task["id"]) <= set(files), task
    assert report["totals"]["tokens"] <= TOKENS * answers
    assert sorted(each["task"] for each in report["landed"]) == sorted(tasks)
    for each in report["landed"]:
        size, files = each["size"], 3 if each["task"] in plan.CLASHING else 2
        assert (size["files"], size["removed"], size["deleted_tests"]) == (files, 0, None), each
    task_of = {each["id"]: each["task"] for each in landings}
    assert [task_of[each["landing"]] for each in report["flaky"]] == ["flaky"]
    assert report["needs_you"] == []


def check_every_tip(week, landings):
    """Return how many there were. The commit with the bug shows that this check can fail."""
    tips = tips_of(week)
    for tip in tips:
        passed, output = week.colleague.tests(week.person.path, tip)
        assert passed, f"{tip}:\n{output}"
    bug = next(each["commit"] for each in landings if each["state"] == "failed")
    passed, output = week.colleague.tests(week.person.path, bug)
    assert not passed and "textplainbug" in output, output
    return len(tips)


def tips_of(week):
    """Every commit that the trunk has pointed at."""
    if week.pull_requests:  # the forge squashes, so each commit has been the tip
        return week.person.git("rev-list", week.trunk).split()
    return list(dict.fromkeys(week.person.git("reflog", "--format=%H", week.trunk).split()))
