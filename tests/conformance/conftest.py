"""Runs each case on each client. README.md says how."""

import functools
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import pytest
import trustme
from driven import Driven
from surroundings import World, convert_directly

from quantwire.v1.quantizer_pb2_grpc import QuantizerStub

HERE = Path(__file__).parent
# Each driver, and the lanes that it has. A driver with a stream is a remote client.
CLIENTS = {
    "python": ["stream", "shared", "embedded"],
    "aio": ["stream", "shared", "embedded"],
    "go": ["stream", "shared"],
    "cpp": ["stream", "shared", "embedded"],
}
REMOTE = [name for name, lanes in CLIENTS.items() if "stream" in lanes]
ROUTES = [(name, lane) for name, lanes in CLIENTS.items() for lane in lanes]


@pytest.fixture(scope="session")
def command(bin_dir, tmp_path_factory):
    @functools.cache
    def of(name):
        if name == "go":
            program = tmp_path_factory.mktemp("go") / "driver"
            build = ["go", "build", "-buildvcs=false", "-o", program, "./internal/driver"]
            subprocess.run(build, cwd=HERE.parents[1] / "client" / "go", check=True)
            return [program]
        return {
            "python": [sys.executable, HERE / "python_driver.py"],
            "aio": [sys.executable, HERE / "python_driver.py", "aio"],
            "cpp": [bin_dir / "conformance_driver"],
        }[name]

    return of


@pytest.fixture(scope="module")
def driver(command):
    """The one process of each client that serves most cases."""
    running = {}

    def of(name):
        if name in running and running[name].busy:
            running.pop(name).stop()
        if name not in running:
            running[name] = Driven(command(name))
        return running[name]

    yield of
    for each in running.values():
        each.stop()


@pytest.fixture(scope="module")
def stub(server):
    with grpc.insecure_channel(server.unix_address) as channel:
        yield QuantizerStub(channel)


@pytest.fixture
def directly(stub):
    return functools.partial(convert_directly, stub)


@pytest.fixture(scope="module")
def tight_server(start_module_server):
    limits = {"parameters": 512, "group-span": 4096, "region-size": 65536, "message-size": 65536}
    return start_module_server(*(f"--max-{name}={value}" for name, value in limits.items()))


def connected(driver, server, name, lane):
    options = {} if lane == "embedded" else {"address": server.unix_address, "lane": lane}
    return driver(name).connect(**options)


@pytest.fixture(params=ROUTES, ids="-".join)
def c(request, driver, server):
    return connected(driver, server, *request.param)


@pytest.fixture(params=ROUTES, ids="-".join)
def tight(request, driver, tight_server):
    return connected(driver, tight_server, *request.param)


# The two Python clients have one set of stored forms.
@pytest.fixture(params=[name for name in CLIENTS if name != "aio"])
def offline(request, driver):
    return driver(request.param)


@pytest.fixture(scope="module")
def waiting(request, command, start_module_server, stub):
    """Starts every selected case that is marked `waits`, and gives their futures."""
    items = [item for item in request.session.items if item.get_closest_marker("waits")]
    started = threading.Barrier(len(items))

    def run(item):
        arguments = dict(item.callspec.params)
        name = arguments.pop("world")
        # Starting all their programs takes every core for a while, and must not run on any clock.
        wait_for_others = functools.cache(started.wait)
        try:
            with World(name, command(name), start_module_server, stub) as world:
                world.on_connect = wait_for_others
                item.function(world=world, **arguments)
        finally:
            wait_for_others()

    for item in items:
        command(item.callspec.params["world"])
    with ThreadPoolExecutor(len(items)) as pool:
        yield {item: pool.submit(run, item) for item in items}


@pytest.fixture(params=REMOTE)
def world(request, command, driver, start_module_server, stub):
    name = request.param
    if request.node.get_closest_marker("waits"):
        yield request.getfixturevalue("waiting")[request.node]
    else:
        with World(name, command(name), start_module_server, stub, driver(name)) as world:
            yield world


def pytest_configure(config):
    config.addinivalue_line("markers", "waits: a conformance case that runs beside the others")


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    if not pyfuncitem.get_closest_marker("waits"):
        return None
    pyfuncitem.funcargs["world"].result()
    return True


@pytest.fixture(scope="module")
def secrets(tmp_path_factory):
    """A folder of authorities, certificates, keys and tokens."""
    folder = tmp_path_factory.mktemp("secrets")
    ca, other = trustme.CA(), trustme.CA()
    ca.cert_pem.write_to_path(folder / "ca.pem")
    other.cert_pem.write_to_path(folder / "other-ca.pem")
    for name, issuer in (("server", ca), ("client", ca), ("stranger", other)):
        certificate = issuer.issue_cert("quantwire.test", "localhost", "127.0.0.1")
        certificate.cert_chain_pems[0].write_to_path(folder / f"{name}.pem")
        certificate.private_key_pem.write_to_path(folder / f"{name}.key")
    tokens = {"token": "open-sesame\n", "guess": "barley\n", "lines": "two\nlines", "blank": "\n"}
    for name, text in tokens.items():
        (folder / name).write_text(text)
    for path in list(folder.iterdir()):
        text = path.read_text().replace("\n", "\r\n")
        (folder / f"windows-{path.name}").write_bytes(text.encode("utf-8-sig"))
    return folder


@pytest.fixture(scope="module")
def guarded(start_module_server, secrets):
    return start_module_server(
        f"--tls-cert={secrets}/server.pem",
        f"--tls-key={secrets}/server.key",
        f"--tls-client-ca={secrets}/ca.pem",
        f"--token-file={secrets}/token",
    )
