"""Parsing the JSON that planning tools export, so that each record knows its line."""

import json
import re
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, Field, ValidationError, model_validator

from rhizod.base.rpc.errors import Invalid
from rhizod.work.plans.plan import MOST_DEPENDENCIES, check_size
from rhizod.work.plans.titles import words_of

LINE = "\0line"
"""The key under which each parsed object holds the number of its first line."""

_STRING_OR_BRACE = re.compile(r'"(?>(?:[^"\\]++|\\.)*)"?|[{}\n]')
_SPACE = re.compile(r"\s*+")

Text = Annotated[str, AfterValidator(lambda text: text.encode(errors="replace").decode())]
"""A string without the lone surrogates that JSON can spell, and that cannot be stored."""
Keyword = Annotated[str, AfterValidator(lambda text: "-".join(words_of(text)))]
"""One of a tool's fixed values, in lower case and with hyphens, as `in-progress`."""


class Record(BaseModel):
    """An object of an export. Unknown fields are ignored, and null is the same as absent."""

    line: int = Field(validation_alias=LINE)

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            raise ValueError("must be an object")
        return {key: value for key, value in data.items() if value is not None}


R = TypeVar("R", bound=Record)


def values_in(text: str) -> list[Any]:
    """Return the JSON values that follow one another in `text`."""
    objects: list[dict[str, Any]] = []

    def keep(parsed: dict[str, Any]) -> dict[str, Any]:
        objects.append(parsed)
        check_size(len(objects), 2 * MOST_DEPENDENCIES, "JSON objects")
        return parsed

    # An id such as 1.10 must keep its spelling.
    decoder = json.JSONDecoder(object_hook=keep, parse_float=lambda text: text.removesuffix(".0"))
    values, position = [], 0
    while (space := _SPACE.match(text, position)) and (position := space.end()) < len(text):
        try:
            value, position = decoder.raw_decode(text, position)
        except json.JSONDecodeError as error:
            raise _broken(error.lineno, error.msg.removesuffix(" at")) from None
        except (RecursionError, ValueError):
            line = text.count("\n", 0, position) + 1
            raise _broken(line, "It is nested too deeply, or has a huge number") from None
        values.append(value)
    # Objects were kept in the order in which they close.
    closing, opened, line = iter(objects), [], 1
    for token in _STRING_OR_BRACE.findall(text):
        if token == "\n":
            line += 1
        elif token == "{":
            opened.append(line)
        elif token == "}":
            next(closing)[LINE] = opened.pop()
    return values


def _broken(line: int, reason: str) -> Invalid:
    message = f"Line {line}: the JSON cannot be read. {reason}."
    return Invalid("bad_plan", message, "Correct that line, or export the plan again.")


def parsed(model: type[R], value: Any, line: int = 1) -> R:
    """Return `value` as a `model`, or raise `Invalid` with the field that is wrong and its line."""
    try:
        return model.model_validate(value)
    except ValidationError as error:
        problem = error.errors(include_input=False)[0]
    name = "an item"
    for step in (*problem["loc"], None):
        # A step that is not a field names a member of a union.
        if isinstance(value, dict) and (step in value or problem["type"] == "missing" or not step):
            line, name = value[LINE], f"'{step}'" if step else name
            value = value.get(step)
        elif isinstance(value, list) and isinstance(step, int):
            value = value[step]
    if problem["type"] == "missing":
        raise Invalid("bad_plan", f"Line {line}: {name} is missing.", "Add it to that object.")
    reason = problem["msg"].removeprefix("Value error, ").removeprefix("Input ")
    message = f"Line {line}: {name} {reason}."
    raise Invalid("bad_plan", message, "Correct it in the object that begins on that line.")


def sections(*parts: tuple[str, str]) -> str:
    """Join texts as Markdown, each under its heading if it has one. Empty ones are left out."""
    return "\n\n".join(
        f"{heading}\n\n{text.strip()}".lstrip() for heading, text in parts if text.strip()
    )
