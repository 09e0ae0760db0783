"""The shared-memory lane."""

import contextlib
import socket
import threading
from pathlib import Path

import grpc
import numpy as np
import pytest
from calls import (
    MIB,
    Code,
    Region,
    Stream,
    assert_serving,
    convert,
    data_of,
    fails,
    floats,
    header,
    int8_bytes,
    metric,
    side_socket,
    stub_for,
    wait_for,
    whole,
)

from quantwire.v1 import quantizer_pb2 as pb

Request = pb.ConvertRequest
INVALID = Code.INVALID_ARGUMENT


@pytest.fixture(scope="module")
def stub(server):
    return stub_for(server.unix_address)


@pytest.fixture
def region(server):
    with contextlib.closing(Region(server, 128 * MIB)) as region:
        yield region


def in_place(region, x, room=None, **fields):
    """A request for all of `x`, with its result right after it."""
    output = region.span(x.nbytes, x.size if room is None else room)
    return Request(
        header=header(*x.shape, **fields), shared_data=region.put(x), shared_output=output
    )


@pytest.mark.parametrize("count", [0, 5, 16 * MIB + 30])
def test_both_methods_convert_within_a_region(stub, region, count):
    x = floats(count)
    for call in (lambda r: convert(stub, [r]), lambda r: [stub.Convert(r)]):
        region.put(np.zeros(count, np.int8), x.nbytes)
        replies = call(in_place(region, x))
        assert data_of(replies) == b""
        assert region.result(replies) == int8_bytes(x)
        assert [r.released for r in replies] == [False] * (len(replies) - 1) + [True]
        assert replies[-1].report.count == count


@pytest.mark.parametrize("room", [0, 1, 63, 1000, 99_999])
def test_what_does_not_fit_comes_back_as_data_and_nothing_is_written_past_the_span(
    stub, region, room
):
    x = floats(100_000)
    for call in (lambda r: convert(stub, [r]), lambda r: [stub.Convert(r)]):
        replies = call(in_place(region, x, room))
        assert region.result(replies) == int8_bytes(x)
        assert len(data_of(replies)) < x.size - room + 64
        assert not any(region.memory[x.nbytes + room : x.nbytes + x.size])


def test_a_ring_carries_a_tensor_cut_anywhere_with_computed_scales(stub, region):
    x = floats(500, 77)
    target = {"dtype": "int8", "axis": 0}
    data = np.frombuffer(x.tobytes(), np.uint8)
    stream = Stream(stub, Request(header=header(*x.shape, target=target)))
    result = b""
    for at in range(0, data.size, 10_001):
        slot = region.put(data[at : at + 10_001], 3)
        stream.send(Request(shared_data=slot, shared_output=region.span(20_001, 4000)))
        while not (reply := stream.read()).released:
            result += region.result([reply])
        result += region.result([reply])
    assert reply.report.count == x.size
    assert result == stub.Convert(whole(x, target=target)).data
    assert stream.finish() == []


def test_a_whole_tensor_in_shared_memory_is_not_held_to_the_group_span(stub, region):
    x = floats(9 * MIB)
    replies = convert(stub, [in_place(region, x, target={"dtype": "int8"})])
    assert region.result(replies) == int8_bytes(x, np.abs(x).max() / np.float32(127))


def test_observe_reads_shared_memory(stub, region):
    x = floats(1000)
    start = {"shape": [1000], "source": {"dtype": "float32"}}
    (reply,) = stub.Observe(iter([pb.ObserveRequest(header=start, shared_data=region.put(x, 1))]))
    assert (reply.statistics.max, reply.released, reply.report.count) == ([x.max()], True, 1000)


@pytest.mark.parametrize("field", ["shared_data", "shared_output"])
@pytest.mark.parametrize(
    ("offset", "size"),
    [
        (-1, 4),
        (0, -4),
        (128 * MIB - 3, 4),
        (128 * MIB + 1, 0),
        (2**63 - 1, 2**63 - 1),
        (4, 2**63 - 1),
    ],
)
def test_a_span_outside_its_region_is_refused(stub, region, field, offset, size):
    with fails(INVALID, field, str(offset), str(size), str(128 * MIB)):
        stub.Convert(Request(header=header(1), **{field: region.span(offset, size)}))


def test_input_may_not_overlap_output_or_come_on_both_lanes(stub, region):
    start = Request(header=header(100), shared_output=region.span(399, 100))
    with fails(INVALID, "shared_data", "overlaps", "shared_output"):
        convert(stub, [start, Request(shared_data=region.span(0, 400))])
    with fails(INVALID, "data", "shared_data"):
        stub.Convert(Request(header=header(2), data=bytes(4), shared_data=region.span(0, 4)))


def test_a_token_that_is_unknown_retired_or_closed_is_not_found(server, stub, region):
    request = in_place(region, floats(10))
    region.retire()
    with fails(Code.NOT_FOUND, "shared_data.token"):
        stub.Convert(request)
    request = in_place(region, floats(10))
    assert stub.Convert(request).report.count == 10
    region.connection.shutdown(socket.SHUT_WR)
    assert region.connection.recv(1) == b""
    with fails(Code.NOT_FOUND):
        stub.Convert(request)
    for token in (b"", bytes(16), region.ticket):
        with fails(Code.NOT_FOUND):
            stub.Convert(Request(header=header(1), shared_data={"token": token, "size": 4}))


