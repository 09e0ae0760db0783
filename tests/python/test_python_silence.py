"""Servers that are frozen, and proxies that are in the way."""

import contextlib
import os
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
from oracle import eventually, run_python

import quantwire as qw
from quantwire._remote.replica import _is_local


@contextlib.contextmanager
def frozen(server):
    server.process.send_signal(signal.SIGSTOP)
    os.waitpid(server.process.pid, os.WUNTRACED)
    try:
        yield
    finally:
        server.process.send_signal(signal.SIGCONT)


def convert(client, elements=4, **options):
    assert client.quantize(np.ones(elements, np.float32), "int8", scale=1, **options).data.all()


def threads_seen(client):
    """Tells apart the replicas that take calls, where each has another number of threads."""
    return {client.capabilities().threads for _ in range(4)}


def test_calls_get_past_a_frozen_replica_and_return_when_it_wakes(start_server):
    a, b = start_server("--threads=1"), start_server("--threads=2")
    tcp, unix = f"{a.address},{b.address}", f"{a.unix_address},{b.unix_address}"
    # One message that fills the socket, several, and shared memory with its side socket.
    cases = [(tcp, "stream", 4), (tcp, "stream", 400_000), (unix, "shared", 400_000)]
    cases += [(unix, "stream", 400_000), (unix, "stream", 2_000_000)]

    def get_past(client, elements):
        start = time.monotonic()
        convert(client, elements)
        convert(client, elements)
        assert threads_seen(client) == {2}
        assert time.monotonic() - start < 20

    with contextlib.ExitStack() as stack, ThreadPoolExecutor(len(cases)) as pool:
        clients = [stack.enter_context(qw.Client(address, lane=lane)) for address, lane, _ in cases]
        eventually(lambda: all(threads_seen(client) == {1, 2} for client in clients))
        with frozen(a):
            list(pool.map(get_past, clients, [elements for *_, elements in cases]))
        eventually(lambda: all(threads_seen(client) == {1, 2} for client in clients))


@pytest.mark.parametrize("connected", [False, True])
def test_at_most_one_call_times_out_on_a_frozen_replica(start_server, connected):
    a, b = start_server("--threads=1"), start_server("--threads=2")
    failures = []
    with qw.Client(f"{a.address},{b.address}") as client:
        eventually(lambda: not connected or threads_seen(client) == {1, 2})
        with frozen(a):
            for _ in range(8):
                try:
                    convert(client, timeout=2)
                except qw.Error as error:
                    failures.append(error.code)
    assert failures == [grpc.StatusCode.DEADLINE_EXCEEDED] * connected


def test_a_timeout_holds_while_a_frozen_servers_socket_is_full(start_server, tmp_path, monkeypatch):
    server = start_server()
    (tmp_path / "s").symlink_to(server.unix_address.removeprefix("unix:"))
    monkeypatch.chdir(tmp_path)
    with qw.Client("unix:s", lane="stream") as client:
        convert(client, 400_000)
        with frozen(server), pytest.raises(qw.Error) as caught:
            convert(client, 400_000, timeout=0.5)
        assert caught.value.code == grpc.StatusCode.DEADLINE_EXCEEDED
        convert(client, 400_000)


def test_a_call_to_this_machine_never_goes_to_a_proxy(server):
    code = "print([qw.Client(a, retries=0).cast([1], 'fp32').item() for a in sys.argv[1:]])"
    port = server.address.rpartition(":")[2]
    addresses = [server.address, f"localhost:{port}", f"dns:///127.0.0.1:{port}"]
    with socket.socket() as proxy:  # It refuses every connection.
        proxy.bind(("127.0.0.1", 0))
        env = {name: value for name, value in os.environ.items() if "proxy" not in name.lower()}
        env["http_proxy"] = f"http://127.0.0.1:{proxy.getsockname()[1]}"
        assert run_python(code, *addresses, server.unix_address, env=env) == f"{[1.0] * 4}\n"


def test_only_loopback_and_unix_addresses_count_as_this_machine():
    local = ["127.8.0.1:1", "[::1]:1", "[::ffff:127.0.0.1]:1", "0.0.0.0:1", "a.LOCALHOST.:1"]
    assert all(map(_is_local, [*local, "localhost", "ipv6:[::1]:1", "dns:localhost:1", "unix:/s"]))
    assert not any(map(_is_local, ["192.0.2.1:1", "localhost.example:1", "127.example:1"]))
