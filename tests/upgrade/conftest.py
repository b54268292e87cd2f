"""Installations of the releases. Tests share them, so none may be upgraded in place."""

import pytest

from tests.upgrade.released import COMMITS, Installation


@pytest.fixture(scope="session")
def format_1(tmp_path_factory):
    return Installation(tmp_path_factory.mktemp("format-1"), "format-1")


@pytest.fixture(scope="session")
def format_2(tmp_path_factory):
    """The first release with dispatch, landings, spawned agents and guests."""
    return Installation(tmp_path_factory.mktemp("format-2"), "format-2")


@pytest.fixture(params=COMMITS)
def released(request):
    return request.getfixturevalue(request.param.replace("-", "_"))
