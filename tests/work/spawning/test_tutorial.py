from tests.support.manual import run_as_written
from tests.test_docs import CHECKOUT, blocks
from tests.work.landing.support import IDENTITY
from tests.work.spawning.conftest import install_stand_ins


def test_the_tutorial_runs_as_written_with_a_stand_in_for_the_harness(own):
    install_stand_ins(own)
    (own.folder / ".gitconfig").write_text(IDENTITY)
    script = "".join(blocks(CHECKOUT / "docs/tutorial.md", "sh")).replace('"claude"', '"pi"')
    try:
        run_as_written(own, script)
    finally:
        own("stop", "--all", cwd=own.cwd / "shop", code=None)
