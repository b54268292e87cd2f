"""`doctor` against real harnesses, and `top` in a real terminal."""

import shutil

from tests.app.diagnosis.support import doctor, only
from tests.real.waiting import until
from tests.real.window import Window
from tests.support.host import PROGRAMS, drain, kill


def test_codex_trusts_its_hooks_until_they_change(real, own):
    codex = real("codex").install()
    only(doctor(own, code=1), "hooks_untrusted", "failure")
    codex.open()
    assert doctor(own, code=0) == {}

    moved = shutil.copytree(PROGRAMS, own.folder / "moved", symlinks=True)
    own.spawn(moved / "rhizoctl", "hook", "install", "--codex").finish()
    assert "hooks_untrusted" in doctor(own, code=1, program=[moved / "rhizoctl"])


def test_top_in_a_terminal_sends_mail_and_outlives_the_daemon(own):
    worker = own.agent("worker", owner=own.owner())
    window = Window(own, ["bash", "--norc"], {})
    try:
        window._tmux("resize-window", "-x", 80, "-y", 24)
        window.enter("rhizoctl top; echo ended with $?")
        window.await_screen("worker")
        kill(own.status["pid"])
        until(lambda: own.log.count("started, pid") == 2, "top to start another daemon")
        window.await_screen("default  live")
        window.press("s")
        window.await_screen("Subject")
        window.press("Hello", "Enter", "from top", "C-s")
        window.await_screen("Queued for worker")
        assert [(each["subject"], each["body"]) for each in drain(worker)] == [
            ("Hello", "from top")
        ]
        window.press("q")
        window.await_screen("ended with 0")
    finally:
        window.close()
