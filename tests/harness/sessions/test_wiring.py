"""A rename, a session's tasks and a hook's answer, when something fails half way."""

import sys
from pathlib import Path
from textwrap import dedent

import pytest

from tests.harness.adapters.support import Window
from tests.support.host import bodies, drain, send, until
from tests.support.wire import Wire, request

DIES_IN = """
    import os, signal, {module} as module
    real, calls = module.{function}, []
    def fatal(*args):
        calls.append(args)
        if len(calls) == {call}:
            os.kill(os.getpid(), signal.SIGKILL)
        return real(*args)
    module.{function} = fatal
"""
CRASHES = [
    pytest.param("rhizod.bus.mail.departures", "move_mail", 1, marks=pytest.mark.slow),
    ("rhizod.bus.mail.mailbox", "seal", 306),  # the sixth message that is moved
    pytest.param("rhizod.bus.leases.renewal", "move_leases", 1, marks=pytest.mark.slow),
    pytest.param("rhizod.harness.sessions.live", "follow_rename", 1, marks=pytest.mark.slow),
    pytest.param("rhizod.bus.leases.renewal", "free_leases", 1, marks=pytest.mark.slow),
]


def start_faulty_daemon(host, fault):
    source = f"{dedent(fault)}\nfrom rhizod.__main__ import main; main()"
    daemon = host.spawn(sys.executable, "-c", source)
    until(lambda: "started" in host.log)
    return daemon


def forgive(host, error):
    """Check that the log has an error, and spare it the check that every test ends with."""
    assert error in host.log
    host("daemon", "stop")
    Path(host.home.log).write_text("")


@pytest.mark.parametrize(("module", "function", "call"), CRASHES)
@pytest.mark.parametrize("retried", [True, False])
def test_a_rename_finishes_after_a_crash(own, module, function, call, retried):
    daemon = start_faulty_daemon(own, DIES_IN.format(module=module, function=function, call=call))
    window, lead = Window(own, "codex", "old").start(), own.agent("lead")
    window("UserPromptSubmit")
    shell = window.shell()
    shell.call("agent.tag", action="add", tags=["backend"])
    lock = shell.call("lock.acquire", name="deploy", ttl=600)
    sent = [str(number) for number in range(300)]
    for body in sent:
        send(lead, "old", body, type="status")

    env = window.env | {"CODEX_THREAD_ID": window.session}
    if retried:
        opened = own("open", "new", "--json", env=env).json
        assert (opened["renamed_from"], "backend" in opened["tags"]) == ("old", True)
    else:
        with Wire(own, env=env) as wire:
            wire.write(request("agent.open", agent="new"))
            daemon.wait()
        own("daemon", "start")
    assert daemon.wait() == -9

    until(lambda: window.name == "new" and not own.row("old"), "the rename to finish")
    (held,) = own.call("lock.list")
    assert (held["holder"], held["fencing_token"]) == ("new", lock["fencing_token"])
    assert "backend" in own.row("new")["tags"]
    assert bodies(drain(window.shell())) == sent


def test_a_session_task_that_fails_is_started_again_and_the_inbox_stays_watched(own):
    start_faulty_daemon(
        own,
        """
        from rhizod.harness.sessions.live import runs_with_session
        @runs_with_session
        async def faulty(session):
            raise ZeroDivisionError
        """,
    )
    window = Window(own, "claude", "ann").start()
    until(lambda: own.log.count("faulty failed") >= 2, "the task to be started again")
    send(own.agent("lead"), "ann", "still there?")
    assert "still there?" in window.answer_bell()
    forgive(own, "ZeroDivisionError")


def test_a_denial_stands_though_the_session_cannot_be_saved_or_observed(own):
    start_faulty_daemon(
        own,
        """
        from rhizod.base.rpc.errors import Refused
        from rhizod.harness.sessions.live import Sessions
        from rhizod.harness.sessions.session import observes
        def save(self, session, real=Sessions.save):
            if session.state.busy:
                raise Refused("store_full", "The disk is full.", "Free some space.")
            real(self, session)
        Sessions.save = save
        observes.insert(0, lambda session, event: 1 / 0)
        """,
    )
    own.agent("bob").call("lock.acquire", name="file:app.py", ttl=600)
    assert "bob" in Window(own, "claude", "ann").start().edit("app.py").denial
    forgive(own, "ZeroDivisionError")
