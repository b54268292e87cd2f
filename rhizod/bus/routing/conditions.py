"""A rule's `match`: parsing it, checking it against the questions, and evaluating it on answers."""

import math
import operator
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, cast

from rhizod.base.rpc.errors import did_you_mean
from rhizod.bus.routing.answers import EVEN, Answer
from rhizod.bus.routing.questions import Choice, Noul, Question
from rhizod.bus.routing.yaml_tree import Place

OPERATORS = {"gte": operator.ge, "gt": operator.gt, "lte": operator.le, "lt": operator.lt}
ANYTHING = "*"


class MatchError(Exception):
    """A malformed `match`, with the place in the routes file at which it is wrong."""

    def __init__(self, place: Place, reason: str) -> None:
        super().__init__(reason)
        self.place = place


@dataclass(frozen=True)
class Reference:
    """A `question.field` in a rule. Without a field it means the choice, score or noul."""

    question: str
    field: str

    @classmethod
    def parse(cls, text: str) -> "Reference":
        question, _, field = text.strip().partition(".")
        return cls(question, field)

    def resolve(self, questions: Mapping[str, Question]) -> Question:
        """Return the question referred to. Raise ValueError if it or the field is unknown."""
        if not (question := questions.get(self.question)):
            hint = did_you_mean(self.question, questions)
            raise ValueError(f"there is no question {self.question!r}. {hint}")
        if self.field not in ("", question.type, "confidence"):
            raise ValueError(f"{self.question} has the fields {question.type} and confidence")
        return question

    def read(self, answers: Mapping[str, Answer]) -> str | float | None:
        """Return the value referred to, or None if the question has no answer."""
        answer = answers.get(self.question)
        if not answer or self.field not in ("", answer.type, "confidence"):
            return None
        return cast("str | float", getattr(answer, self.field or answer.type))


@dataclass(frozen=True)
class Comparison:
    """A comparison of one answer with a list of values, or with numeric bounds."""

    place: Place
    subject: Reference
    one_of: tuple[str, ...] = ()
    bounds: tuple[tuple[str, float], ...] = ()

    def holds(self, answers: Mapping[str, Answer]) -> bool | None:
        """Return whether the comparison is true, or None if the answer is missing."""
        if (value := self.subject.read(answers)) is None:
            return None
        if self.bounds:
            return all(OPERATORS[name](value, bound) for name, bound in self.bounds)
        return any(_equals(value, wanted) for wanted in self.one_of)

    def comparisons(self) -> Iterator["Comparison"]:
        yield self

    def check(self, questions: Mapping[str, Question]) -> None:
        """Raise ValueError if no answer to these questions could be compared like this."""
        question = self.subject.resolve(questions)
        is_outcome = self.subject.field != "confidence"
        if isinstance(question, Choice) and is_outcome and self.bounds:
            raise ValueError(f"a choice is no number; compare {self.subject.question}.confidence")
        for wanted in self.one_of:
            is_number = _number(wanted) is not None
            is_named = isinstance(question, Choice) or (
                isinstance(question, Noul) and not is_number
            )
            if wanted != ANYTHING and is_outcome and is_named:
                question.outcome_named(wanted)
            elif wanted != ANYTHING and not is_number:
                raise ValueError(f"{wanted!r} is not a number; compare as in {{gte: 0.5}}")


@dataclass(frozen=True)
class Group:
    """Conditions joined by `and` or `or`, or one condition negated by `not`."""

    word: str
    parts: tuple["Condition", ...]

    def holds(self, answers: Mapping[str, Answer]) -> bool | None:
        """Evaluate the group. Return None if the result depends on a missing answer.

        None is not False, so `not` cannot turn a missing answer into a match.
        """
        results = {part.holds(answers) for part in self.parts}
        if self.word == "not":
            return None if None in results else False in results
        decisive = self.word == "or"
        if decisive in results:
            return decisive
        return None if None in results else not decisive

    def comparisons(self) -> Iterator[Comparison]:
        for part in self.parts:
            yield from part.comparisons()


Condition = Comparison | Group


def parse(match: Any, place: Place = ()) -> Group:
    if match == ANYTHING:
        return Group("and", ())
    if not isinstance(match, dict):
        raise MatchError(place, "a match is a mapping, as in {domain.choice: docs}")
    return Group("and", tuple(_clause(key, value, (*place, key)) for key, value in match.items()))


def _clause(key: str, value: Any, place: Place) -> Condition:
    if not value:
        raise MatchError(place, "this has nothing to compare")
    if key == "not":
        return Group(key, (parse(value, place),))
    if key in ("and", "or"):
        if not isinstance(value, list):
            raise MatchError(place, f"`{key}` takes a list of matches, each after a dash")
        return Group(key, tuple(parse(part, (*place, at)) for at, part in enumerate(value)))
    if isinstance(value, dict):
        bounds = tuple(_bound(name, text, (*place, name)) for name, text in value.items())
        return Comparison(place, Reference.parse(key), bounds=bounds)
    words = value if isinstance(value, list) else [value]
    if not all(isinstance(word, str) for word in words):
        raise MatchError(place, "a list here holds only values, as in [docs, frontend]")
    return Comparison(place, Reference.parse(key), one_of=tuple(words))


def _bound(name: str, text: Any, place: Place) -> tuple[str, float]:
    if name not in OPERATORS:
        raise MatchError(place, f"the operators are {', '.join(OPERATORS)}")
    if (number := _number(text)) is None:
        raise MatchError(place, "this must be a number, as in 0.5")
    return name, number


def _number(text: Any) -> float | None:
    try:
        return number if math.isfinite(number := float(text)) else None
    except (TypeError, ValueError):
        return None


def _equals(value: str | float, wanted: str) -> bool:
    if isinstance(value, str) or wanted == ANYTHING:
        return wanted in (value, ANYTHING)
    if (number := _number(wanted)) is not None:
        return value == number
    return (value >= EVEN) == (wanted.lower() in ("yes", "true"))
