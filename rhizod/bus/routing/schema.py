"""The schema of one routes file."""

from typing import Annotated, Any

from pydantic import Field, StringConstraints, ValidationError

from rhizod.base.rpc.errors import did_you_mean
from rhizod.bus.routing.chunks import Aggregates, Limits
from rhizod.bus.routing.questions import Choice, Entry, Section, Text
from rhizod.bus.routing.yaml_tree import Place
from rhizod.core.store.project import LONGEST_LIFETIME


class ServiceSection(Section):
    url: Text | None = None
    model: str | None = None
    api_key: str | None = None
    timeout_seconds: float = Field(default=5, gt=0, le=600)
    prompt_template: str | None = None


class Target(Section):
    queue: Text
    tags: list[Text] = Field([], max_length=32)
    lease_seconds: int = Field(1800, gt=0, le=LONGEST_LIFETIME)
    priority: str | None = None


class RuleSection(Section):
    """A rule as the file gives it, before its `match` is parsed."""

    name: Text | None = None
    description: str = ""
    match: Any = {}
    target: Target


class RoutesFile(Section):
    version: str | None = None
    description: str = ""
    service: ServiceSection = Field(default_factory=ServiceSection)
    limits: Limits = Field(default_factory=Limits)
    questions: dict[Annotated[str, StringConstraints(pattern=r"^[\w-]+$")], Entry] = Field(
        {}, max_length=100
    )
    routes: list[RuleSection] = []


_SECTIONS = (RoutesFile, ServiceSection, Limits, Aggregates, Choice, RuleSection, Target)
_PLAIN_REASONS = {
    "missing": "this is required",
    "model_type": "this must be a mapping of keys to values",
    "dict_type": "this must be a mapping of keys to values",
    "list_type": "this must be a list, as in [a, b]",
    "string_type": "this must be text; put it in quotes",
    "string_pattern_mismatch": "an id takes only letters, digits, - and _",
}


def mistakes_in(error: ValidationError) -> dict[Place, str]:
    """Restate pydantic's errors by place in the file, without values, which may be secret."""
    found: dict[Place, str] = {}
    for problem in error.errors(include_input=False):
        # What pydantic adds to a place, such as the member of a union, has brackets.
        place = tuple(step for step in problem["loc"] if not str(step).endswith(("]", ">")))
        reason = _PLAIN_REASONS.get(problem["type"], problem["msg"].removeprefix("Value error, "))
        if problem["type"] == "extra_forbidden":
            keys = {key for section in _SECTIONS for key in section.model_fields} - {place[-1]}
            reason = f"unknown key here. {did_you_mean(str(place[-1]).lower(), keys)}"
        elif problem["type"] == "question_type":
            place += ("type",)
        found.setdefault(place, reason)
    return found
