"""Health, metrics and logs."""

import contextlib
import ctypes
import fcntl
import json
import os
import socket
import subprocess
import types

import numpy as np
import pytest
from calls import (
    MIB,
    TIMEOUT,
    Code,
    Region,
    Stream,
    assert_serving,
    connect,
    convert,
    fails,
    floats,
    header,
    http_get,
    in_chunks,
    metric,
    stub_for,
    threads,
    wait_for,
    whole,
)
from grpc_health.v1 import health_pb2, health_pb2_grpc

from quantwire.v1 import quantizer_pb2 as pb

Health = health_pb2.HealthCheckResponse


def test_probes_answer_over_http(server):
    assert http_get(server, "/livez") == (200, "ok\n")
    assert http_get(server, "/readyz?verbose") == (200, "ok\n")
    assert http_get(server, "/other")[0] == 404


@contextlib.contextmanager
def frozen(thread_ids):
    """Stops these threads of a child, as a debugger does."""
    ptrace = ctypes.CDLL(None, use_errno=True).ptrace
    seize, interrupt, detach, any_thread = 0x4206, 0x4207, 17, 0x40000000
    with contextlib.ExitStack() as stack:
        for thread in thread_ids:
            assert ptrace(seize, thread, None, None) == 0, os.strerror(ctypes.get_errno())
            ptrace(interrupt, thread, None, None)
            os.waitpid(thread, any_thread)
            stack.callback(ptrace, detach, thread, None, None)
        yield


def test_probes_fail_for_as_long_as_no_thread_serves_calls(start_server):
    idle, server = start_server(), start_server()
    wait_for(lambda: http_get(server, "/livez")[0], 200)
    with frozen(key for key, name in threads(server).items() if name == "quantwire-calls"):
        wait_for(lambda: http_get(server, "/livez")[0], 503)
        assert http_get(server, "/readyz")[0] == 503
        assert metric(server, "quantwire_ready") == 0
    assert http_get(idle, "/livez")[0] == 200
    wait_for(lambda: http_get(server, "/livez")[0], 200)
    assert_serving(stub_for(server.address))
    server.stop()
    assert [json.loads(line)["event"] for line in server.log][1:3] == ["stalled", "resumed"]


def test_grpc_health_knows_the_server_and_its_service_only(server):
    health = health_pb2_grpc.HealthStub(connect(server.address))
    for service in ("", "quantwire.v1.Quantizer"):
        assert health.Check(health_pb2.HealthCheckRequest(service=service)).status == Health.SERVING
    unknown = health_pb2.HealthCheckRequest(service="other")
    with fails(Code.NOT_FOUND, "other"):
        health.Check(unknown)
    watch = health.Watch(unknown)
    assert next(watch).status == Health.SERVICE_UNKNOWN
    watch.cancel()


@pytest.mark.parametrize(
    "bad",
    [
        b"\x16\x03\x01 not http\r\n\r\n",
        b"GET /livez HTTP/1.1\r\nX: " + b"x" * 20_000 + b"\r\n\r\n",
        b"POST /livez HTTP/1.1\r\nContent-Length: 999999999999\r\n\r\n",
    ],
    ids=["garbage", "long header", "long body"],
)
def test_probes_answer_beside_slow_and_malformed_requests(server, bad):
    host, port = server.http.split(":")
    with contextlib.ExitStack() as stack:
        first, *slow = (
            stack.enter_context(socket.create_connection((host, port), TIMEOUT)) for _ in range(100)
        )
        for connection in slow:
            connection.sendall(b"GET /livez HTTP/1.1\r\nHo")
        first.sendall(bad)
        assert first.recv(12)[-3:] in (b"400", b"413", b"501")
        assert http_get(server, "/readyz")[0] == 200
        # The probe did not wait for these to time out.
        slow[0].sendall(b"st: x\r\n\r\n")
        assert slow[0].recv(12) == b"HTTP/1.1 200"


