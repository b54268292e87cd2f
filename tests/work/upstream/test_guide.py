from tests.support.manual import run_as_written
from tests.test_docs import CHECKOUT, blocks
from tests.work.landing.support import IDENTITY


def test_the_example_of_following_an_upstream_runs_as_written(own):
    (own.folder / ".gitconfig").write_text(IDENTITY)
    run_as_written(own, "".join(blocks(CHECKOUT / "docs/guides/upstream.md", "sh")))
