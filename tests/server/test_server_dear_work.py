"""Beside conversions that search for their scales, nothing else waits for long."""

import contextlib
import json
import os
import time
from pathlib import Path

import numpy as np
import pytest
from calls import (
    MIB,
    SANITIZED,
    TIMEOUT,
    Region,
    assert_serving,
    connect,
    floats,
    header,
    http_get,
    metric,
    stub_for,
    wait_for,
    whole,
)
from grpc_health.v1 import health_pb2, health_pb2_grpc

from quantwire.v1 import quantizer_pb2 as pb

# In scalar code, each of these calls takes a core for several seconds.
CALLS = 6
ROW = 4096
# Under a sanitizer the calls, and so each of their steps, take tens of times as long.
SECOND = 20 if SANITIZED else 1


def dear(rows):
    """The header of a tensor that has a byte for every four elements."""
    return header(
        rows,
        ROW,
        source={"dtype": "int2", "scale": [0.1]},
        target={"dtype": "q2_k"},
        importance=floats(ROW) ** 2,
        streamed=["importance"],
    )


def codes(rows):
    return np.random.default_rng(0).integers(256, size=rows * ROW // 4, dtype=np.uint8)


def unary(stub, region, number):
    request = pb.ConvertRequest(header=dear(3000), data=codes(3000).tobytes())
    return stub.Convert.future(request, timeout=TIMEOUT)


def shared(stub, region, number):
    spans = {
        "shared_data": region.put(codes(8192)),
        "shared_output": region.span((8 + 12 * number) * MIB, 12 * MIB),
    }
    return stub.ConvertStream(iter([pb.ConvertRequest(header=dear(8192), **spans)]), TIMEOUT)


def many(stub, region, number):
    # No tensor is dear by itself.
    source, target = {"dtype": "int2", "scale": [0.1]}, {"dtype": "iq4_xs"}
    tensor = pb.ConvertRequest(
        header=header(256, source=source, target=target), data=codes(1)[:64].tobytes()
    )
    return stub.ConvertMany.future(pb.ConvertManyRequest(tensors=[tensor] * 20_000), TIMEOUT)


def cpu_seconds(server):
    fields = Path(f"/proc/{server.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


@contextlib.contextmanager
def within_a_second():
    start = time.monotonic()
    yield
    assert time.monotonic() - start < SECOND


@pytest.fixture(
    params=[(unary, 1), (shared, 1), (shared, 2), (many, 1)],
    ids=lambda p: f"{p[0].__name__}-{p[1]}",
)
def busy(request, start_server):
    """A server whose threads all have dear work, and those calls."""
    begin, threads = request.param
    server = start_server(f"--threads={threads}", "--isa=scalar", "--shutdown-grace=0.1")
    with contextlib.closing(Region(server, (8 + 12 * CALLS) * MIB)) as region:
        stub = stub_for(server.unix_address)
        calls = [begin(stub, region, number) for number in range(CALLS)]
        wait_for(lambda: metric(server, "quantwire_streams"), CALLS)
        start = cpu_seconds(server)
        wait_for(lambda: cpu_seconds(server) > start + 0.1, True)
        yield server, calls
        for call in calls:
            call.cancel()


def test_probes_and_small_calls_answer_and_cancelled_work_stops(busy):
    server, calls = busy
    stub = stub_for(server.address)
    health = health_pb2_grpc.HealthStub(connect(server.address))
    for _ in range(3):
        with within_a_second():
            reply = health.Check(health_pb2.HealthCheckRequest(), timeout=TIMEOUT)
            assert reply.status == reply.SERVING
            assert [http_get(server, path)[0] for path in ("/livez", "/readyz")] == [200, 200]
        with within_a_second():
            assert_serving(stub)
        with within_a_second():
            # This one is dear too, so it has to be given a turn among the others.
            stub.Convert(whole(floats(4, ROW), target={"dtype": "q4_k"}), timeout=TIMEOUT)
    assert metric(server, "quantwire_streams") == CALLS

    with within_a_second():
        assert all(call.cancel() for call in calls)
        # A call keeps its place and its memory for as long as a thread works on it.
        wait_for(lambda: metric(server, "quantwire_streams"), 0)
    assert metric(server, "quantwire_buffered_bytes") == 0


def test_sigterm_ends_the_server_once_the_grace_is_over(busy):
    server, _ = busy
    with within_a_second():
        server.process.terminate()
        assert server.process.wait(TIMEOUT) == 0
    server.stop()
    assert json.loads(server.log[-1])["unfinished_calls"] == CALLS
