"""What the RPCs give for good input."""

import json
import subprocess
from base64 import b64decode, b64encode

import numpy as np
import pytest
from calls import (
    MIB,
    SCALE,
    Stream,
    connect,
    convert,
    data_of,
    floats,
    header,
    in_chunks,
    int8_bytes,
    stub_for,
    whole,
)

from quantwire.v1 import quantizer_pb2 as pb

EACH_ROW = {"dtype": "int8", "axis": 0}


@pytest.fixture(scope="module")
def stub(server):
    return stub_for(server.address)


def scales_of(replies):
    return np.concatenate([np.array(r.parameters.scale, np.float32) for r in replies])


@pytest.mark.parametrize("address", ["address", "unix_address"])
def test_convert_gives_header_data_and_report_in_one_reply(server, address):
    x = np.array([[0.02, -100, 100], [np.nan, 0.04, 100]], np.float32)
    reply = stub_for(getattr(server, address)).Convert(whole(x))
    assert (reply.header.shape, reply.header.byte_count) == ([2, 3], 6)
    assert (reply.header.encoding.dtype, reply.header.encoding.profile) == ("int8", "onnx")
    assert np.frombuffer(reply.data, np.int8).tolist() == [1, -128, 127, -128, 2, 127]
    assert reply.report == pb.Report(count=6, clipped_low=1, clipped_high=2, nan_count=1)


@pytest.mark.parametrize(("count", "chunk"), [(50, 1), (1000, 7), (3 * MIB, 5 * MIB + 1)])
def test_a_stream_gives_the_same_bytes_wherever_it_is_cut(stub, count, chunk):
    x = floats(count)
    replies = convert(stub, in_chunks(x, chunk))
    assert data_of(replies) == int8_bytes(x)
    assert [r.HasField("header") for r in replies] == [True] + [False] * (len(replies) - 1)
    assert [r.HasField("report") for r in replies] == [False] * (len(replies) - 1) + [True]


def test_one_stream_carries_tensors_in_order_empty_and_scalar_ones_too(stub):
    tensors = [floats(3, 5), floats(0, 4), np.array(0.5, np.float32), floats(70_000)]
    stream = Stream(stub)
    for x in tensors:
        stream.send(pb.ConvertRequest(), *in_chunks(x, 100_000))
        replies = stream.read_to_report()
        assert (data_of(replies), replies[-1].report.count) == (int8_bytes(x), x.size)
    assert stream.finish() == []


def test_fields_count_in_any_order_and_the_last_data_wins_as_in_protobuf(server):
    x = floats(9)
    parts = [pb.ConvertRequest(data=b"lost"), pb.ConvertRequest(data=x.tobytes())]
    unknown_field = b"\xf8\x07\x01"
    request = b"".join(p.SerializeToString() for p in parts) + unknown_field
    request += pb.ConvertRequest(header=header(9)).SerializeToString()
    reply = connect(server.address).unary_unary("/quantwire.v1.Quantizer/Convert")(request)
    assert pb.ConvertResponse.FromString(reply).data == int8_bytes(x)


def test_replies_stay_under_the_default_limit_when_data_grows(stub):
    codes = np.random.default_rng(0).integers(-128, 128, 3 * MIB, np.int8)
    request = whole(codes, source={"dtype": "int8", "scale": [0.5]}, target={"dtype": "float32"})
    assert data_of(convert(stub, [request])) == (codes * np.float32(0.5)).tobytes()


def test_computed_scales_come_no_later_than_their_data_however_many(stub):
    x = floats(1_100_000, 2)
    replies = convert(stub, [whole(x, target=EACH_ROW)])
    rows_sent = np.cumsum([len(r.data) for r in replies]) / 2
    assert (np.cumsum([len(r.parameters.scale) for r in replies]) >= rows_sent).all()
    scales = scales_of(replies)
    assert np.array_equal(scales, np.abs(x).max(axis=1) / np.float32(127))
    assert data_of(replies) == int8_bytes(x, scales[:, None])


def test_scales_may_travel_beside_the_data(stub):
    x, scales = floats(6, 40), np.linspace(0.01, 0.06, 6, dtype=np.float32)
    requests = [pb.ConvertRequest(header=header(6, 40, target=EACH_ROW, streamed=["target.scale"]))]
    for row, scale in zip(x, scales, strict=True):
        requests.append(pb.ConvertRequest(target_parameters={"scale": [scale]}, data=row.tobytes()))
    assert data_of(convert(stub, requests)) == int8_bytes(x, scales[:, None])


