"""The lease machine against a model of it, and the parsers against any text."""

import re
import secrets
from contextlib import suppress
from itertools import product

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule
from hypothesis.stateful import run_state_machine_as_test as run_machine

from rhizoctl.client import RhizoError
from rhizod.base import names
from rhizod.base.rpc.errors import Invalid
from rhizod.bus.primitives import lock_paths, workflow_graph
from tests.bus.coordination.support import lapse
from tests.support.host import Host

AGENTS = st.sampled_from(["ana", "ben"])
LOCKS = st.sampled_from(["db", "file:src/", "file:src/a.py"])
OVERLAP = {"file:src/": "file:src/a.py", "file:src/a.py": "file:src/"}
RESOURCES = {"db": "lock:db", "file:src/": "file:src", "file:src/a.py": "file:src/a.py"}


@pytest.mark.slow
def test_leases_behave_like_their_model(rhizo):
    class Leases(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            env = rhizo.env | {"RHIZO_PREFIX": f"m{secrets.token_hex(4)}:"}
            self.host = Host(rhizo.home.root, **env)
            self.clients = {name: self.host.agent(name) for name in ("ana", "ben")}
            self.held = {}  # resource -> (holder, token)
            self.tokens = [0]
            self.waiting, self.dead, self.attempts = [], [], {}

        def teardown(self):
            self.host.__exit__()

        def attempt(self, agent, method, allowed, **params):
            if allowed:
                return self.clients[agent].call(method, params)
            with pytest.raises(RhizoError) as refusal:
                self.clients[agent].call(method, params)
            assert refusal.value.code in ("held", "not_held", "not_holder")
            return None

        def granted(self, resource, agent, token):
            assert token > self.tokens[-1]
            self.tokens.append(token)
            self.held[resource] = (agent, token)

        def proof(self, data, resource, agent):
            """A token from any time, or none, and whether that proves the lease."""
            token = data.draw(st.integers(0, len(self.tokens) - 1).map(self.tokens.__getitem__))
            holder, current = self.held.get(resource, (None, None))
            return token or None, token == current if token else holder == agent

        def give_back(self, task):
            (self.dead if self.attempts[task] == 3 else self.waiting).append(task)

        @rule(agent=AGENTS, name=LOCKS)
        def lock(self, agent, name):
            free = not {RESOURCES[name], RESOURCES[OVERLAP.get(name, name)]} & self.held.keys()
            if lease := self.attempt(agent, "lock.acquire", free, name=name, ttl=3600):
                self.granted(lease["resource"], agent, lease["fencing_token"])

        @rule(agent=AGENTS, name=LOCKS, verb=st.sampled_from(["renew", "release"]), data=st.data())
        def use_lock(self, agent, name, verb, data):
            token, proves = self.proof(data, RESOURCES[name], agent)
            self.attempt(agent, f"lock.{verb}", proves, name=name, token=token)
            if proves and verb == "release":
                del self.held[RESOURCES[name]]

        @rule()
        def enqueue(self):
            task = f"t{len(self.attempts)}"
            self.clients["ana"].call("queue.add", queue="q", body="b", id=task)
            self.waiting.append(task)
            self.attempts[task] = 0

        @rule(agent=AGENTS)
        def claim(self, agent):
            task = self.clients[agent].call("queue.claim", queue="q", wait=False, lease=3600)
            assert (task and task["id"]) == (self.waiting.pop(0) if self.waiting else None)
            if task:
                self.attempts[task["id"]] += 1
                assert task["attempt"] == self.attempts[task["id"]]
                self.granted(task["resource"], agent, task["fencing_token"])

        @precondition(lambda self: self.attempts)
        @rule(agent=AGENTS, verb=st.sampled_from(["renew", "ack", "nack"]), data=st.data())
        def use_claim(self, agent, verb, data):
            task = data.draw(st.sampled_from([*self.attempts]))
            token, proves = self.proof(data, f"job:q/{task}", agent)
            self.attempt(agent, f"queue.{verb}", proves, queue="q", id=task, token=token)
            if proves and verb != "renew":
                del self.held[f"job:q/{task}"]
                if verb == "nack":
                    self.give_back(task)

        @precondition(lambda self: self.held)
        @rule(data=st.data())
        def run_out(self, data):
            resource = data.draw(st.sampled_from([*self.held]))
            lapse(self.host, resource)
            del self.held[resource]
            if resource.startswith("job:"):
                self.give_back(resource.removeprefix("job:q/"))

        @invariant()
        def agrees(self):
            call = self.clients["ana"].call
            live = {x["resource"]: (x["holder"], x["fencing_token"]) for x in call("lease.list")}
            assert live == self.held
            queue = call("queue.show", queue="q", count=100)
            assert [task["id"] for task in queue["waiting"]] == self.waiting
            assert [task["id"] for task in queue["dead_letters"]] == self.dead

    run_machine(Leases, settings=settings(max_examples=12, stateful_step_count=40))


SEGMENTS = st.sampled_from(["a", "b", "*", "?", "a*", "*b", "**"])
GLOBS = st.lists(SEGMENTS, max_size=2)
FILES = st.sampled_from(["a.x", "b.x", "*.x", "a.*", "?.y", "*b.?"])
PATTERNS = st.builds(lambda folders, file: "/".join([*folders, file]), GLOBS, FILES)
EVERY_PATH = [
    "/".join([*folders, file])
    for depth in range(4)
    for folders in product(["a", "b", "ab"], repeat=depth)
    for file in ("a.x", "b.x", "a.y", "b.y", "a.b.x")
]


def matches(pattern):
    parts = {"**/": "(.*/)?", "*": "[^/]*", "?": "[^/]", ".": r"\."}
    expression = re.sub(r"\*\*/|[*?.]", lambda found: parts[found[0]], pattern)
    return {path for path in EVERY_PATH if re.fullmatch(expression, path)}


@pytest.mark.slow
@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(first=PATTERNS, second=PATTERNS)
@example(first="**/a.x", second="a/b/*.x")
def test_patterns_conflict_just_when_a_path_matches_both(rhizo, first, second):
    with rhizo.client("ana") as client:
        client.call("lock.acquire", name=f"file:{first}")
        conflict = True
        with suppress(RhizoError):
            client.call("lock.acquire", name=f"file:{second}")
            conflict = False
        client.call("agent.close")
    # EVERY_PATH is finite, so it can disprove a conflict only between patterns of one depth.
    if matches(first) & matches(second) or not conflict:
        assert conflict == bool(matches(first) & matches(second))
    elif first.count("/") == second.count("/") and "**" not in first + second:
        pytest.fail("a conflict with no path in common")


@given(st.text() | st.text("ab/.*?~ ", max_size=12))
def test_any_path_has_a_spelling_that_is_stable_or_is_refused(tmp_path_factory, text):
    cwd = tmp_path_factory.getbasetemp()
    with suppress(Invalid):
        namer = lock_paths.PathResolver(lock_paths.PathContext("host", cwd))
        pattern = namer.candidates(text, 128)[0]
        assert pattern.scope.split() == [pattern.scope]
        again = pattern.name if pattern.name.startswith("/") else f"./{pattern.name}"
        assert namer.candidates(again, 1024)[0].name == pattern.name


@given(st.text() | st.text("abc:;, \n", max_size=20))
def test_any_dependencies_give_an_order_or_are_refused(text):
    with suppress(Invalid):
        parsed = workflow_graph.parse(
            ["a", "b", "c"], text, lambda step: names.normalise(step, "step")
        )
        done = []
        for _ in parsed:
            done += [s for s, needs in parsed.items() if s not in done and {*needs} <= {*done}]
        assert sorted(done) == ["a", "b", "c"]
