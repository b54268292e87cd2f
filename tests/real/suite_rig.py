"""The rig without Rhizo. A failure here means that a harness changed, and not that Rhizo did."""

import pytest

from tests.real.harnesses import BY_NAME


@pytest.mark.parametrize("name", BY_NAME)
def test_a_prompt_runs_the_script(real, own, name):
    harness = real(name)
    harness.model.script(harness.shell("echo $((6 * 7))th"), harness.write("a.txt", "hi"), "Over.")
    window = harness.open()
    window.enter("Please begin")
    window.await_screen("Over.")
    assert harness.model.saw("42th")
    assert (own.cwd / "a.txt").read_text().strip() == "hi"
