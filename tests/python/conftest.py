import os

import pytest

import quantwire as qw
from quantwire import _embedded

# Limits so low that tensors of a few kilobytes need every mechanism that huge ones do.
TIGHT = (
    "--max-message-size=4KiB",
    "--max-parameters=256",
    "--max-group-span=2KiB",
    "--max-region-size=16KiB",
)


@pytest.fixture(scope="session", params=["stream", "shared"])
def lane(request):
    return request.param


@pytest.fixture(scope="session", params=["stream", "shared", "embedded"])
def route(request):
    """Each lane to a server, and the engine in this process."""
    return request.param


@pytest.fixture(scope="session")
def client(request, route):
    if route == "embedded":
        connected = qw.Client.embedded()
    else:
        server = request.getfixturevalue("server")
        address = server.address if route == "stream" else server.unix_address
        connected = qw.Client(address, lane=route)
    with connected:
        yield connected


@pytest.fixture(scope="module")
def tight_server(start_module_server):
    return start_module_server(*TIGHT)


@pytest.fixture
def tight_client(request, route, monkeypatch):
    """A client that takes small tensors in pieces. The engine does so only for strided ones."""
    if route == "embedded":
        monkeypatch.setattr(_embedded, "_PIECE", 1000)
        monkeypatch.setattr(_embedded, "_PART", 128)
        connected = qw.Client.embedded()
    else:
        connected = qw.Client(request.getfixturevalue("tight_server").unix_address, lane=route)
    with connected:
        yield connected


@pytest.fixture
def server_on_path(monkeypatch, bin_dir):
    """Lets `Client.local()` find the server under test."""
    monkeypatch.setenv("PATH", str(bin_dir), prepend=os.pathsep)
