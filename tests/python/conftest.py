import os

import pytest

import quantwire as qw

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


@pytest.fixture(scope="session")
def client(server, lane):
    """A client on each lane in turn."""
    with qw.Client(server.address if lane == "stream" else server.unix_address, lane=lane) as c:
        yield c


@pytest.fixture(scope="module")
def tight_server(start_module_server):
    return start_module_server(*TIGHT)


@pytest.fixture
def tight_client(tight_server, lane):
    with qw.Client(tight_server.unix_address, lane=lane) as c:
        yield c


@pytest.fixture
def server_on_path(monkeypatch, bin_dir):
    """Lets `Client.local()` find the server under test."""
    monkeypatch.setenv("PATH", str(bin_dir), prepend=os.pathsep)