@pytest.mark.parametrize("threads", [1, 2])
def test_probes_and_small_calls_answer_while_every_thread_converts(start_server, threads):
    server = start_server(f"--threads={threads}")
    with contextlib.closing(Region(server, 40 * MIB)) as region:
        # Or the first stream's page faults would count as its share of the time, for seconds.
        region.put(np.ones(40 * MIB, np.uint8))
        pieces = [
            pb.ConvertRequest(
                shared_data=region.span(0, 16 * MIB), shared_output=region.span(at * MIB, 4 * MIB)
            )
            for at in range(16, 40, 4)
        ]
        stub = stub_for(server.unix_address)
        endless = [
            Stream(stub, pb.ConvertRequest(header=header(1 << 50)), *[piece] * 100_000)
            for piece in pieces
        ]
        for stream in endless:
            while not stream.read().released:
                pass
        health = health_pb2_grpc.HealthStub(connect(server.address))
        assert (
            health.Check(health_pb2.HealthCheckRequest(), timeout=TIMEOUT).status == Health.SERVING
        )
        assert http_get(server, "/readyz")[0] == 200
        assert_serving(stub_for(server.address))
        assert all(stream.call.is_active() for stream in endless)
        for stream in endless:
            stream.cancel()


def test_metrics_count_calls_elements_bytes_and_clipping(start_server):
    server = start_server("--isa=scalar")
    stub = stub_for(server.address)
    x = np.array([0, 9, 9, -9, np.nan], np.float32)
    stub.Convert(whole(x))
    convert(stub, in_chunks(x, 10))
    stub.Convert(
        whole(
            np.zeros(7, np.uint8),
            source={"dtype": "uint8", "scale": [1]},
            target={"dtype": "float16"},
        )
    )
    with fails(Code.INVALID_ARGUMENT):
        stub.Convert(pb.ConvertRequest())
    cancelled = Stream(stub, in_chunks(x)[0])
    cancelled.read()
    cancelled.cancel()

    wait_for(lambda: metric(server, "grpc_server_handling_seconds_count"), 5)
    quantize = {"operation": "quantize", "dtype": "int8", "profile": "onnx"}
    for name, labels, value in [
        ("grpc_server_started_total", {"grpc_method": "Convert", "grpc_type": "unary"}, 3),
        ("grpc_server_handled_total", {"grpc_code": "OK"}, 3),
        ("grpc_server_handled_total", {"grpc_code": "InvalidArgument"}, 1),
        ("grpc_server_handled_total", {"grpc_code": "Canceled"}, 1),
        ("grpc_server_msg_received_total", {"grpc_method": "ConvertStream"}, 4),
        ("grpc_server_msg_sent_total", {"grpc_method": "Convert"}, 2),
        ("quantwire_tensors_total", quantize, 2),
        ("quantwire_elements_total", quantize, 10),
        ("quantwire_clipped_total", {"side": "high", **quantize}, 4),
        ("quantwire_clipped_total", {"side": "low", **quantize}, 2),
        ("quantwire_nan_total", quantize, 2),
        ("quantwire_bytes_total", {"direction": "in", "lane": "stream", **quantize}, 40),
        (
            "quantwire_bytes_total",
            {"direction": "out", "operation": "dequantize", "dtype": "uint8"},
            14,
        ),
        ("quantwire_build_info", {"isa": "scalar"}, 1),
        ("quantwire_ready", {}, 1),
        ("quantwire_limit", {"limit": "max_streams"}, 256),
    ]:
        assert metric(server, name, **labels) == value, (name, labels)
    assert metric(server, "process_resident_memory_bytes") > MIB
    assert metric(server, "process_cpu_seconds_total") > 0


