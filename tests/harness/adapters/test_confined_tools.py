"""What keeps an unattended OpenCode or Pi from starting. tests/real has them at work."""

import pytest

from rhizod.base.rpc.errors import Refused
from rhizod.base.sandbox import Confinement
from rhizod.harness.adapters.opencode_starter import OpenCodeStarter
from rhizod.harness.adapters.pi_starter import PiStarter
from rhizod.harness.sessions.launch import Start


@pytest.fixture
def start(tmp_path):
    for name in ("worktree", "checkout"):
        (tmp_path / name).mkdir()
    program = tmp_path / "harness"
    program.write_text("#!/bin/sh\necho 2.0.0\n")
    program.chmod(0o755)
    return Start(
        program=str(program),
        name="ann",
        folder=tmp_path / "worktree",
        checkout=tmp_path / "checkout",
        env={"HOME": str(tmp_path)},
        prompt="",
        model=None,
        mode="unattended",
        resume=None,
        confinement=Confinement((tmp_path / "worktree",)),
        socket=tmp_path / "socket",
    )


@pytest.mark.parametrize("starter", [OpenCodeStarter, PiStarter])
async def test_rhizo_must_be_set_up_for_the_user(start, starter):
    with pytest.raises(Refused, match="set up only there"):
        await starter().launch(start)
