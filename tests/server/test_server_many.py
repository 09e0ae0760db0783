"""ConvertMany."""

import contextlib

import pytest
from calls import (
    TIMEOUT,
    Code,
    Region,
    connect,
    fails,
    floats,
    header,
    int8_bytes,
    metric,
    stub_for,
    wait_for,
    whole,
)

from quantwire.v1 import quantizer_pb2 as pb


def convert_many(stub, tensors):
    return list(stub.ConvertMany(pb.ConvertManyRequest(tensors=tensors), timeout=TIMEOUT).results)


def test_each_result_is_that_of_a_convert(server):
    stub = stub_for(server.address)
    tensors = [
        whole(floats(5, 7)),
        whole(floats(0)),
        whole(floats()),
        whole(floats(300, 1000), target={"dtype": "uint4", "axis": 1}),
        whole(floats(64, 256), target={"dtype": "q4_k"}),
        whole(floats(9) * 1e5, target={"dtype": "float16"}),
        whole(floats(6, 6), begin=[1, 2], size=[3, 3], measure_error=True),
    ] * 3
    assert convert_many(stub, tensors) == [stub.Convert(tensor) for tensor in tensors]
    assert convert_many(stub, []) == []


def test_a_tensor_of_the_list_may_lie_in_shared_memory(server):
    x = floats(1000)
    with contextlib.closing(Region(server, 8192)) as region:
        spans = {"shared_data": region.put(x), "shared_output": region.span(4096, 1000)}
        tensors = [whole(x), pb.ConvertRequest(header=header(1000), **spans)]
        results = convert_many(stub_for(server.unix_address), tensors)
        assert [region.result([result]) for result in results] == [int8_bytes(x)] * 2


@pytest.mark.parametrize(
    ("bad", "word"),
    [
        (whole(floats(3), target={"dtype": "int7"}), "int7"),
        (pb.ConvertRequest(header=header(3), data=bytes(11)), "11 bytes"),
        (pb.ConvertRequest(header=header(3), data=bytes(13)), "13 bytes"),
        (pb.ConvertRequest(), "header"),
    ],
    ids=["type", "short", "long", "empty"],
)
def test_an_error_gives_its_tensors_position(server, bad, word):
    good = whole(floats(3))
    with fails(Code.INVALID_ARGUMENT, word, tensor=2):
        convert_many(stub_for(server.address), [good, good, bad, good])


def test_unknown_fields_are_passed_over_and_a_cut_list_is_refused(server):
    call = connect(server.address).unary_unary("/quantwire.v1.Quantizer/ConvertMany")
    one = pb.ConvertManyRequest(tensors=[whole(floats(3))]).SerializeToString()
    assert call(one + b"\x10\x01\x1a\x02ab" + one) == call(one) * 2
    for cut in range(1, len(one)):
        with fails(Code.INVALID_ARGUMENT, "do not parse"):
            call(one + one[:cut])


def test_the_limits_hold_for_the_whole_list(start_server):
    tensor = whole(floats(16_384))
    growing = pb.ConvertRequest(
        header=header(65_536, source={"dtype": "bit"}, target={"dtype": "float32"}),
        data=bytes(8192),
    )
    for flag, tensors, limit in (
        ("--max-message-size=1MiB", [tensor] * 17, "max_message_size"),
        ("--max-memory=4MiB", [tensor] * 64, "max_memory"),
        ("--max-memory=4MiB", [growing] * 12, "max_memory"),
        ("--max-memory=1GiB", [growing] * 16, "max_reply_size"),
    ):
        server = start_server(flag)
        stub = stub_for(server.address)
        with fails(Code.RESOURCE_EXHAUSTED, limit=limit):
            convert_many(stub, tensors)
        assert len(convert_many(stub, tensors[:2])) == 2
        wait_for(lambda server=server: metric(server, "quantwire_buffered_bytes"), 0)


def test_the_metrics_count_each_tensor_of_a_call_that_succeeds(start_server):
    server = start_server()
    stub, tensors = stub_for(server.address), [whole(floats(10)), whole(floats(5) + 100)]
    with fails(Code.INVALID_ARGUMENT):
        convert_many(stub, [*tensors, pb.ConvertRequest()])
    convert_many(stub, tensors)
    totals = [metric(server, f"quantwire_{name}_total") for name in ("tensors", "elements")]
    assert totals == [2, 15]
    assert metric(server, "quantwire_clipped_total", side="high") == 5
    assert metric(server, "grpc_server_started_total", grpc_method="ConvertMany") == 2
