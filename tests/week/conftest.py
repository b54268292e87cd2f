from tests.real.conftest import real
from tests.work.upstream.conftest import github

__all__ = ["github", "real"]
