from tests.support.servers import CHECKOUT


def test_every_suite_file_is_run_by_ci():
    """pytest does not collect these by itself, so a forgotten one would never run."""
    words = [word for suite in CHECKOUT.glob(".ci/suites/*") for word in suite.read_text().split()]
    run = {file for word in words if word.startswith("tests/") for file in CHECKOUT.glob(word)}
    assert set(CHECKOUT.glob("tests/**/suite_*.py")) - run == set()
