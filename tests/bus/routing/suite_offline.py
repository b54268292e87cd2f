"""Routing where there is no network, and nothing but these tests can be on the default port."""

import socket

import pytest

from tests.bus.routing.support import StandIn, write


@pytest.fixture(autouse=True)
def only_loopback():
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "run `.ci/run routing`"


@pytest.fixture
def without_extra(own):
    hiding = write(own.folder / "sitecustomize.py", "import sys; sys.modules['onnxruntime'] = None")
    own.env["PYTHONPATH"] = str(hiding.parent)
    return own


def test_without_the_extra_the_default_service_is_asked(without_extra):
    with StandIn(8100):
        shown = without_extra("route", "A task").out
    assert "local-systemone (http://127.0.0.1:8100)" in shown


def test_if_that_is_down_the_error_names_both_ways(without_extra):
    for command in (["A task"], ["lint", "--check-service"]):
        said = without_extra("route", *command, code=1).err
        assert "pip install" in said and "onnxruntime" in said
        assert "RHIZO_SERVICE_URL" in said


def test_a_failed_download_is_an_error_even_with_a_service_at_hand(own):
    with StandIn(8100) as service:
        said = own("route", "A task", code=1).err
    assert "the download failed" in said
    assert "route_model" in said
    assert not service.requests
