"""`land check` runs setup and the gate, and moves nothing."""

from tests.harness.adapters.support import Window
from tests.work.landing.support import HeldGate, RunCounter, Shop


def test_it_runs_setup_and_the_gate_and_moves_nothing(rhizo):
    shop = Shop(rhizo, worktree_setup="touch ready", gate_command="ls ready && ! ls red")
    ann, tip = shop.author("ann"), shop.tip
    passed = rhizo("land", "check", cwd=shop.path)
    assert passed.text.startswith(f"PASSED {tip[:12]} in ")
    assert "touch ready" in passed.err and "Running the gate" in passed.err
    landing = ann.submit({"red": ""}, reviewer="human")
    tip = shop.commit({"b": "moved on"})
    failed = rhizo("land", "check", landing["id"], "--json", cwd=shop.path, code=1).json
    assert not failed["passed"] and failed["detail"].endswith("red") and failed["seconds"] > 0
    assert shop.git("rev-parse", f"{failed['commit']}^@").split() == [tip, ann.head]
    assert (shop.tip, ann.now(landing)["state"]) == (tip, "in_review")


def test_a_session_cannot_check_what_the_person_has_not_approved(rhizo, refused):
    runs = RunCounter(rhizo)
    ann = Shop(rhizo, gate_command=runs.command, land_review="human").author("ann")
    ann.commit({"a": "ann\n"})
    session = Window(rhizo, name="coder", cwd=ann.path).start().shell()
    landing = session.call("land.submit")
    with refused("in_session"):
        session.call("land.check", id=landing["id"])
    session.call("land.cancel", id=landing["id"])
    with refused("in_session"):
        session.call("land.check", id=landing["id"])
    assert runs.runs == 0 and session.call("land.check")["passed"]


def test_it_waits_for_a_landings_gate_and_names_what_is_missing(rhizo):
    gate = HeldGate(rhizo)
    shop = Shop(rhizo, gate_command=gate.command)
    shop.author("ann").submit({"a": "ann\n"})
    gate.await_run()
    said = rhizo("land", "check", "--timeout", "0.2", cwd=shop.path, code=1).err
    assert "Waiting for the gate" in said and len(gate.pids) == 1
    gate.release()
    assert "gate.command" in rhizo("land", "check", cwd=Shop(rhizo, name="b").path, code=1).err
    missing = Shop(rhizo, name="c", gate_command="no-such-program")
    assert "worktree.setup" in rhizo("land", "check", cwd=missing.path, code=1).out
