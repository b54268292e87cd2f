"""However a plan is edited between imports, and whatever is done meanwhile, the board follows."""

from graphlib import TopologicalSorter
from random import Random

import pytest

from rhizod.work.plan_import import identity
from rhizod.work.plan_import.comparison import Comparison
from rhizod.work.plan_import.identity import StoredPlan
from rhizod.work.plan_import.steps import Importer, events_for
from rhizod.work.plans.reader import read_plan
from rhizod.work.tasks import events
from rhizod.work.tasks.readiness import Worker
from rhizod.work.tasks.records import StoredTask
from tests.work.tasks.simulation import Project

BY = Importer(name="pat", is_session=False, person_on=None, daemon="here")
STORED = StoredPlan(
    id="plan", format="markdown", source="a.md", title="", prefix="", is_fine=False, text_digest=""
)


class Author:
    """Writes a plan, and changes a few of its sections at a time."""

    def __init__(self, random):
        self._random, self._is_numbered = random, random.random() < 0.5
        self.sections = [self._section() for _ in range(3)]

    def _word(self):
        return "".join(self._random.choices("bcdfghjklmnpqrstvwz", k=12))

    def _section(self):
        return {"title": self._word(), "body": self._word(), "box": " "}

    def edit(self):
        random, sections = self._random, self.sections
        section = random.choice(sections)
        match random.choice(["add", "remove", "move", "title", "body", "box"]):
            case "add":
                sections.insert(random.randrange(len(sections) + 1), self._section())
            case "remove" if len(sections) > 1:
                sections.remove(section)
            case "move":
                random.shuffle(sections)
            case "box":
                section["box"] = "x" if section["box"] == " " else " "
            case "title" | "body" as part:
                section[part] = self._word()

    @property
    def text(self):
        return "# Shop\n" + "".join(
            f"## {f'{number}. ' if self._is_numbered else ''}{each['title']}\n"
            f"- [{each['box']}] {each['body']}\n"
            for number, each in enumerate(self.sections, 1)
        )


def run_import(project, text):
    """Returns the id of each section's task."""
    plan, tasks = read_plan(text), project.index.tasks
    found = Comparison(plan, STORED, STORED, dict(tasks), [], is_whole_file=True).difference()
    for step in found.steps:
        project.now += 1
        task = tasks.get(step.id) or StoredTask(id=step.id)
        project.apply(step.id, *events_for(step, task, BY, 1))
    return [step.id for step in found.steps[: len(plan.tasks)]]


def work(project, random):
    if ready := project.snapshot().available_to(Worker(name="ana", is_asking=True), 1):
        task = project.claim(ready[0].id, "ana")
        if random.random() < 0.7:
            project.apply(task.id, events.Completed(task.attempts[-1]))


def unlinked(task):
    return task.model_copy(update={"origin": None})


def play(seed):
    random, project = Random(seed), Project()
    author, tasks = Author(random), project.index.tasks
    for _ in range(12):
        begun = {task.id: task for task in tasks.values() if task.has_begun}
        ids = run_import(project, author.text)
        assert len(set(ids)) == len(ids)
        assert all(unlinked(tasks[each]) == unlinked(task) for each, task in begun.items())
        assert {e.id for e in tasks.values() if e.is_open} <= {*ids, *begun}, "a task is left over"
        TopologicalSorter({e.id: e.depends_on for e in tasks.values() if e.is_open}).prepare()
        for section, task in zip(author.sections, map(tasks.get, ids), strict=True):
            # A section that is only moved or reworded stays with its task, once that has begun.
            if section.get("task") in begun:
                assert task.id == section["task"], "work that has begun would be done twice"
            section["task"] = task.id
            if not task.has_begun:
                assert task.is_open == (section["box"] == " ")
                assert task.title == section["title"] or not task.is_open
        before = dict(tasks)
        assert (run_import(project, author.text), tasks) == (ids, before)
        work(project, random)
        author.edit()


@pytest.mark.slow
def test_the_board_follows_the_plan():
    for seed in range(30):
        play(seed)


def test_a_flaw_is_noticed(monkeypatch):
    monkeypatch.setattr(identity, "body_digest", lambda item: item.id)
    with pytest.raises(AssertionError):
        for seed in range(30):
            play(seed)
