"""The examples on the pages about mail and the primitives print what their `# =>` lines promise."""

import re

import pytest

from tests.support.manual import run_as_written
from tests.support.servers import CHECKOUT

PAGES = [
    "guides/mail.md",
    "guides/locks.md",
    "guides/queues.md",
    "guides/blackboard.md",
    "guides/ballots.md",
    "guides/floor.md",
    "guides/leaders.md",
    "guides/workflows.md",
    "guides/reminders.md",
    "reference/leases.md",
]


@pytest.mark.parametrize("page", PAGES)
def test_the_examples_of_a_page_run_in_order_in_one_shell(rhizo, page):
    blocks = re.findall(r"^```sh\n(.*?)^```", (CHECKOUT / "docs" / page).read_text(), re.S | re.M)
    assert "\n# => " in blocks[0], "the opening example shows its output"
    examples = "".join(block for block in blocks if "\n# => " in block)
    run_as_written(rhizo, f"exec 2>&1\n{examples}")  # a terminal shows errors too