def test_a_ticket_works_once_and_a_token_is_no_ticket(server, region):
    for secret in (region.ticket, region.token, bytes(16)):
        with side_socket(server) as connection:
            connection.sendall(secret)
            assert socket.recv_fds(connection, 16, 1)[:2] == (b"", [])


def test_a_region_cannot_be_resized(stub, region):
    for size in (0, 256 * MIB):
        with pytest.raises(PermissionError):
            region.file.truncate(size)
    assert region.result([stub.Convert(in_place(region, floats(9)))]) == int8_bytes(floats(9))


def test_rewriting_the_input_during_a_call_harms_only_that_result(stub, region):
    request = in_place(region, floats(1000, 1000), target={"dtype": "int8", "axis": 1})
    noise = [np.random.default_rng(seed).bytes(4_000_000) for seed in range(2)]
    done = threading.Event()

    def rewrite():
        while not done.is_set():
            for data in noise:
                region.memory[: len(data)] = data

    writer = threading.Thread(target=rewrite)
    writer.start()
    try:
        counts = [stub.Convert(request).report.count for _ in range(10)]
    finally:
        done.set()
        writer.join()
    assert counts == [1_000_000] * 10
    assert_serving(stub)


def test_once_a_token_is_retired_a_running_call_writes_no_more(start_server):
    server = start_server("--isa=scalar", "--threads=1")
    count = 64 * MIB
    with contextlib.closing(Region(server, 5 * count)) as region:
        source = {"dtype": "int8", "scale": [1], "zero_point": [1]}
        start = header(count, source=source, target={"dtype": "float32"})
        spans = {
            "shared_data": region.span(0, count),
            "shared_output": region.span(count, 4 * count),
        }
        stream = Stream(stub_for(server.unix_address), Request(header=start, **spans))
        stream.read()
        region.retire()
        samples = np.frombuffer(region.memory, np.float32, offset=count)[:: 64 * 1024]
        written = np.count_nonzero(samples)
        with contextlib.suppress(grpc.RpcError):
            stream.finish()
        assert np.count_nonzero(samples) == written
        assert stream.call.code() == (Code.OK if written == samples.size else Code.NOT_FOUND)


def test_regions_are_capped_counted_and_freed(start_server):
    server = start_server("--max-region-size=4MiB", "--max-shared-memory=6MiB", "--max-regions=2")
    stub = stub_for(server.unix_address)
    with fails(INVALID, "size", "0"):
        Region(server, 0)
    with fails(Code.RESOURCE_EXHAUSTED, "max_region_size", limit="max_region_size"):
        Region(server, 4 * MIB + 1)
    first = Region(server, 4 * MIB)
    with fails(Code.RESOURCE_EXHAUSTED, "max_shared_memory", limit="max_shared_memory"):
        Region(server, 3 * MIB)
    second = Region(server, MIB)
    with fails(Code.RESOURCE_EXHAUSTED, "max_regions", limit="max_regions"):
        Region(server, 1)

    stub.Convert(in_place(first, floats(100)))
    assert not any(second.memory[:500])
    assert metric(server, "quantwire_regions") == 2
    assert metric(server, "quantwire_region_bytes") == 5 * MIB
    assert metric(server, "quantwire_bytes_total", lane="shared", direction="in") == 400
    assert metric(server, "quantwire_bytes_total", lane="shared", direction="out") == 100
    first.close()
    second.close()
    wait_for(lambda: metric(server, "quantwire_region_bytes"), 0)


@pytest.mark.slow
def test_an_unused_ticket_and_a_silent_connection_expire(start_server):
    server = start_server()
    stub_for(server.unix_address).CreateRegion(pb.CreateRegionRequest(size=MIB))
    assert metric(server, "quantwire_regions") == 1
    with side_socket(server) as silent:
        assert silent.recv(1) == b""
    wait_for(lambda: metric(server, "quantwire_regions"), 0)


def test_there_are_no_regions_over_tcp_or_with_the_lane_off(server, start_server):
    request = pb.CreateRegionRequest(size=1)
    with fails(Code.FAILED_PRECONDITION, "Unix socket"):
        stub_for(server.address).CreateRegion(request)
    stub = stub_for(start_server("--max-region-size=0").unix_address)
    assert stub.GetCapabilities(pb.GetCapabilitiesRequest()).limits.max_region_size == 0
    with fails(Code.FAILED_PRECONDITION, "max_region_size"):
        stub.CreateRegion(request)


@pytest.mark.parametrize("size", [1, 2 * MIB, 5 * MIB + 1])
def test_the_server_maps_regions_where_it_can_use_their_huge_pages(start_server, size):
    server = start_server()
    with contextlib.ExitStack() as stack:
        for _ in range(3):
            stack.enter_context(contextlib.closing(Region(server, size)))
        maps = Path(f"/proc/{server.process.pid}/maps").read_text().splitlines()
    starts = [int(line.partition("-")[0], 16) for line in maps if "memfd:quantwire" in line]
    assert [start % (2 * MIB) for start in starts] == [0] * 3
