"""The evaluator that calls a service with the System 1 HTTP API."""

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import trio
from pydantic import ValidationError

from rhizoctl.common.text import one_line
from rhizod.base.rpc.errors import Refused, explain
from rhizod.bus.routing.answers import Answer, ChoiceAnswer, ScoreAnswer
from rhizod.bus.routing.endpoint import Endpoint
from rhizod.bus.routing.extra import install_command
from rhizod.bus.routing.questions import Question
from rhizod.core.config.settings import MIB, redact_url
from rhizod.core.daemon.runtime import Daemon

if TYPE_CHECKING:
    import httpx

LARGEST_REPLY = MIB
CHECK_TIMEOUT = 3
_SEE_LOG = "See the service's log."
_SET_KEY = "Set RHIZO_API_KEY, or store the key with `rhizoctl route key`."
_NO_EVALUATOR_HINT = (
    "Routing needs an evaluator. Either install the local model with `{}`, "
    "or run a System 1 service there or at RHIZO_SERVICE_URL."
)


class HttpClients:
    """The daemon's HTTP clients. They are reused, as making one loads every root certificate."""

    def __init__(self, daemon: Daemon) -> None:
        self._made: dict[bool, httpx.AsyncClient] = {}

    async def get(self, *, use_proxy: bool) -> "httpx.AsyncClient":
        def make() -> "httpx.AsyncClient":
            import httpx

            direct = None if use_proxy else httpx.AsyncHTTPTransport()
            return httpx.AsyncClient(transport=direct, timeout=None)

        if use_proxy not in self._made:
            self._made[use_proxy] = await trio.to_thread.run_sync(make)
        return self._made[use_proxy]


class ServiceEvaluator:
    def __init__(self, daemon: Daemon, endpoint: Endpoint) -> None:
        self._clients = daemon.service(HttpClients)
        self.endpoint = endpoint

    @property
    def name(self) -> str:
        kind = "local-systemone" if self.endpoint.is_on_this_host else "systemone"
        return f"{kind} ({redact_url(self.endpoint.url)})"

    async def answer(self, text: str, questions: Mapping[str, Question]) -> dict[str, Answer]:
        asked = {name: question.for_service() for name, question in questions.items()}
        model = {"model": self.endpoint.model} if self.endpoint.model else {}
        request = {"state": text, "questions": asked} | model
        status, reply = await self._request("/v1/systemone", self.endpoint.timeout, request)
        self._require_success(status, reply)
        given = reply.get("answers", reply) if isinstance(reply, dict) else None
        if not isinstance(given, dict) or given.keys().isdisjoint(questions):
            raise self._malformed("it is not a JSON object of answers to the questions")
        return {
            name: self._checked(name, question, given[name])
            for name, question in questions.items()
            if name in given
        }

    async def check(self) -> list[str]:
        for path in ("/healthz", "/v1/models", "/"):
            status, reply = await self._request(path, CHECK_TIMEOUT)
            if status not in (404, 405):
                self._require_success(status, reply)
                break
        health = reply if isinstance(reply, dict) else {}
        if health.get("mock"):
            problem = "has no model loaded, and would give every task the first option"
            raise self._failure("service_failed", problem, _SEE_LOG)
        return ["the service is still warming up"] if health.get("status") == "warming-up" else []

    async def _request(self, path: str, timeout: float, request: object = None) -> tuple[int, Any]:
        """Make one request, and return the status and the JSON body, if any. No redirects."""
        client = await self._clients.get(use_proxy=not self.endpoint.is_on_this_host)
        import httpx  # loaded by now, off the event loop

        verb, url, body = "POST" if request else "GET", self.endpoint.url + path, bytearray()
        headers = {"Authorization": f"Bearer {self.endpoint.key}"} if self.endpoint.key else {}
        try:
            with trio.fail_after(timeout):  # httpx's own timeouts start over with every byte
                async with client.stream(verb, url, json=request, headers=headers) as response:
                    async for piece in response.aiter_bytes():
                        if len(body := body + piece) > LARGEST_REPLY:
                            raise self._malformed(f"it is longer than {LARGEST_REPLY} bytes")
        except trio.TooSlowError:
            problem = f"did not answer within {timeout:g} s"
            hint = "Try again, or allow more with --route-timeout."
            raise self._failure("service_timeout", problem, hint) from None
        except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
            problem = f"cannot be reached: {str(error) or type(error).__name__}"
            hint = "Start it, or correct its URL."
            raise self._failure("service_unreachable", problem, hint) from None
        try:
            return response.status_code, json.loads(body)
        except (ValueError, RecursionError):
            return response.status_code, None

    def _require_success(self, status: int, reply: Any) -> None:
        if not 200 <= status < 300:
            detail = f": {reply['detail']}" if isinstance(reply, dict) and "detail" in reply else ""
            hint = _SEE_LOG if status >= 500 else "Check its URL, the model and the questions."
            hint = _SET_KEY if status in (401, 403) else hint
            raise self._failure("service_failed", f"answered HTTP {status}{detail}", hint)

    def _checked(self, name: str, question: Question, given: Any) -> Answer:
        """Validate the service's answer to one question."""
        try:
            answer: Answer = question.answer.model_validate(given)
        except ValidationError as error:
            raise self._malformed(f"{name}: {explain(error)}") from None
        outcomes = question.outcomes
        if isinstance(answer, ChoiceAnswer) and {answer.choice, *answer.probabilities} - {
            *outcomes
        }:
            raise self._malformed(f"{name}: it names an option that was not offered")
        if isinstance(answer, ScoreAnswer) and answer.score > len(outcomes) - 1:
            raise self._malformed(f"{name}: the score is above the highest level")
        return answer

    def _malformed(self, reason: str) -> Refused:
        hint = "Check that the URL is that of a System 1 service."
        return self._failure("service_malformed", f"gave a malformed reply: {reason}", hint)

    def _failure(self, code: str, problem: str, hint: str) -> Refused:
        if key := self.endpoint.key:  # a service may quote the key that it rejects
            problem = problem.replace(key, "[REDACTED]")
        problem = one_line(problem[:300].encode(errors="replace").decode()).rstrip(".")
        message = f"The routing service at {redact_url(self.endpoint.url)} {problem}."
        is_absent = self.endpoint.is_default and code == "service_unreachable"
        return Refused(
            code, message, _NO_EVALUATOR_HINT.format(install_command()) if is_absent else hint
        )
