import pytest

from tests.support.github import GitHub


@pytest.fixture
def github(own):
    """A stand-in for GitHub, which the host `own` is logged in to."""
    with GitHub(own) as github:
        yield github
        own("daemon", "stop", code=None)  # while its requests are still answered