def test_overflows_are_counted_and_labels_are_canonical_names(start_server):
    server = start_server()
    stub = stub_for(server.address)
    x = np.float32([70_000, -70_000, np.inf, 1])
    for name in ("float16", "FP16", "Half"):
        assert stub.Convert(whole(x, target={"dtype": name})).report.overflow_count == 2
    assert metric(server, "quantwire_overflow_total", operation="cast", dtype="float16") == 6

    source = {"dtype": "INT8", "profile": "ORT", "scale": [1]}
    stub.Convert(whole(np.int8([1]), source=source, target={"dtype": "float32"}))
    observation = pb.ObserveRequest(header={"shape": [1], "source": source}, data=b"1")
    list(stub.Observe(iter([observation])))
    assert metric(server, "quantwire_tensors_total", dtype="int8", profile="onnx") == 2


def test_a_clients_text_reaches_no_label_and_breaks_no_log_line(start_server):
    server = start_server("--log-level=debug")
    stub = stub_for(server.address)
    text = 'odd"\n\x1b[2J'
    x = np.frombuffer(b"DATADATA", np.float32)
    with fails(Code.INVALID_ARGUMENT):
        stub.Convert(whole(x, target={"dtype": text}))
    with fails(Code.INVALID_ARGUMENT):
        start = {"shape": [2], "source": {"dtype": "float32", "profile": text}}
        list(stub.Observe(iter([pb.ObserveRequest(header=start, data=x.tobytes())])))
    with fails(Code.UNIMPLEMENTED):
        connect(server.address).unary_unary("/odd/odd")(b"")
    wait_for(lambda: metric(server, "grpc_server_handled_total"), 3)
    assert "odd" not in http_get(server, "/metrics")[1]

    server.stop()
    events = [json.loads(line)["event"] for line in server.log]
    assert events.count("call_failed") == 3
    assert not any("DATA" in line or "\x1b" in line for line in server.log)


def test_a_flood_of_refusals_is_counted_in_full_but_logged_in_part(start_server):
    server = start_server("--max-streams=1")
    stub = stub_for(server.address)
    running = Stream(stub, in_chunks(floats(1))[0])
    running.read()
    for call in [stub.Convert.future(whole(floats(1))) for _ in range(500)]:
        assert call.code() == Code.RESOURCE_EXHAUSTED
    wait_for(lambda: metric(server, "quantwire_refusals_total"), 500)
    running.cancel()
    server.stop()
    lines = [json.loads(line) for line in server.log]
    logged = [line["time"][:19] for line in lines if line["event"] == "call_refused"]
    assert max(map(logged.count, logged)) <= 50
    assert len(logged) + sum(line.get("dropped_lines", 0) for line in lines) >= 500


@pytest.fixture
def unread(bin_dir):
    """A server whose standard error is a full pipe, with lines waiting behind it."""
    flags = ["--listen=127.0.0.1:0", "--http-listen=127.0.0.1:0", "--log-level=debug"]
    command = [bin_dir / "quantwire-server", "--exit-with-stdin", *flags]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            while (line := json.loads(process.stderr.readline()))["event"] != "listening":
                pass
            fcntl.fcntl(process.stderr, fcntl.F_SETPIPE_SZ, 4096)
            stub = stub_for(line["addresses"][0])
            for _ in range(300):
                with fails(Code.INVALID_ARGUMENT):
                    stub.Convert(whole(floats(1), target={"dtype": "x" * 50}), timeout=10)
            yield types.SimpleNamespace(process=process, http=line["http"], stub=stub)
        finally:
            process.kill()


def test_a_log_that_nobody_reads_holds_up_no_call_and_no_exit(unread):
    assert_serving(unread.stub)
    assert http_get(unread, "/livez")[0] == 200
    unread.process.terminate()
    assert unread.process.wait(10) == 0


def test_a_log_that_is_read_again_accounts_for_every_line(unread):
    dropped = metric(unread, "quantwire_dropped_log_lines_total")
    unread.process.terminate()
    lines = [json.loads(line) for line in unread.process.stderr]
    assert 0 < dropped <= sum(line.get("dropped_lines", 0) for line in lines)
    written = sum(line["event"] == "call_failed" for line in lines)
    assert written + sum(line.get("dropped_lines", 0) for line in lines) >= 300
