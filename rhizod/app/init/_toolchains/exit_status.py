"""Telling, from its text, that a test command can never fail.

The command is followed through every path that the shell could take. A program that is not known
here may succeed or fail, and so may any script that cannot be followed. The answer "it never
fails" is therefore given only when it is certain.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache

from rhizod.app.init._toolchains import called_scripts, shell, suites
from rhizod.app.init._toolchains.calls import Call
from rhizod.app.init._toolchains.interface import Source
from rhizod.app.init._toolchains.project import Project
from rhizod.app.init._toolchains.shell import (
    Block,
    Chain,
    If,
    Node,
    Pipeline,
    SimpleCommand,
    UnsupportedSyntax,
)

MOST_STEPS, MOST_CALLS, DEEPEST_CALL = 20_000, 500, 8

_ALWAYS_SUCCEED = ("true", ":", "echo", "printf", "pwd", "sleep", "export", "tee")
_CHANGE_THE_SHELL = (".", "source", "eval", "trap", "return", "alias", "shift", "shopt", "kill")


@dataclass(frozen=True)
class Trace:
    """What a command may do."""

    calls: list[Call]
    """The programs that it may run, with scripts and targets replaced by what they run."""
    can_pass: bool
    can_fail: bool
    is_complete: bool
    """Whether all of it could be followed. If not, `calls` lacks some."""
    excuse: str
    """What makes it pass, if it cannot fail."""


def why_never_fails(command: str, source: Source) -> str | None:
    """Return why a shell command exits with 0 whatever the code does, or None if it can fail."""
    found = trace(command, Project(replace(source, read=cache(source.read))))
    return None if found.can_fail else f"It never fails, because {found.excuse}."


def trace(command: str, project: Project, fails: Callable[[Call], bool] | None = None) -> Trace:
    """Follow a command. With `fails`, the calls that it selects fail, and all others succeed."""
    tracer = _Tracer(fails)
    ends = tracer.script(command, project, ())
    excuse = max((each.excuse for each in ends), default="") or "it runs no test"
    can_pass, can_fail = any(e.is_ok for e in ends), not all(e.is_ok for e in ends)
    return Trace(tracer.calls, can_pass, can_fail, tracer.is_complete, excuse)


@dataclass(frozen=True)
class _State:
    """One state that a shell may be in."""

    project: Project
    through: tuple[str, ...]
    is_ok: bool = True
    """Whether the last command succeeded."""
    excuse: str = ""
    has_exited: bool = False
    options: frozenset[str] = frozenset()
    """Those of `set` that are on: `e`, `u` and `pipefail`."""

    def passed(self, excuse: str = "") -> "_State":
        return replace(self, is_ok=True, excuse=excuse)

    def failed(self) -> "_State":
        return replace(self, is_ok=False, excuse="")

    def after(self, children: Iterable["_State"]) -> set["_State"]:
        """Return this shell's states once a child process has ended in one of `children`."""
        return {replace(self, is_ok=each.is_ok, excuse=each.excuse) for each in children}


