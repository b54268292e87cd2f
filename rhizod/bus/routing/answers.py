"""An evaluator's answers to questions, and how the answers for several chunks are combined.

A `noul` is the routes file's word for a yes-or-no question. Its answer is the probability of yes.
"""

from collections import Counter
from statistics import fmean
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from rhizod.base.rpc.registry import Model

Probability = Annotated[float, Field(ge=0, le=1, strict=True)]

ChoiceAggregate = Literal["max_confidence", "mean_prob", "majority_vote"]
ScoreAggregate = Literal["max", "min", "mean", "sum"]
NoulAggregate = Literal["any", "all", "mean"]

EVEN = 0.5
"""From this probability on, a `noul` counts as yes."""


class ChoiceAnswer(Model):
    type: Literal["choice"] = "choice"
    choice: str
    confidence: Probability
    probabilities: dict[str, Probability] = {}

    @classmethod
    def combine(cls, parts: list[Self], how: str) -> Self:
        if how == "max_confidence":
            return max(parts, key=lambda part: part.confidence)
        if how == "majority_vote":
            votes = Counter(part.choice for part in parts)
            shares = {option: count / len(parts) for option, count in votes.items()}
        else:
            spreads = [part.probabilities or {part.choice: part.confidence} for part in parts]
            options = dict.fromkeys(option for spread in spreads for option in spread)
            shares = {key: fmean(spread.get(key, 0) for spread in spreads) for key in options}
        choice = max(shares, key=shares.__getitem__)
        return cls(choice=choice, confidence=shares[choice], probabilities=shares)


class ScoreAnswer(Model):
    type: Literal["score"] = "score"
    score: float = Field(ge=0, strict=True, allow_inf_nan=False)
    confidence: Probability
    legend: dict[str, str] = {}
    probabilities: dict[str, Probability] | None = None

    @classmethod
    def combine(cls, parts: list[Self], how: str) -> Self:
        if how in ("max", "min"):
            return (max if how == "max" else min)(parts, key=lambda part: part.score)
        total = sum(part.score for part in parts)
        return cls(
            score=total if how == "sum" else total / len(parts),
            confidence=fmean(part.confidence for part in parts),
            legend=parts[0].legend,
        )


class NoulAnswer(Model):
    type: Literal["noul"] = "noul"
    noul: Probability = Field(description="The probability of yes.")
    confidence: Probability = 0

    @model_validator(mode="after")
    def _imply_confidence(self) -> Self:
        if "confidence" not in self.model_fields_set:
            self.confidence = max(self.noul, 1 - self.noul)
        return self

    @classmethod
    def combine(cls, parts: list[Self], how: str) -> Self:
        if how == "mean":
            return cls(noul=fmean(part.noul for part in parts))
        yes = [part for part in parts if part.noul >= EVEN]
        if how == "any" and yes:
            return yes[0]
        confidence = min(part.confidence for part in parts)
        return cls(noul=float(len(yes) == len(parts)), confidence=confidence)


Answer = ChoiceAnswer | ScoreAnswer | NoulAnswer
