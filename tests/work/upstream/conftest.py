import pytest

from tests.support.github import GitHub
from tests.work.spawning.conftest import install_stand_ins


@pytest.fixture
def github(own):
    """A stand-in for GitHub, which the host `own` is logged in to."""
    with GitHub(own) as github:
        yield github
        own("daemon", "stop", code=None)  # while its requests are still answered


@pytest.fixture
def spawning(own, github):
    """Lets the test make a `SpawnedAgent`."""
    install_stand_ins(own)
    yield
    own("stop", "--all")
