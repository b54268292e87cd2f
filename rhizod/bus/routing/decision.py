"""Deciding which queue a task goes to, from its text."""

from typing import Any

from pydantic import Field

from rhizod.base.rpc.errors import Invalid
from rhizod.base.rpc.registry import Model, Params, method
from rhizod.bus.routing import chunks
from rhizod.bus.routing.answers import Answer
from rhizod.bus.routing.evaluators import evaluator_for
from rhizod.bus.routing.routes import Routes, routes_for
from rhizod.bus.routing.rules import Destination
from rhizod.core.agents.caller import Caller


class Decision(Model):
    matched_rule: str
    target: Destination
    confidence: float | None = Field(
        description="The lowest among the answers that the rule's match and queue read, if any."
    )
    evaluator: str
    file: str = Field(description="The file that holds the rule, or `built-in`.")
    line: int | None
    answers: dict[str, Answer]
    aggregation: dict[str, Any] = Field(description="`strategy` and `chunks_evaluated`.")


class DecideRouteParams(Params):
    text: str


@method("route.decide", waits=True)
async def dry_run(caller: Caller, params: DecideRouteParams) -> Decision:
    """Say where a task would go, and why. Nothing is enqueued."""
    return await decide(caller, params.text)


async def decide(caller: Caller, text: str) -> Decision:
    """Have the questions answered, and return the first rule that matches, with its queue."""
    if not text.strip():
        raise Invalid("invalid_params", "The task is empty.", "Say what is to be done.")
    routes = await routes_for(caller)
    pieces = chunks.cut(text, routes.limits)
    evaluator = await evaluator_for(caller, routes)
    answers = _combined(routes, [await evaluator.answer(each, routes.questions) for each in pieces])

    is_whole = pieces == [text]
    aggregation = {
        "strategy": "direct" if is_whole else routes.limits.overflow_strategy,
        "chunks_evaluated": len(pieces),
    } | ({"answers": answers} if len(pieces) > 1 else {})
    for rule in routes.rules:
        if target := rule.destination(answers):
            read = [answers[name].confidence for name in rule.questions & answers.keys()]
            return Decision(
                matched_rule=rule.name,
                target=target,
                confidence=min(read, default=None),
                evaluator=evaluator.name,
                file=rule.file.label,
                line=None if rule.file.is_built_in else rule.line,
                answers=answers,
                aggregation=aggregation,
            )
        if missing := ", ".join(sorted(rule.questions - answers.keys())):
            await caller.warn(f"Rule {rule.name!r} was passed over: {missing} got no answer.")
    said = ", ".join(f"{name} = {getattr(each, each.type)}" for name, each in answers.items())
    raise Invalid(
        "no_route",
        f"No rule matches this task ({said}).",
        "End the routes with a rule that has no `match`, or name the queue yourself.",
    )


def _combined(routes: Routes, replies: list[dict[str, Answer]]) -> dict[str, Answer]:
    """Merge the answers for all chunks. A question that any chunk left unanswered is omitted."""
    if len(replies) == 1:
        return replies[0]
    combined: dict[str, Answer] = {}
    for name, question in routes.questions.items():
        parts: list[Any] = [reply.get(name) for reply in replies]
        how = question.aggregate or getattr(routes.limits.defaults, question.type)
        if all(parts):
            combined[name] = question.answer.combine(parts, how)
    return combined
