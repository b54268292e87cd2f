"""One rule: when it applies, and where it sends a task."""

from collections.abc import Mapping
from dataclasses import dataclass

from rhizod.base import names
from rhizod.base.rpc.registry import Model
from rhizod.bus.routing import templates
from rhizod.bus.routing.answers import Answer
from rhizod.bus.routing.conditions import Group
from rhizod.bus.routing.files import File, Problem
from rhizod.bus.routing.questions import Question
from rhizod.bus.routing.schema import Target
from rhizod.bus.routing.yaml_tree import Place


class Destination(Model):
    queue: str
    tags: list[str]
    lease_seconds: int


@dataclass(frozen=True)
class Rule:
    """A parsed rule, with the file and the place that it came from."""

    file: File
    place: Place
    given_name: str | None
    condition: Group
    target: Target

    @property
    def line(self) -> int:
        return self.file.tree.line_of(self.place)

    @property
    def name(self) -> str:
        return self.given_name or f"line-{self.line}"

    @property
    def matches_everything(self) -> bool:
        return not self.condition.parts

    @property
    def questions(self) -> set[str]:
        """The ids of the questions that the rule's match and queue refer to."""
        tested = [comparison.subject for comparison in self.condition.comparisons()]
        return {each.question for each in tested + templates.references(self.target.queue)}

    def destination(self, answers: Mapping[str, Answer]) -> Destination | None:
        """Return where the rule sends a task with these answers.

        Return None if the rule does not match, or if its queue's name needs a missing answer.
        """
        needed = [each.read(answers) for each in templates.references(self.target.queue)]
        if None in needed or not self.condition.holds(answers):
            return None
        tags = (templates.render(tag, answers) for tag in self.target.tags)
        return Destination(
            queue=templates.render(self.target.queue, answers),
            tags=list(dict.fromkeys(filter(None, tags))),
            lease_seconds=self.target.lease_seconds,
        )

    def mistakes(self, questions: Mapping[str, Question]) -> list[Problem]:
        """Return the problems that make the rule unusable with these questions."""
        found: list[Problem] = []
        for comparison in self.condition.comparisons():
            with self.file.collect_errors(found, comparison.place):
                comparison.check(questions)
        with self.file.collect_errors(found, (*self.place, "target", "queue")):
            templates.check_references(self.target.queue, questions)
            templates.check_names(self.target.queue, "queue", questions)
        for at, tag in enumerate(self.target.tags):
            with self.file.collect_errors(found, (*self.place, "target", "tags", at)):
                templates.check_names(tag, "tag", questions)
        return found

    def warnings(self, questions: Mapping[str, Question]) -> list[Problem]:
        """Return the problems that deserve only a warning."""
        found: list[Problem] = []
        place = (*self.place, "target")
        for at, tag in enumerate(self.target.tags):
            with self.file.collect_errors(found, (*place, "tags", at)):
                templates.check_references(tag, questions)
        if not names.undecorate(self.target.queue).startswith(("swarm:", "worker:")):
            reason = "by convention a queue is under swarm: or worker:"
            found.append(self.file.problem((*place, "queue"), reason))
        if self.target.priority:
            reason = "this has no effect: a queue is first in, first out"
            found.append(self.file.problem((*place, "priority"), reason))
        return found