def test_a_slice_and_its_error_report_reach_the_kernels(stub):
    x = floats(4, 50) / 4
    reply = stub.Convert(whole(x, begin=[1, 10], size=[2, 30], measure_error=True))
    assert (reply.header.shape, reply.data) == ([2, 30], int8_bytes(x[1:3, 10:40]))
    assert 0 < reply.report.error.max_error <= SCALE / 2 * 1.001


def test_observe_and_calibrate_give_the_scales_that_convert_computes(stub):
    x = floats(200_000, 3)
    x[5, 1] = np.nan
    start = pb.ObserveRequest(
        header={"shape": x.shape, "source": {"dtype": "float32"}, "axis": 0, "range_only": True}
    )
    data = x.tobytes()
    requests = [start, pb.ObserveRequest(data=data[:13]), pb.ObserveRequest(data=data[13:])]
    total = pb.ObserveResponse()
    for reply in stub.Observe(iter(requests)):
        total.MergeFrom(reply)
    assert np.array_equal(total.statistics.min, np.nanmin(x, axis=1))
    assert np.array_equal(total.statistics.max, np.nanmax(x, axis=1))
    assert total.report == pb.ObserveReport(parameter_shape=[200_000], count=x.size, nan_count=1)

    request = pb.CalibrateRequest(statistics=total.statistics, target=EACH_ROW)
    computed = scales_of(convert(stub, in_chunks(x, target=EACH_ROW)))
    assert np.array_equal(stub.Calibrate(request).encoding.scale, computed)


def test_a_histogram_of_many_replies_counts_every_value_in_its_bin(stub):
    x = floats(2000, 400)
    start = {"shape": x.shape, "source": {"dtype": "float32"}, "axis": 1}
    replies = list(stub.Observe(iter([pb.ObserveRequest(header=start, data=x.tobytes())])))
    assert len(replies) > 2
    bins = np.concatenate([np.repeat(r.statistics.bins, r.statistics.bin_counts) for r in replies])
    expected = (x.view(np.uint32) >> 16) + (np.arange(400) << 16)
    assert np.array_equal(np.sort(bins), np.sort(expected, axis=None))
    request = pb.ObserveRequest(header={**start, "range_only": True}, data=x.tobytes())
    assert not any(reply.statistics.bins for reply in stub.Observe(iter([request])))


def test_capabilities_show_the_flags_in_force(start_server):
    server = start_server("--isa=scalar", "--threads=3", "--max-group-span=2MiB")
    found = stub_for(server.address).GetCapabilities(pb.GetCapabilitiesRequest())
    assert (found.isa, found.threads, found.limits.max_group_span) == ("scalar", 3, 2 * MIB)
    assert pb.TypeInfo(name="int16", unit_elements=1, unit_bytes=2) in found.types
    assert pb.TypeInfo(name="bit", unit_elements=8, unit_bytes=1, padded_rows=True) in found.types
    assert "onnx" in [profile.name for profile in found.profiles]


def test_grpcurl_lists_describes_and_calls_by_reflection(server):
    def grpcurl(*arguments, request=None):
        data = ["-d", json.dumps(request)] if request is not None else []
        command = ["grpcurl", "-plaintext", *data, server.address, *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    assert {"quantwire.v1.Quantizer", "grpc.health.v1.Health"} < set(grpcurl("list").split())
    assert "rpc ConvertStream" in grpcurl("describe")
    assert json.loads(grpcurl("grpc.health.v1.Health/Check")) == {"status": "SERVING"}
    request = {
        "header": {
            "shape": [2],
            "source": {"dtype": "float32"},
            "target": {"dtype": "uint8", "scale": [0.5], "zeroPoint": [10]},
        },
        "data": b64encode(np.array([1, -2], np.float32).tobytes()).decode(),
    }
    reply = json.loads(grpcurl("quantwire.v1.Quantizer/Convert", request=request))
    assert list(b64decode(reply["data"])) == [12, 6]
    with pytest.raises(subprocess.CalledProcessError):
        grpcurl("describe", "no.Such")
