"""docs/guides/recipes.md is run as it is written, through the real command."""

import re

import pytest

from tests.support.manual import run_as_written
from tests.support.servers import CHECKOUT

RECIPES = re.findall(
    r"^## (\d+)\. .*?^```sh\n(.*?)^```",
    (CHECKOUT / "docs/guides/recipes.md").read_text(),
    re.S | re.M,
)


def test_every_recipe_is_there():
    assert [int(number) for number, _ in RECIPES][:14] == list(range(1, 15))


@pytest.mark.parametrize("script", [s for _, s in RECIPES], ids=[n for n, _ in RECIPES])
def test_a_recipe_prints_what_it_promises(rhizo, script):
    run_as_written(rhizo, script)
