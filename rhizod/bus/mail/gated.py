"""Mail's interface to the gate, which must pass before a reply says that a task is done."""

from collections.abc import Awaitable, Callable
from typing import Literal

from pydantic import Field

from rhizod.base.extension import Port
from rhizod.core.agents.caller import AgentParams, Caller

Verdict = Literal["passed", "skipped"]


class GateParams(AgentParams):
    """The parameters shared by methods that run the gate."""

    skip_gate: bool = Field(False, description="Go on without the gate. That is recorded.")
    gate: Literal["daemon", "client", "passed"] = Field(
        "daemon", description="It has no effect: the daemon always runs the gate itself."
    )


run_gate = Port[Callable[[Caller, GateParams], Awaitable[Verdict | None]]]()
"""Port that runs the gate of the caller's folder, and raises if the gate fails.

It returns None if the folder has no gate. `work.gate` provides it.
"""
