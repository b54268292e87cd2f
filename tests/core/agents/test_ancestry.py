import os
import sys

import psutil
import pytest

import rhizod.harness.adapters.claude
import rhizod.harness.adapters.hermes  # noqa: F401
from rhizod.core.agents import ancestry
from rhizod.core.agents.process import Process
from tests.support.host import kill, until


def test_a_lineage_runs_from_the_process_upwards(rhizo):
    child = rhizo.owner()
    pids = [each.pid for each in ancestry.lineage(child.pid)]
    assert pids == [child.pid, os.getpid(), *(each.pid for each in psutil.Process().parents())]
    kill(child.pid)
    assert ancestry.lineage(child.pid) == []


@pytest.mark.parametrize(
    ("command", "harness"),
    [
        ("exec -a /opt/bin/claude cat", "claude"),
        (f"exec {sys.executable} -I ./hermes", "hermes"),
        ("exec cat - ./hermes", None),
    ],
)
def test_a_harness_is_known_by_its_program(rhizo, command, harness):
    (rhizo.cwd / "hermes").write_text("input()")
    pid = rhizo.spawn("bash", "-c", command).pid
    until(lambda: psutil.Process(pid).cmdline()[:1] not in ([], ["bash"]))
    assert ancestry.harness_running_as(Process.find(pid)) == harness
