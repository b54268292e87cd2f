"""A stand-in for GitHub, which the real `gh` and the real git talk to. Start at `service.py`."""

from tests.support.github.server import Reply
from tests.support.github.service import GitHub

__all__ = ["GitHub", "Reply"]
