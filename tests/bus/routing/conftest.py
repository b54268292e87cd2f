import pytest

from tests.bus.routing.support import StandIn


@pytest.fixture
def service():
    with StandIn() as server:
        yield server


@pytest.fixture
def routed(rhizo, service):
    """The `rhizo` fixture, set to use the stand-in service as its evaluator."""
    rhizo.env["RHIZO_SERVICE_URL"] = service.url
    return rhizo
