"""The `{{ question.field }}` placeholders in a rule's queue and tags."""

import re
from collections.abc import Mapping

from rhizod.base import names
from rhizod.base.rpc.errors import Invalid
from rhizod.bus.routing.answers import Answer
from rhizod.bus.routing.conditions import Reference
from rhizod.bus.routing.questions import Choice, Question

_PLACEHOLDER = re.compile(r"\{\{([^{}]*)\}\}")


def references(template: str) -> list[Reference]:
    return [Reference.parse(text) for text in _PLACEHOLDER.findall(template)]


def render(template: str, answers: Mapping[str, Answer]) -> str:
    """Fill in a template's placeholders. One whose question has no answer becomes empty."""
    return _PLACEHOLDER.sub(lambda found: _word(Reference.parse(found[1]).read(answers)), template)


def check_references(template: str, questions: Mapping[str, Question]) -> None:
    for reference in references(template):
        reference.resolve(questions)


def check_names(template: str, what: str, questions: Mapping[str, Question]) -> None:
    """Raise ValueError unless the template gives a valid name for every possible answer."""
    samples = {template: "x"}
    for reference in references(template):
        question = questions.get(reference.question)
        if isinstance(question, Choice) and reference.field != "confidence":
            samples |= {option: _word(option) for option in question.outcomes}
    literals = _PLACEHOLDER.split(template)[::2]
    for cause, word in samples.items():
        try:
            names.normalise(word.join(literals), what)
        except Invalid:
            reason = f"{cause!r} makes no valid {what} name: use letters, digits and . : + - _"
            raise ValueError(reason) from None


def _word(value: str | float | None) -> str:
    return f"{round(value, 2):g}" if isinstance(value, float) else "-".join((value or "").split())
