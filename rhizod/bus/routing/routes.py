"""The routes in force: every layer merged, and checked as a whole."""

from functools import lru_cache
from typing import Any

import trio

from rhizod.base import disk
from rhizod.bus.routing import conditions, files, layers
from rhizod.bus.routing.chunks import Limits
from rhizod.bus.routing.conditions import MatchError
from rhizod.bus.routing.files import BadRoutes, File, Problem
from rhizod.bus.routing.layers import Source
from rhizod.bus.routing.questions import Choice, Question
from rhizod.bus.routing.rules import Rule
from rhizod.core.agents.caller import Caller


class Routes:
    """The merged limits, questions and rules of some layers. Raises `BadRoutes` on any error."""

    def __init__(self, sources: tuple[Source, ...]) -> None:
        self.files = [files.read(source) for source in sources]
        self.limits = Limits()
        self.questions: dict[str, Question] = {}
        self.rules: list[Rule] = []
        self.warnings: list[Problem] = []
        self._errors: list[Problem] = []
        for file in self.files:
            self._collect_warnings(file)
            self._merge_limits(file)
            self._merge_questions(file)
            self._merge_rules(file)
        self._check_overlap()
        self._check_rules()
        if self._errors:
            raise BadRoutes(self._errors)

    def _merge_limits(self, file: File) -> None:
        lower, given = (_set_in(limits) for limits in (self.limits, file.content.limits))
        defaults = lower.get("defaults", {}) | given.get("defaults", {})
        self.limits = Limits(**lower | given | {"defaults": defaults})

    def _merge_questions(self, file: File) -> None:
        for name, entry in file.content.questions.items():
            with file.collect_errors(self._errors, ("questions", name)):
                if name in ("and", "or", "not"):
                    raise ValueError("a match uses this word, so a question needs another id")
                lower = self.questions.get(name)
                if isinstance(entry, Question):
                    self.questions[name] = entry  # so that bad examples are the only error
                    self.questions[name] = entry.with_examples(_inherited_examples(entry, lower))
                elif lower:
                    self.questions[name] = lower.with_examples(entry.examples)
                else:
                    raise ValueError("no lower layer has this question, so it needs a `type`")

    def _merge_rules(self, file: File) -> None:
        """Add a file's rules. One with a known name replaces that rule; others go first."""
        known = {rule.given_name: at for at, rule in reversed(list(enumerate(self.rules)))}
        new, seen = [], set()
        for at, written in enumerate(file.content.routes):
            place, name = ("routes", at), written.name
            try:
                condition = conditions.parse(written.match, (*place, "match"))
            except MatchError as mistake:
                self._errors.append(file.problem(mistake.place, mistake))
                continue
            rule = Rule(file, place, name, condition, written.target)
            if name and name in seen:
                self.warnings.append(file.problem(place, f"a second rule is named {name!r}"))
            seen.add(name)
            if name and name in known:
                self.rules[known.pop(name)] = rule
            else:
                new.append(rule)
        self.rules[:0] = new

    def _check_overlap(self) -> None:
        if (overlap := self.limits.overlap) >= (size := self.limits.chunk_size):
            sizes = {"chunk_size", "chunk_overlap"}
            file = [file for file in self.files if sizes & set(_set_in(file.content.limits))][-1]
            reason = f"chunk_overlap ({overlap}) must be less than chunk_size ({size})"
            self._errors.append(file.problem(("limits",), reason))

    def _check_rules(self) -> None:
        for rule in list(self.rules):
            mistakes = rule.mistakes(self.questions)
            above = self.files[self.files.index(rule.file) + 1 :]
            if mistakes and any(rule.questions & _asked_in(file) for file in above):
                reason = f"{rule.name!r} is left out, as a higher layer changes its question"
                self.warnings.append(rule.file.problem(rule.place, reason))
                self.rules.remove(rule)
            else:
                self._errors += mistakes
                self.warnings += rule.warnings(self.questions)
        for rule in [rule for rule in self.rules if not rule.file.is_built_in][:-1]:
            if rule.matches_everything:
                reason = f"{rule.name!r} matches every task, so no later rule is ever tried"
                self.warnings.append(rule.file.problem(rule.place, reason))

    def _collect_warnings(self, file: File) -> None:
        if not file.tree.value:
            self.warnings.append(file.problem((), "the file sets nothing"))
        elif file.content.version not in ("1", "1.0"):
            self.warnings.append(file.problem(("version",), 'this should be "1.0"'))
        if file.content.service.prompt_template:
            self.warnings.append(file.problem(("service", "prompt_template"), "this has no effect"))


def _set_in(limits: Limits) -> dict[str, Any]:
    return limits.model_dump(exclude_unset=True)


def _inherited_examples(question: Question, lower: Question | None) -> dict[str, list[str]]:
    """Return the examples that a redefined question keeps from the lower layer.

    Only a choice keeps any, and only if it adds no new option.
    """
    if isinstance(question, Choice) and lower and question.outcomes.keys() <= lower.outcomes.keys():
        return {key: tasks for key, tasks in lower.examples.items() if key in question.outcomes}
    return {}


def _asked_in(file: File) -> set[str]:
    return {name for name, entry in file.content.questions.items() if isinstance(entry, Question)}


_merged = lru_cache(maxsize=16)(Routes)


async def routes_for(caller: Caller) -> Routes:
    """Return the routes that apply to a caller.

    The files are read on every call, so an edit takes effect at once. Only changed files are
    parsed.
    """
    where = (caller.daemon.home, caller.cwd, caller.settings)
    return await trio.to_thread.run_sync(
        _merged, await disk.read(caller.cwd or "/", layers.sources, *where)
    )
