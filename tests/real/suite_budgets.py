"""Budgets on the real programs."""

from tests.real.dialects import TOKENS
from tests.real.team import Team, screens
from tests.real.waiting import until
from tests.support.attention import await_item, needs
from tests.support.host import kill

MODES = {"claude": "acceptEdits", "codex": "workspace-write", "opencode": "auto", "pi": None}
DAILY = f"budget.daily_tokens = {9 * TOKENS}"


def test_a_token_budget_stops_a_turn_of_each_and_the_days_pauses_dispatch(real, own):
    harnesses = [real(name) for name in ("claude", "codex", "opencode2", "pi")]
    rhizo = Team(own, harnesses, f"budget.task_tokens = {3 * TOKENS}\n{DAILY}")
    try:
        for name, harness in rhizo.harnesses.items():
            work = "echo 1 > kept; git add kept; git commit -qm Kept; echo 2 > unsaved"
            # The work would last ten minutes, so its tokens must be counted while it runs.
            quick = harness.shell("true")
            # Only OpenCode's turn waits for a subagent, and its budget is not reached without it.
            second = harness.subagent() if name == "opencode" else quick
            harness.model.script(harness.shell(work), second, quick)
            harness.model.mind = lambda request, harness=harness: harness.shell("sleep 600")
            own.call("task.create", id=name, target=name)
            mode = ["--mode", MODES[name]] if MODES[name] else []
            rhizo("spawn", name, name, "--task", name, *mode)
        for name in rhizo.harnesses:
            cause = f"Task '{name}' is stalled: it has used its budget of {3 * TOKENS:,} tokens"
            assert f"task reopen {name}" in await_item(own, "stalled", cause)["text"]
            rhizo.await_idle(name)
            assert (rhizo.worktree(name) / "unsaved").read_text() == "2\n"
            assert "Kept" in rhizo.git("-C", rhizo.worktree(name), "log", "--format=%s")
        await_item(own, "limited", "Dispatch is paused until midnight")

        kill(own.status["pid"])
        own("daemon", "start")
        own.call("task.reopen", id="pi")
        until(lambda: len(needs(own, "stalled")) == 3, "the other tasks to stay stalled")
        assert len(needs(own, "limited")) == 1
        assert own.call("task.get", id="pi")["stage"] == "ready"

        model = rhizo.harnesses["pi"].model
        model.mind = lambda request: "Done."
        model.script(rhizo.harnesses["pi"].shell("rhizoctl task complete pi --skip-gate"))
        rhizo.write({".rhizo.toml": rhizo.read(".rhizo.toml").replace(DAILY, f"{DAILY}000")})
        rhizo("config", "trust")
        until(lambda: own.call("task.get", id="pi")["stage"] == "completed", "dispatch to resume")
        assert not needs(own, "limited")
    finally:
        print(screens(own))
        own("stop", "--all")
