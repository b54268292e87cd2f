"""The three kinds of question that a routes file can ask about a task."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    AliasChoices,
    ConfigDict,
    Discriminator,
    Field,
    StringConstraints,
    Tag,
    model_validator,
)

from rhizod.base.rpc.errors import did_you_mean
from rhizod.base.rpc.registry import Model
from rhizod.bus.routing import answers
from rhizod.bus.routing.answers import ChoiceAnswer, NoulAnswer, ScoreAnswer

MOST_EXAMPLES = 2000
"""The limit for one question. The local model's work grows with the square of the number."""

Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class Section(Model):
    """The base of every mapping in a routes file. Empty keys and `x-` keys are ignored."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _drop_unset(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        return {k: v for k, v in given.items() if v is not None and not k.startswith("x-")}


class Examples(Section):
    """Example tasks by outcome. An entry with nothing else extends a lower layer's question."""

    examples: dict[str, list[Text]] = {}


class _BaseQuestion(Examples):
    """What the three kinds of question have in common."""

    instructions: Text

    @property
    def outcomes(self) -> dict[str, str]:
        """The possible answers, each with the text that describes it."""
        raise NotImplementedError

    def outcome_named(self, key: str) -> str:
        """Return the outcome that `key` names, or raise ValueError."""
        if key not in self.outcomes:
            known = ", ".join(self.outcomes)
            raise ValueError(f"{key!r} is none of {known}. {did_you_mean(key, self.outcomes)}")
        return key

    def with_examples(self, examples: dict[str, list[str]]) -> Self:
        """Return a copy with `examples` added, all keyed by the outcomes' canonical names."""
        filed: dict[str, list[str]] = {}
        for key, tasks in (*self.examples.items(), *examples.items()):
            filed.setdefault(self.outcome_named(key), []).extend(tasks)
        if sum(map(len, filed.values())) > MOST_EXAMPLES:
            raise ValueError(f"a question takes at most {MOST_EXAMPLES} examples")
        return self.model_copy(update={"examples": filed})

    def for_service(self) -> dict[str, Any]:
        return self.model_dump(exclude={"aggregate", "examples"}, exclude_none=True)


class Choice(_BaseQuestion):
    """A question that is answered with one of several options."""

    answer: ClassVar = ChoiceAnswer

    type: Literal["choice"]
    aggregate: answers.ChoiceAggregate | None = None
    options: list[Text] | None = Field(None, max_length=200)
    criteria: dict[Text, str | None] | list[Text] | None = Field(None, max_length=200)

    @property
    def outcomes(self) -> dict[str, str]:
        described = self.criteria if isinstance(self.criteria, dict) else {}
        return {
            option: f"{option}: {text}" if (text := described.get(option)) else option
            for option in self.options or self.criteria or ()
        }

    @model_validator(mode="after")
    def _check_options(self) -> Self:
        if not self.outcomes:
            raise ValueError("a choice needs `options`, or `criteria` that describe each option")
        if self.options and self.criteria and not set(self.criteria) <= set(self.options):
            raise ValueError("`criteria` names an option that `options` lacks")
        return self


class Score(_BaseQuestion):
    """A question that is answered with a level on a scale, counted from 0."""

    answer: ClassVar = ScoreAnswer

    type: Literal["score"]
    aggregate: answers.ScoreAggregate | None = None
    criteria: list[Text] = Field(
        min_length=2, max_length=200, validation_alias=AliasChoices("criteria", "rubric", "levels")
    )

    @property
    def outcomes(self) -> dict[str, str]:
        return {str(level): text for level, text in enumerate(self.criteria)}

    def outcome_named(self, key: str) -> str:
        return super().outcome_named(str(self.criteria.index(key)) if key in self.criteria else key)


class Noul(_BaseQuestion):
    """A yes-or-no question, answered with the probability of yes."""

    answer: ClassVar = NoulAnswer

    type: Literal["noul"]
    aggregate: answers.NoulAggregate | None = None

    @property
    def outcomes(self) -> dict[str, str]:
        return {"no": "", "yes": self.instructions}

    def outcome_named(self, key: str) -> str:
        return super().outcome_named({"true": "yes", "false": "no"}.get(key.lower(), key.lower()))


Question = Choice | Score | Noul


def _kind_of(entry: Any) -> str | None:
    if not isinstance(entry, dict):
        return None
    return "<examples>" if set(entry) == {"examples"} else f"<{entry.get('type')}>"


Entry = Annotated[
    Annotated[Choice, Tag("<choice>")]
    | Annotated[Score, Tag("<score>")]
    | Annotated[Noul, Tag("<noul>")]
    | Annotated[Examples, Tag("<examples>")],
    Discriminator(
        _kind_of,
        custom_error_type="question_type",
        custom_error_message="this must be choice, score or noul",
    ),
]
