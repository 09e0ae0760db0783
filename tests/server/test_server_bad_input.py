"""Bad requests get an error that lets their sender mend them, and the server keeps serving."""

import math

import grpc
import numpy as np
import pytest
from calls import Code, assert_serving, connect, convert, fails, floats, header, stub_for, whole

from quantwire.v1 import quantizer_pb2 as pb

Request = pb.ConvertRequest


@pytest.fixture
def stub(server):
    stub = stub_for(server.address)
    yield stub
    assert_serving(stub)


def int8(**fields):
    return {"target": {"dtype": "int8", "scale": [1], **fields}}


BAD_HEADERS = {
    "zero scale": (header(2, 3, **int8(scale=[0])), ["target.scale", "0", "finite"]),
    "NaN scale": (header(2, 3, **int8(scale=[math.nan])), ["target.scale", "nan", "finite"]),
    "infinite scale": (header(2, 3, **int8(scale=[math.inf])), ["target.scale", "inf", "finite"]),
    "zero point": (header(2, 3, **int8(zero_point=[200])), ["target.zero_point", "200", "127"]),
    "scale count": (header(2, 3, **int8(axis=1, scale=[1, 2])), ["target.scale", "2", "3"]),
    "axis": (header(2, 3, **int8(axis=5)), ["target.axis", "5"]),
    "slice": (header(2, 3, begin=[0, 2], size=[2, 7]), ["size", "7", "3"]),
    "overflow": (header(1 << 40, 1 << 40), ["shape", str(1 << 40)]),
    "negative length": (header(2, -3), ["shape", "-3"]),
    "rank": (header(*[1] * 9), ["shape", "9", "8"]),
    "type": (header(2, 3, **int8(dtype="int7")), ["target.dtype", "int7", "int16"]),
    "no source": (header(2, 3, source={}), ["source.dtype", "float32"]),
    "profile": (header(2, 3, **int8(profile="onyx")), ["target.profile", "onyx", "onnx"]),
}


@pytest.mark.parametrize("case", BAD_HEADERS)
def test_a_bad_header_is_refused_with_field_value_and_what_is_allowed(stub, case):
    bad, words = BAD_HEADERS[case]
    request = Request(header=bad, data=bytes(24))
    with fails(Code.INVALID_ARGUMENT, *words, tensor=0):
        stub.Convert(request)
    with fails(Code.INVALID_ARGUMENT, *words, tensor=2):
        convert(stub, [whole(floats(3)), whole(floats(0)), request])


BAD_SEQUENCES = {
    "data first": ([Request(data=b"1234")], ["data", "header"]),
    "parameters first": ([Request(target_parameters={"scale": [1]})], ["parameter", "header"]),
    "too few bytes": ([Request(header=header(6), data=bytes(23))], ["data", "23", "24"]),
    "too many bytes": ([Request(header=header(6), data=bytes(25))], ["data", "25", "24"]),
    "a header's word alone": ([Request(header=header(1 << 50))], ["data", str(4 << 50)]),
}


@pytest.mark.parametrize("case", BAD_SEQUENCES)
def test_bytes_that_do_not_match_the_header_never_get_a_report(stub, case):
    requests, words = BAD_SEQUENCES[case]
    with fails(Code.INVALID_ARGUMENT, "header" if "first" in case else words[-1]):
        stub.Convert(requests[0])
    with fails(Code.INVALID_ARGUMENT, *words, tensor=0):
        for reply in stub.ConvertStream(iter(requests)):
            assert not reply.HasField("report")


def test_a_header_before_the_last_tensor_is_whole_is_refused(stub):
    with fails(Code.INVALID_ARGUMENT, "24", tensor=0):
        convert(stub, [Request(header=header(6), data=bytes(8)), whole(floats(6))])


def test_bytes_after_a_whole_tensor_are_refused(stub):
    with fails(Code.INVALID_ARGUMENT, "data", "header", tensor=1):
        convert(stub, [whole(floats(6)), Request(data=b"x")])


def test_a_scale_that_turns_invalid_deep_in_a_stream_is_refused(stub):
    start = header(3, 4, target={"dtype": "int8", "axis": 0}, streamed=["target.scale"])
    rows = [Request(target_parameters={"scale": [s]}, data=bytes(16)) for s in (1, 1, 0)]
    with fails(Code.INVALID_ARGUMENT, "target.scale", tensor=0):
        convert(stub, [Request(header=start), *rows])


def test_observe_and_calibrate_check_their_input_too(stub):
    start = {"shape": [6], "source": {"dtype": "float32"}}
    for request, word in [
        (pb.ObserveRequest(data=b"1234"), "header"),
        (pb.ObserveRequest(header=start, data=bytes(23)), "24"),
        (pb.ObserveRequest(header=start, data=bytes(25)), "24"),
        (pb.ObserveRequest(header={**start, "axis": 3}), "axis"),
    ]:
        with fails(Code.INVALID_ARGUMENT, word, tensor=0):
            list(stub.Observe(iter([request])))
    with fails(Code.INVALID_ARGUMENT, "method", "guess", "minmax"):
        fields = {"statistics": {"min": [0], "max": [1]}, "target": {"dtype": "int8"}}
        stub.Calibrate(pb.CalibrateRequest(method="guess", **fields))


@pytest.mark.parametrize("method", ["Convert", "ConvertStream", "Observe", "Calibrate"])
@pytest.mark.parametrize("garbage", [b"\xff\xff\xff", b"\x2a\x7fshort", b"\x0a\x02\x0a\x05", b"\0"])
def test_bytes_that_do_not_parse_are_an_error_and_not_a_clean_end(server, stub, method, garbage):
    call = connect(server.address).stream_stream(f"/quantwire.v1.Quantizer/{method}")
    with fails(Code.INVALID_ARGUMENT, "do not parse"):
        list(call(iter([garbage])))


def test_a_call_needs_a_method_and_a_request(server, stub):
    channel = connect(server.address)
    with fails(Code.UNIMPLEMENTED, "Quantize"):
        channel.unary_unary("/quantwire.v1.Quantizer/Quantize")(b"")
    with fails(Code.INVALID_ARGUMENT, "without a request"):
        channel.stream_unary("/quantwire.v1.Quantizer/Convert")(iter([]))
    with fails(Code.INVALID_ARGUMENT, "header"):
        stub.Convert(Request())


def test_an_error_that_quotes_a_long_name_still_arrives(stub):
    with fails(Code.INVALID_ARGUMENT, "target.dtype"):
        stub.Convert(whole(floats(1), target={"dtype": "語" * 100_000}))


def test_compressed_requests_are_refused(stub):
    with fails(Code.UNIMPLEMENTED, "gzip"):
        stub.Convert(whole(np.zeros(1000, np.float32)), compression=grpc.Compression.Gzip)


def test_importance_and_its_name_in_streamed_come_together(server):
    stub = stub_for(server.address)
    x, target = floats(2, 32), {"dtype": "q4_0"}
    with fails(Code.INVALID_ARGUMENT, "streamed must name it"):
        stub.Convert(whole(x, target=target, importance=[1] * 32))
    with fails(Code.INVALID_ARGUMENT, "the header has none"):
        stub.Convert(whole(x, target=target, streamed=["importance"]))


def test_a_normalization_and_its_name_in_streamed_come_together(server):
    stub, x = stub_for(server.address), floats(2, 32)
    with fails(Code.INVALID_ARGUMENT, "streamed must name it"):
        stub.Convert(whole(x, normalization={"unit_length": True}))
    with fails(Code.INVALID_ARGUMENT, "the header has none"):
        stub.Convert(whole(x, streamed=["normalization"]))
