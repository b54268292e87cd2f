"""Marks for some of a test's cases."""

import pytest


def full_only(*values):
    """Return these values for `parametrize`, as cases that run only with `--full`."""
    return [pytest.param(value, marks=pytest.mark.full) for value in values]
