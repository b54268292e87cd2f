"""Choosing the evaluator that answers the questions: a System 1 service, or the local model."""

from collections.abc import Mapping
from importlib.util import find_spec
from typing import Protocol

from rhizod.bus.routing.answers import Answer
from rhizod.bus.routing.endpoint import configured_url, endpoint_for
from rhizod.bus.routing.local_model import LocalModel
from rhizod.bus.routing.questions import Question
from rhizod.bus.routing.routes import Routes
from rhizod.bus.routing.service import ServiceEvaluator
from rhizod.core.agents.caller import Caller

EXTRA = ("huggingface_hub", "numpy", "onnxruntime", "tokenizers")


class Evaluator(Protocol):
    """Something that answers routing questions about a task's text."""

    @property
    def name(self) -> str: ...

    async def answer(self, text: str, questions: Mapping[str, Question]) -> dict[str, Answer]: ...

    async def check(self) -> list[str]:
        """Raise unless the evaluator is ready to answer. Return any warnings."""


async def evaluator_for(caller: Caller, routes: Routes) -> Evaluator:
    """Return the service if one is configured or the extra is missing, else the model.

    Neither is ever a fallback for a failure of the other.
    """
    if configured_url(caller, routes) or not all(map(find_spec, EXTRA)):
        return ServiceEvaluator(caller.daemon, await endpoint_for(caller, routes))
    if caller.settings.model:
        await caller.warn(
            "`model` is for a service, and none is set. For a local one: route_model."
        )
    return LocalModel(caller)