class _Tracer:
    """Runs scripts on sets of states. `is_tested` is true where `set -e` does not apply."""

    def __init__(self, fails: Callable[[Call], bool] | None) -> None:
        self._fails, self._steps = fails, 0
        self._outcomes: dict[Call, set[_State]] = {}
        self.calls: list[Call] = []
        self.is_complete = True

    def script(self, text: str, project: Project, through: tuple[str, ...]) -> set[_State]:
        start = _State(project, through)
        try:
            return start.after(self._node(shell.parse(text), start, is_tested=False))
        except (UnsupportedSyntax, RecursionError):
            self.is_complete = False
            return {start, start.failed()}

    def _node(self, node: Node, state: _State, is_tested: bool) -> set[_State]:
        self._steps += 1
        if self._steps > MOST_STEPS:
            raise UnsupportedSyntax
        if isinstance(node, SimpleCommand):
            return self._simple(node, state)
        if isinstance(node, If):
            return self._if(node, state, is_tested)
        states = {state}
        for chain in node.chains:
            states = {end for each in states for end in self._chain(chain, each, is_tested)}
        return state.after(states) if node.is_subshell else states

    def _if(self, node: If, state: _State, is_tested: bool) -> set[_State]:
        ends = set()
        for each in self._node(node.condition, state, is_tested=True):
            if each.has_exited:
                ends.add(each)
            elif branch := node.then if each.is_ok else node.otherwise:
                ends |= self._node(branch, each, is_tested)
            else:
                ends.add(each.passed("an `if` without `else` succeeds when its condition fails"))
        return ends

    def _chain(self, chain: Chain, state: _State, is_tested: bool) -> set[_State]:
        if state.has_exited:
            return {state}
        states = {state}
        for number, (operator, pipeline) in enumerate(chain.links, 1):
            running = {
                each
                for each in states
                if not each.has_exited and (not operator or each.is_ok == (operator == "&&"))
            }
            states -= running
            for each in running:
                states |= self._pipeline(pipeline, each, is_tested or number < len(chain.links))
        if chain.is_background:
            return {state.passed("`&` does not wait for the command's result")}
        return states

    def _pipeline(self, pipeline: Pipeline, state: _State, is_tested: bool) -> set[_State]:
        is_tested |= pipeline.is_negated
        *earlier, ends = (self._node(each, state, is_tested) for each in pipeline.commands)
        if earlier:
            excuse = "a pipeline's result is that of its last command, which always succeeds"
            ends = {state.passed(excuse) if each.is_ok else state.failed() for each in ends}
            if "pipefail" in state.options:
                if not all(any(each.is_ok for each in part) for part in earlier):
                    ends = set()
                ends |= {state.failed() for part in earlier for each in part if not each.is_ok}
        if pipeline.is_negated:
            return {e if e.has_exited else replace(e, is_ok=not e.is_ok, excuse="") for e in ends}
        stopped = {e for e in ends if not e.is_ok and "e" in e.options and not is_tested}
        # The shell carries on after a group whose own failure was exempt from `set -e`.
        last = pipeline.commands[-1]
        is_group = isinstance(last, If) or (isinstance(last, Block) and not last.is_subshell)
        carry_on = ends if is_group and not earlier else ends - stopped
        return carry_on | {replace(each, has_exited=True) for each in stopped}

    def _simple(self, command: SimpleCommand, state: _State) -> set[_State]:
        ends = self._words(command.words, state)
        if self._fails:
            return ends
        has_variable = any(re.search(r"\$\{?\w", word) for word in command.words)
        if command.opens_file:
            ends.add(state.failed())
        is_special = command.words[:1] in ((":",), ("exec",), ("export",), ("set",))
        if (has_variable and "u" in state.options) or (command.opens_file and is_special):
            ends.add(replace(state.failed(), has_exited=True))
        return ends

    def _words(self, words: tuple[str, ...], state: _State) -> set[_State]:
        call = Call.of(words, state.project, state.through)
        program, arguments = call.program, call.words[1:]
        if program in _CHANGE_THE_SHELL or "$" in program or "`" in program:
            raise UnsupportedSyntax
        if not program:
            has_command = any("$(" in word or "`" in word for word in words)
            return {state.passed(), state.failed()} if has_command else {state.passed()}
        if program == "exit":
            return {replace(each, has_exited=True) for each in _exit(arguments, state)}
        if program == "exec" and arguments:
            return {replace(each, has_exited=True) for each in self._words(arguments, state)}
        if program == "set":
            return {replace(state.passed(), options=_options_after(arguments, state.options))}
        if program == "cd":
            if len(arguments) != 1 or not state.project.has_folder(arguments[0]):
                raise UnsupportedSyntax
            return {replace(state.passed(), project=state.project.at(arguments[0]))}
        if program in _ALWAYS_SUCCEED:
            return {state.passed(f"its result is that of `{program}`, which always succeeds")}
        if program == "false":
            return {state.failed()}
        if call not in self._outcomes:
            if len(self._outcomes) > MOST_CALLS or len(call.through) > DEEPEST_CALL:
                raise UnsupportedSyntax
            self._outcomes[call] = self._call(call, state)
        return state.after(self._outcomes[call])

    def _call(self, call: Call, state: _State) -> set[_State]:
        scripts = called_scripts.scripts_behind(call)
        if scripts is None:
            self.calls.append(call)
            if self._fails:
                return {state.failed() if self._fails(call) else state.passed()}
            excuse = _why_nothing_is_tested(call)
            return {state.passed(excuse)} if excuse else {state.passed(), state.failed()}
        passes, failures = {state.passed()}, set()
        for script in scripts:
            ends = self.script(script.step.script, script.project, (*call.through, call.program))
            if script.step.excuse:
                ends = {state.passed(script.step.excuse)}
            failures |= {each for each in ends if not each.is_ok}
            if not (passes := {each for each in ends if each.is_ok}):
                break
        return passes | failures


def _exit(arguments: tuple[str, ...], state: _State) -> set[_State]:
    if arguments in ((), ("$?",)):
        return {state}
    if arguments == ("0",):
        return {state.passed("it ends with `exit 0`")}
    return {state.failed()} if arguments[0].isdigit() else {state.passed(), state.failed()}


def _options_after(arguments: tuple[str, ...], options: frozenset[str]) -> frozenset[str]:
    """Return the shell's options after `set` has run with these arguments."""
    is_on, long_names = (
        True,
        {"errexit": "e", "nounset": "u", "pipefail": "pipefail", "xtrace": "x"},
    )
    for word in arguments:
        if re.fullmatch(r"[-+][aeEuvxo]+", word):
            is_on, names = word[0] == "-", set(word[1:])
        elif word in long_names:
            names = {long_names[word]}
        else:
            raise UnsupportedSyntax
        options = options | names if is_on else options - names
    return options


def _why_nothing_is_tested(call: Call) -> str:
    """Say why a test runner passes without running any of the project's code, if it does."""
    allows_none = "--passWithNoTests" in call.words or call.words == ("node", "--test")
    if call.program in ("jest", "vitest") and not allows_none:
        settings = call.project.matching(r"package\.json|(jest|vite|vitest)\.config\.\w+")
        allows_none = call.project.any_contains(settings, r'passWithNoTests"?: *true')
    if allows_none and not suites.javascript(call.project):
        return f"`{call.text}` passes when there are no tests, and there are none"
    is_discovery = call.program == "unittest" and set(call.words[1:]) <= {"discover", "-v", "-q"}
    if is_discovery and not suites.discoverable(call.project):
        return "unittest finds no tests to run"
    return ""
