"""The evaluator that uses a local embedding model.

The model runs in a child process. Loading it there cannot stall the event loop, a damaged model
cannot crash the daemon, and the memory is given back when routing has been idle for a while.
"""

import json
import os
import subprocess
import sys
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import trio

from rhizod.base import children
from rhizod.base.rpc.errors import Refused
from rhizod.bus.routing.answers import Answer, ChoiceAnswer, NoulAnswer, ScoreAnswer
from rhizod.bus.routing.extra import install_command
from rhizod.bus.routing.questions import Choice, Question, Score
from rhizod.core.agents.caller import Caller
from rhizod.core.daemon.runtime import Daemon

IDLE = 30 * 60
_ENVIRONMENT = {
    "ORT_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    "OPENBLAS_NUM_THREADS": "1",
}
_HINT = (
    "Try again. Or set route_model to a folder that holds tokenizer.json and model.onnx, "
    "or RHIZO_SERVICE_URL to a System 1 service."
)


class LocalModel:
    def __init__(self, caller: Caller) -> None:
        self._caller = caller
        self._model = caller.settings.route_model
        if self._model.startswith(("/", "~", ".")):
            folder = os.path.expanduser(self._model)  # noqa: PTH111 - Path's raises on `~nobody`
            self._model = str((caller.cwd or Path.home()) / folder)

    @property
    def name(self) -> str:
        return f"local model ({self._model})"

    async def answer(self, text: str, questions: Mapping[str, Question]) -> dict[str, Answer]:
        training_sets = [
            [
                [description, *each.examples.get(outcome, ())]
                for outcome, description in each.outcomes.items()
            ]
            for each in questions.values()
        ]
        request = {"model": self._model, "text": text, "training_sets": training_sets}
        reply = await self._caller.daemon.service(Worker).ask(request, self._caller.warn)
        if "error" in reply:
            message = f"Cannot use the model {self._model}: {reply['error']}"
            raise Refused("model_unavailable", message, _HINT)
        paired = zip(questions.items(), reply["probabilities"], strict=True)
        return {name: _as_answer(question, spread) for (name, question), spread in paired}

    async def check(self) -> list[str]:
        await self.answer("Load the model.", {})
        return []


def _as_answer(question: Question, spread: list[float]) -> Answer:
    chances = {key: round(p, 4) for key, p in zip(question.outcomes, spread, strict=True)}
    likeliest = max(chances, key=chances.__getitem__)
    if isinstance(question, Choice):
        return ChoiceAnswer(choice=likeliest, confidence=chances[likeliest], probabilities=chances)
    if isinstance(question, Score):
        return ScoreAnswer(
            score=round(sum(level * p for level, p in enumerate(spread)), 4),
            confidence=chances[likeliest],
            legend=question.outcomes,
            probabilities=chances,
        )
    return NoulAnswer(noul=chances["yes"], confidence=chances[likeliest])


class Worker:
    """Runs the model's child process, started on demand, and sends it one request at a time."""

    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self._lock = trio.StrictFIFOLock()
        self._process: trio.Process | None = None
        self._scope = trio.CancelScope()

    async def ask(
        self, request: object, on_notice: Callable[[str], Awaitable[None]]
    ) -> dict[str, Any]:
        """Send a request and return the reply. Progress notices go to `on_notice`."""
        async with self._lock:
            if (
                not self._process
                or self._process.returncode is not None
                or self._scope.cancel_called
            ):
                self._scope = trio.CancelScope()
                self._process = await self._daemon.start(self._run_process, self._scope)
            self._scope.deadline = float("inf")
            try:
                reply = await _exchange(self._process, request, on_notice)
            except (
                BaseException
            ):  # end the process, or its late reply would answer the next request
                self._process = None
                self._scope.cancel()
                raise
            self._scope.deadline = trio.current_time() + IDLE
            return reply

    async def _run_process(
        self, scope: trio.CancelScope, task_status: trio.TaskStatus[trio.Process]
    ) -> None:
        """Run the child process until it exits or `scope` is cancelled."""
        models = Path(self._daemon.home.data, "models")
        command = [sys.executable, "-P", "-m", "rhizod.bus.routing._worker", str(models)]
        env = children.own_environment(*children.NETWORK, "HF_*", "XDG_CACHE_HOME") | _ENVIRONMENT
        with scope:
            async with children.start(
                command, env=env, stdin=subprocess.PIPE, stderr=None, umask=0o077
            ) as process:
                task_status.started(process)
                await process.wait()


async def _exchange(
    process: trio.Process, request: object, on_notice: Callable[[str], Awaitable[None]]
) -> dict[str, Any]:
    assert process.stdio
    pending = b""
    with suppress(trio.BrokenResourceError, trio.ClosedResourceError):
        await process.stdio.send_all(json.dumps(request).encode() + b"\n")
        async for piece in process.stdio:
            *lines, pending = (pending + piece).split(b"\n")
            for message in map(json.loads, lines):
                if "notice" not in message:
                    return dict(message)
                await on_notice(message["notice"])
    hint = f"Try again. If it recurs, run `{install_command()}`."
    raise Refused("model_unavailable", "The local model's process ended unexpectedly.", hint)
