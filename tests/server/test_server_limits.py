"""Past a limit, a call is refused by the limit's name, and running streams are unharmed."""

import contextlib
import resource
import time

import numpy as np
import pytest
from calls import (
    MIB,
    SCALE,
    TIMEOUT,
    Code,
    Region,
    Stream,
    assert_serving,
    connect,
    convert,
    data_of,
    fails,
    floats,
    header,
    in_chunks,
    int8_bytes,
    memory_status,
    metric,
    skip_if_sanitized,
    stub_for,
    wait_for,
    whole,
)
from grpc_health.v1 import health_pb2, health_pb2_grpc

import quantwire as qw
from quantwire.v1 import quantizer_pb2 as pb

EXHAUSTED = Code.RESOURCE_EXHAUSTED


def open_streams(stub, x, count):
    """Streams that the server has admitted, and that have yet to send `x`."""
    streams = [Stream(stub, in_chunks(x)[0]) for _ in range(count)]
    for stream in streams:
        assert stream.read().HasField("header")
    return streams


def assert_unharmed(streams, x):
    for stream in streams:
        assert data_of(stream.finish(*in_chunks(x)[1:])) == int8_bytes(x)


def test_a_message_past_the_limit_is_refused(start_server):
    server = start_server("--max-message-size=1MiB")
    stub = stub_for(server.address)
    x = floats(1000)
    running = open_streams(stub, x, 1)
    with fails(EXHAUSTED, "max_message_size", str(MIB), limit="max_message_size"):
        convert(stub, [whole(floats(MIB // 4))])
    with fails(EXHAUSTED, "larger than max"):
        convert(stub, [whole(floats(MIB))])
    assert_unharmed(running, x)


def test_a_unary_reply_that_would_not_fit_is_refused(server):
    stub = stub_for(server.address)
    x = floats(4 * MIB - 200)
    assert stub.Convert(whole(x)).data == int8_bytes(x)
    with fails(EXHAUSTED, "ConvertStream", limit="max_reply_size"):
        stub.Convert(whole(floats(4 * MIB)))
    with fails(EXHAUSTED, "ConvertStream", limit="max_reply_size"):
        stub.Convert(whole(floats(MIB, 1), target={"dtype": "int8", "axis": 0}))


def test_calibrate_always_takes_as_many_groups_as_the_proto_promises(server):
    def calibrate(groups):
        statistics = {"min": [-1] * groups, "max": [0.01] * groups}
        target = {"dtype": "uint16", "axis": 0}
        request = pb.CalibrateRequest(statistics=statistics, target=target)
        return stub_for(server.address).Calibrate(request).encoding

    assert len(calibrate(131_072).scale) == 131_072
    with fails(EXHAUSTED, "131072", limit="max_reply_size"):
        calibrate(700_000)


def test_too_many_parameters_are_refused(start_server):
    stub = stub_for(start_server("--max-parameters=10").address)
    with fails(EXHAUSTED, "max_parameters", limit="max_parameters"):
        stub.Convert(whole(floats(2, 11), target={"dtype": "int8", "axis": 1, "scale": [1] * 11}))


def test_the_group_span_limits_only_a_tensor_that_comes_in_pieces(start_server):
    stub = stub_for(start_server("--max-group-span=64KiB").address)
    x = floats(500_000)
    with fails(EXHAUSTED, "max_group_span", limit="max_group_span"):
        convert(stub, in_chunks(x, target={"dtype": "int8"}))
    rows = floats(2, 250_000)
    start, *chunks = in_chunks(rows, rows.nbytes - 1, target={"dtype": "int8", "axis": 0})
    chunks[0].MergeFrom(start)
    with fails(EXHAUSTED, "65536", limit="max_group_span"):
        convert(stub, chunks)
    replies = convert(stub, [whole(x, target={"dtype": "int8"})])
    assert data_of(replies) == int8_bytes(x, np.abs(x).max() / np.float32(127))


def test_ten_times_the_stream_limit_is_refused_across_connections_while_health_answers(
    start_server,
):
    server = start_server("--max-streams=4")
    x = floats(1000)
    running = open_streams(stub_for(server.address), x, 4)
    stubs = [stub_for(server.address), stub_for(server.unix_address)]
    for extra in [Stream(stubs[i % 2], in_chunks(x)[0]) for i in range(36)]:
        with fails(EXHAUSTED, "max_streams", limit="max_streams"):
            extra.finish()
    health = health_pb2_grpc.HealthStub(connect(server.address))
    assert health.Check(health_pb2.HealthCheckRequest()).status == 1
    assert metric(server, "quantwire_streams") == 4
    assert_unharmed(running, x)
    assert_unharmed(open_streams(stubs[0], x, 4), x)
    wait_for(lambda: metric(server, "quantwire_refusals_total", reason="max_streams"), 36)


def test_a_tensor_that_memory_has_no_room_for_is_refused_at_its_header(start_server):
    server = start_server("--max-memory=48MiB")
    stub = stub_for(server.address)
    x = floats(2 * MIB)
    running = []
    with fails(EXHAUSTED, "max_memory", limit="max_memory", tensor=0):
        for _ in range(10):
            running += open_streams(stub, x, 1)
    assert len(running) >= 2
    assert 0 < metric(server, "quantwire_buffered_bytes") <= 48 * MIB
    assert_unharmed(running, x)
    wait_for(lambda: metric(server, "quantwire_buffered_bytes"), 0)


def test_a_header_that_would_swell_past_the_memory_limit_is_never_parsed(start_server):
    stub = stub_for(start_server("--max-memory=16MiB").address)
    with fails(EXHAUSTED, limit="max_memory"):
        stub.Convert(pb.ConvertRequest(header=header(*[1] * (2 * MIB))))
    x = floats(MIB // 2, 1)
    target = {"dtype": "int8", "axis": 0, "scale": [SCALE] * x.size}
    stub = stub_for(start_server("--max-memory=40MiB").address)
    assert stub.Convert(whole(x, target=target)).data == int8_bytes(x)


def test_a_failed_allocation_ends_its_call_and_no_other(start_server):
    server = start_server("--threads=1", "--max-memory=4GiB", "--max-group-span=1GiB")
    skip_if_sanitized()
    stub = stub_for(server.unix_address)
    x = floats(1000)
    running = open_streams(stub, x, 1)
    with contextlib.closing(Region(server, 256 * MIB)) as region:
        cap = memory_status(server, "VmSize") + 200 * MIB
        resource.prlimit(server.process.pid, resource.RLIMIT_AS, (cap, cap))
        # With one scale to compute, all of the tensor is held back.
        start = pb.ConvertRequest(header=header(128 * MIB, target={"dtype": "int8"}))
        half = pb.ConvertRequest(shared_data=region.span(0, 256 * MIB))
        for _ in range(3):
            with fails(EXHAUSTED, "no memory", tensor=0):
                convert(stub, [start, half, half])
    assert_unharmed(running, x)
    assert_serving(stub)
    wait_for(lambda: metric(server, "quantwire_refusals_total", reason="out_of_memory"), 3)
    wait_for(lambda: metric(server, "quantwire_buffered_bytes"), 0)


@pytest.mark.parametrize("spare", [1, 3, 6, 12])
def test_the_first_call_on_several_threads_may_come_when_memory_is_short(start_server, spare):
    # Those MiB are too few to start a thread pool, or only to give its thread a stack.
    server, x = start_server("--threads=2"), floats(MIB)
    skip_if_sanitized()
    stub = stub_for(server.unix_address)
    with contextlib.closing(Region(server, 5 * MIB)) as region:
        spans = {"shared_data": region.put(x), "shared_output": region.span(4 * MIB, MIB)}
        request = pb.ConvertRequest(header=header(MIB), **spans)
        assert_serving(stub)
        _, most = resource.prlimit(server.process.pid, resource.RLIMIT_AS)
        cap = memory_status(server, "VmSize") + spare * MIB
        resource.prlimit(server.process.pid, resource.RLIMIT_AS, (cap, most))
        assert stub.Convert.future(request, timeout=TIMEOUT).code() in (Code.OK, EXHAUSTED)
        resource.prlimit(server.process.pid, resource.RLIMIT_AS, (most, most))
        assert region.result([stub.Convert(request, timeout=TIMEOUT)]) == int8_bytes(x)


def test_a_stream_between_tensors_holds_no_memory(start_server):
    server = start_server()
    stream = Stream(stub_for(server.address), whole(floats(MIB)))
    stream.read_to_report()
    wait_for(lambda: metric(server, "quantwire_buffered_bytes"), 0)
    assert stream.finish() == []


@pytest.mark.parametrize("sent", [0, 1, 2], ids=["no header", "no data", "half the data"])
def test_an_idle_stream_times_out(start_server, sent):
    stub = stub_for(start_server("--idle-timeout=0.2").address)
    stream = Stream(stub, *in_chunks(floats(100), 200)[:sent])
    with fails(Code.DEADLINE_EXCEEDED, "idle_timeout", limit="idle_timeout"):
        list(stream.call)
    stream.cancel()


def test_a_slow_stream_that_keeps_sending_outlasts_the_idle_timeout(start_server):
    stream = Stream(stub_for(start_server("--idle-timeout=1.5").address))
    x = floats(20)
    for request in in_chunks(x, 4):
        stream.send(request)
        time.sleep(0.1)
    assert data_of(stream.finish()) == int8_bytes(x)


@pytest.mark.parametrize(
    ("source", "row_bytes"), [("q4_0", 576), ("int4", 512), ("int2", 256), ("bit", 128)]
)
def test_a_slice_of_a_packed_type_is_converted_within_the_budget(start_server, source, row_bytes):
    server = start_server("--max-memory=64MiB")
    skip_if_sanitized()
    rows = 20 * MIB // row_bytes
    size, output_size = rows * row_bytes, (rows - 1) * 1024
    encoding = {"dtype": source, "scale": [1] if source.startswith("int") else []}
    start = header(
        rows, 1024, source=encoding, target={"dtype": "int8"}, begin=[1, 0], size=[rows - 1, 1024]
    )
    with contextlib.closing(Region(server, size + output_size)) as region:
        request = pb.ConvertRequest(
            header=start,
            shared_data=region.span(0, size),
            shared_output=region.span(size, output_size),
        )
        before = memory_status(server, "VmHWM")
        assert convert(stub_for(server.unix_address), [request])[-1].report.count == output_size
        assert memory_status(server, "VmHWM") - before < size + output_size + 16 * MIB


def test_a_tensor_whose_held_input_could_never_fit_takes_two_passes(start_server):
    server = start_server("--max-memory=24MiB")
    x = floats(6 * MIB)
    with fails(EXHAUSTED, "max_memory", limit="max_group_span"):
        convert(stub_for(server.address), in_chunks(x, target={"dtype": "int8"}))
    with qw.Client(server.address) as client:
        codes = client.quantize(x, "int8").data
    assert codes.tobytes() == int8_bytes(x, np.abs(x).max() / np.float32(127))
