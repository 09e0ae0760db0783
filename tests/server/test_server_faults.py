"""After a client's fault the next request succeeds, and the server holds what it held before."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
from collections import Counter

import grpc
import pytest
import stalled_client
from calls import (
    CONVERT_STREAM,
    MIB,
    TIMEOUT,
    Code,
    Stream,
    assert_serving,
    connect,
    convert,
    data_of,
    fails,
    floats,
    in_chunks,
    int8_bytes,
    metric,
    stub_for,
    threads,
    wait_for,
)

from quantwire.v1 import quantizer_pb2 as pb

HELD = ["quantwire_streams", "quantwire_buffered_bytes", "quantwire_regions", "process_open_fds"]


def most_threads(name, before):
    """The server's own threads are fixed. Each of gRPC's pools adds one when all of its threads are
    busy, and keeps it: the executor up to twice the CPUs, and the timers' hardly ever."""
    if name.startswith("quantwire"):
        return before
    return 2 * os.cpu_count() if name.startswith("default-exec") else before + 3


@pytest.fixture
def start_watched(start_server):
    """Starts a server and a stub, and checks after the test that the server has recovered."""
    watched = []

    def start(*flags):
        server = start_server("--threads=1", *flags)
        stub = stub_for(server.unix_address)
        convert(stub, in_chunks(floats(MIB)))
        wait_for(lambda: metric(server, "quantwire_buffered_bytes"), 0)
        watched.append((server, stub, held(server), Counter(threads(server).values())))
        return server, stub

    def held(server):
        return {name: metric(server, name) for name in HELD}

    yield start
    ((server, stub, before, pools),) = watched
    assert_serving(stub)
    wait_for(lambda: held(server), before)
    for name, count in Counter(threads(server).values()).items():
        assert count <= most_threads(name, pools[name]), name


@contextlib.contextmanager
def client_process(server):
    command = [sys.executable, stalled_client.__file__, server.unix_address]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as client:
        try:
            assert client.stdout.readline() == b"stalled\n"
            wait_for(lambda: metric(server, "grpc_server_started_total"), 2 + stalled_client.POINTS)
            yield client
        finally:
            client.kill()


def test_a_client_that_is_killed_at_any_point_leaves_nothing(start_watched):
    server, _ = start_watched()
    with client_process(server):
        assert metric(server, "quantwire_streams") == stalled_client.POINTS
        assert metric(server, "quantwire_regions") == 1


def test_a_client_that_freezes_at_any_point_is_timed_out(start_watched):
    server, _ = start_watched("--idle-timeout=1")
    with client_process(server) as client:
        client.send_signal(signal.SIGSTOP)
        wait_for(lambda: metric(server, "quantwire_streams"), 0)
        wait_for(lambda: metric(server, "quantwire_buffered_bytes"), 0)


def test_a_client_that_freezes_does_not_hold_the_exit_up(start_server):
    server = start_server("--shutdown-grace=0.2")
    stub_for(server.address).GetCapabilities(pb.GetCapabilitiesRequest())
    with client_process(server) as client:
        client.send_signal(signal.SIGSTOP)
        assert server.stop() == 0


def test_a_client_that_cancels_at_any_point_leaves_nothing(start_watched):
    server, stub = start_watched()
    streams = stalled_client.open_at_each_point(stub)
    wait_for(lambda: metric(server, "quantwire_streams"), len(streams))
    for stream in streams:
        stream.cancel()
    wait_for(
        lambda: metric(server, "grpc_server_handled_total", grpc_code="Canceled"), len(streams)
    )


def test_a_client_that_stalls_or_never_reads_is_stopped_and_then_timed_out(start_watched):
    server, stub = start_watched("--idle-timeout=1")
    streams = stalled_client.open_at_each_point(stub)
    assert_serving(stub)
    wait_for(
        lambda: metric(server, "quantwire_refusals_total", reason="idle_timeout"), len(streams)
    )
    assert metric(server, "quantwire_bytes_total", direction="out") < 200 * MIB
    for stream in streams:
        with fails(Code.DEADLINE_EXCEEDED, "idle_timeout"):
            stream.finish()


def test_deadlines_that_pass_at_any_moment_leave_nothing(start_watched):
    _, stub = start_watched()
    requests = in_chunks(floats(2 * MIB))
    codes = set()
    for milliseconds in range(1, 40):
        call = stub.ConvertStream(iter(requests * 100), timeout=milliseconds / 2000)
        with contextlib.suppress(grpc.RpcError):
            list(call)
        codes.add(call.code())
    assert Code.DEADLINE_EXCEEDED in codes


def test_ten_times_the_stream_limit_leaves_nothing(start_watched):
    server, stub = start_watched("--max-streams=5")
    streams = [Stream(stub, *in_chunks(floats(MIB))[:2]) for _ in range(50)]
    wait_for(lambda: metric(server, "quantwire_refusals_total", reason="max_streams"), 45)
    for stream in streams:
        stream.cancel()
    wait_for(lambda: metric(server, "quantwire_streams"), 0)


@pytest.mark.parametrize("port", ["address", "http"])
def test_connections_that_send_nonsense_or_stop_short_leave_nothing(start_watched, port):
    server, _ = start_watched()
    preface = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
    for sent in (b"", b"GET /li", b"\xff" * 999, preface, preface + b"\xff" * 999):
        with socket.create_connection(getattr(server, port).split(":")) as connection:
            connection.sendall(sent)


@pytest.mark.slow
def test_a_silent_http_connection_is_closed(start_watched):
    server, _ = start_watched()
    with socket.create_connection(server.http.split(":"), TIMEOUT) as connection:
        connection.sendall(b"GET /li")
        assert connection.recv(1) == b""


@pytest.mark.slow
def test_a_message_of_a_gibibyte_is_refused_and_harms_no_other_stream(start_watched):
    server, stub = start_watched()
    x = floats(1000)
    start, rest = in_chunks(x)
    running = Stream(stub, start)
    running.read()
    with connect(server.address) as channel, fails(Code.RESOURCE_EXHAUSTED):
        list(channel.stream_stream(CONVERT_STREAM)(iter([bytes(1024 * MIB)])))
    assert data_of(running.finish(rest)) == int8_bytes(x)
