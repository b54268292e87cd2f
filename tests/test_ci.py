from tests.faults.__main__ import GUEST_SABOTAGE, SABOTAGE
from tests.support.servers import CHECKOUT
from tests.work.landing.faults.sabotage import FLAWS


def test_every_suite_file_is_run_by_ci():
    """pytest does not collect these by itself, so a forgotten one would never run."""
    words = [word for suite in CHECKOUT.glob(".ci/suites/*") for word in suite.read_text().split()]
    run = {file for word in words if word.startswith("tests/") for file in CHECKOUT.glob(word)}
    assert set(CHECKOUT.glob("tests/**/suite_*.py")) - run == set()


def test_every_sabotage_still_finds_its_line():
    """The fault runs would say so too, but only after minutes."""
    flaws = [(file, good) for _, file, good, _ in SABOTAGE + GUEST_SABOTAGE]
    for file, good in flaws + [(flaw.file, flaw.good) for flaw in FLAWS]:
        assert (CHECKOUT / file).read_text().count(good) == 1, (file, good)
