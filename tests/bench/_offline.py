"""Measures a real harness in a network namespace that has only loopback."""

import importlib
import json
import subprocess
import sys

from tests.real import programs
from tests.support.servers import CHECKOUT

TITLES = {
    "claude": "Claude Code",
    "codex": "Codex",
    "opencode1": "OpenCode",
    "opencode2": "OpenCode",
    "pi": "Pi",
}


def title(harness):
    return f"{TITLES[harness]} {programs.version(harness)}"


def measured_offline(module, harness):
    """Return `measure(harness)` of the module with that name, which must be fit for JSON."""
    programs.install([harness])  # nothing can be fetched once the network is gone
    command = [CHECKOUT / "tests/real/offline", sys.executable, "-m", __name__, module, harness]
    return json.loads(subprocess.check_output(command, cwd=CHECKOUT).splitlines()[-1])


if __name__ == "__main__":
    print(json.dumps(importlib.import_module(sys.argv[1]).measure(sys.argv[2])))
