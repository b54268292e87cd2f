"""Every verdict on a generated history is that of a fresh clone, and the comparison can fail."""

import pytest

from tests.support.marks import full_only
from tests.support.sabotage import sabotage, source_copy
from tests.work.landing.oracle import History

pytestmark = pytest.mark.slow
STEPS = 40

SHOWS_LATE = "ignored files survive"
FLAWS = {
    SHOWS_LATE: ("rhizod/work/workspace/gate_worktree.py", '"-ffdxq"', '"-ffdq"'),
    "setup is never run again": (
        "rhizod/work/workspace/gate_worktree.py",
        "result.inputs == inputs",
        "result",
    ),
    "the gate may change files": (
        "rhizod/work/workspace/runner.py",
        "before.items() ^ after.items()",
        "()",
    ),
    "the person's checkout is imported": (
        "rhizod/work/workspace/gate_worktree.py",
        "await self.require_isolated(env, runner.name_of(command))",
        "env = self.team.env",
    ),
}


@pytest.mark.parametrize(
    ("seed", "setup"), [(1, "installs"), pytest.param(2, "builds", marks=pytest.mark.full)]
)
def test_every_verdict_is_that_of_a_fresh_clone(rhizo, seed, setup):
    steps = list(History(rhizo, seed, setup).steps(STEPS))
    assert not [step for step in steps if step.landed != step.expected]
    assert STEPS / 4 <= sum(step.expected for step in steps) <= STEPS * 3 / 4


@pytest.mark.parametrize("flaw", [*full_only(SHOWS_LATE), *sorted(FLAWS.keys() - {SHOWS_LATE})])
def test_a_flaw_in_the_gate_is_noticed(new_host, flaw):
    with source_copy() as code:
        sabotage(code, *FLAWS[flaw])
        steps = History(host := new_host(PYTHONPATH=code), 1, "installs").steps(STEPS)
        assert any(step.landed != step.expected for step in steps)
        host("daemon", "stop")
