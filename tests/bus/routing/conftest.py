import pytest

from tests.bus.routing.support import StandIn


@pytest.fixture
def service():
    with StandIn() as server:
        yield server


@pytest.fixture
def routed(rhizo, service):
    """`rhizo`, with the stand-in for its evaluator."""
    rhizo.env["RHIZO_SERVICE_URL"] = service.url
    return rhizo
