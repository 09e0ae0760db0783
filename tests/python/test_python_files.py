"""Encodings as files, and tensors as bytes. None of this needs a server."""

import json
import pickle

import ml_dtypes
import numpy as np
import pytest
from oracle import assert_same

import quantwire as qw
from quantwire.v1 import tensor_pb2

FIELDS = {
    "dtype": "int8",
    "profile": "onnx",
    "axis": 0,
    "block_size": 2,
    "scale": [0.1, 0.25],
    "zero_point": [-3],
    "offset": [1.5],
    "clamp": [-100, 90],
    "symmetric": False,
    "scale_dtype": "float16",
}
FILE = {"format": "quantwire-encoding", "version": 1, **FIELDS}
TEXT = json.dumps(FILE, indent=1)


def test_an_encoding_file_is_readable_and_loads_as_it_was(tmp_path):
    qw.Encoding(**FIELDS).save(tmp_path / "e.json")
    assert json.loads((tmp_path / "e.json").read_text()) == FILE
    assert qw.Encoding.load(tmp_path / "e.json") == qw.Encoding(**FIELDS)
    assert qw.Encoding.load(tmp_path / "e.json") != qw.Encoding(**FIELDS | {"scale": [0.1, 0.5]})


def test_every_saved_scale_keeps_its_bits(tmp_path):
    bits = np.random.default_rng(0).integers(1, 0x7F800000, 5000, np.uint32)
    bits[0] = 0x15AE43FD  # Its shortest form, read through float64, is its neighbour.
    qw.Encoding("int8", axis=0, scale=bits.view(np.float32)).save(tmp_path / "e.json")
    assert_same(qw.Encoding.load(tmp_path / "e.json").scale.view(np.uint32), bits)


@pytest.mark.parametrize(
    "data",
    [
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.replace("\n", "\r\n").encode(),
        json.dumps(FILE, sort_keys=True).encode(),
        json.dumps(FILE | {"zero_point": -3.0, "multiplier": None, "shape": [4]}).encode(),
    ],
)
def test_a_file_saved_again_by_an_editor_loads(tmp_path, data):
    (tmp_path / "e.json").write_bytes(data)
    assert qw.Encoding.load(tmp_path / "e.json") == qw.Encoding(**FIELDS)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not JSON"),
        (TEXT[:-20], "not JSON"),
        pytest.param("[" * 100_000, "not JSON", id="deep"),
        ("[1]", "quantwire-encoding"),
        (json.dumps(FIELDS), "quantwire-encoding"),
        (json.dumps(FILE | {"version": 2}), "version is 2"),
        (json.dumps(FILE | {"dtype": None}), "dtype"),
        (json.dumps(FILE | {"scales": [1]}), "no field 'scales'"),
        (json.dumps(FILE | {"self": 1}), "no field 'self'"),
        (json.dumps(FILE | {"scale": ["0.1"]}), "scale"),
        (json.dumps(FILE | {"axis": "0"}), "axis"),
    ],
)
def test_a_damaged_file_is_refused_by_name(tmp_path, text, message):
    (tmp_path / "e.json").write_text(text)
    with pytest.raises(qw.Error, match=rf"e\.json: .*{message}"):
        qw.Encoding.load(tmp_path / "e.json")


STATISTICS = {
    "format": "quantwire-statistics",
    "version": 1,
    "axis": 1,
    "parameter_shape": [2],
    "count": 6,
    "nan_count": 2,
    "infinite_count": 1,
    "min": [-2, None],
    "max": [1, None],
    "bins": [16256, 49152],
    "bin_counts": [2, 1],
}


def test_a_statistics_file_saved_again_by_an_editor_loads(tmp_path):
    text = json.dumps(STATISTICS, indent=1, sort_keys=True).replace("\n", "\r\n")
    (tmp_path / "s.json").write_bytes(text.encode("utf-8-sig"))
    statistics = qw.Statistics.load(tmp_path / "s.json")
    assert (statistics.min.tolist(), statistics.max.tolist()) == ([-2, np.inf], [1, -np.inf])
    statistics.save(tmp_path / "s.json")
    assert json.loads((tmp_path / "s.json").read_text()) == STATISTICS


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format": "quantwire-encoding"}, "quantwire-statistics"),
        ({"version": 2}, "version is 2"),
        ({"mean": 0}, "no field 'mean'"),
        ({"axis": "1"}, "axis"),
        ({"parameter_shape": None}, "parameter_shape"),
        ({"parameter_shape": [3]}, "min has 2 values"),
        ({"count": None}, "count is None"),
        ({"nan_count": 9}, "parts of the first"),
        ({"max": None}, "max must be a list"),
        ({"max": ["1", None]}, "max has dtype"),
        ({"max": [-3, None]}, "group 0 has min -2"),
        ({"max": [1, 1]}, "group 1"),
        ({"max": [1e39, None]}, "group 0"),
        ({"bins": None}, "bins"),
        ({"bins": [1]}, "bins has 1 values"),
        ({"bins": [5, 5]}, "ascend"),
        ({"bins": [5, 131072]}, "at most 131071"),
        ({"bins": [5, 2**70]}, "bins"),
        ({"bin_counts": [3, 0]}, "positive"),
        ({"bin_counts": [2, 2]}, "3 finite values"),
    ],
)
def test_damaged_statistics_are_refused_by_name(tmp_path, changes, message):
    (tmp_path / "s.json").write_text(json.dumps(STATISTICS | changes))
    with pytest.raises(qw.Error, match=rf"s\.json: .*{message}"):
        qw.Statistics.load(tmp_path / "s.json")


def test_a_tensors_bytes_are_the_plain_message():
    q = qw.QuantizedTensor([1, -2, 3, 4], **FIELDS | {"scale_dtype": None})
    fields = FIELDS | {"scale_dtype": None, "clamp": {"low": -100, "high": 90}}
    message = tensor_pb2.QuantizedTensor(shape=[4], encoding=fields, data=b"\x01\xfe\x03\x04")
    assert tensor_pb2.QuantizedTensor.FromString(q.to_bytes()) == message
    for copy in (qw.QuantizedTensor.from_bytes(q.to_bytes()), pickle.loads(pickle.dumps(q))):
        assert copy.encoding == q.encoding
        assert not copy.scale.flags.writeable
        assert_same(copy.data, q.data)


@pytest.mark.parametrize(
    ("scale_dtype", "scale", "stored"),
    [
        ("float16", 0.5, b"\x00\x38"),
        ("bfloat16", 0.5, b"\x00\x3f"),
        ("float8_e8m0fnu", 2.0**-127, b"\x00"),
        ("float16", 0.1, b""),
    ],
)
def test_scales_are_stored_narrow_where_that_loses_nothing(scale_dtype, scale, stored):
    data = qw.QuantizedTensor([1], "int8", scale=scale, scale_dtype=scale_dtype).to_bytes()
    message = tensor_pb2.QuantizedTensor.FromString(data)
    assert (message.narrow_scale, len(message.encoding.scale)) == (stored, 0 if stored else 1)
    assert qw.QuantizedTensor.from_bytes(data).scale == np.float32(scale)


def test_bytes_cut_short_anywhere_are_refused():
    data = qw.QuantizedTensor([1, 2, 3, 4], **FIELDS | {"scale_dtype": None}).to_bytes()
    for end in range(len(data)):
        with pytest.raises(qw.Error, match="not a whole QuantizedTensor"):
            qw.QuantizedTensor.from_bytes(data[:end])


def test_damaged_bytes_raise_nothing_but_our_error():
    data = qw.QuantizedTensor([1, 2, 3, 4], **FIELDS).to_bytes()
    rng, refusals = np.random.default_rng(0), 0
    for _ in range(2000):
        damaged = bytearray(data)
        damaged[rng.integers(len(data))] = rng.integers(256)
        try:
            qw.QuantizedTensor.from_bytes(damaged)
        except qw.Error:
            refusals += 1
    assert refusals > 500


@pytest.mark.parametrize(
    ("dtype", "expected"),
    [
        ("uint4", np.uint8([1, 15, 8])),
        ("int4", np.int8([1, -1, -8])),
        ("uint2", np.uint8([1, 0, 3, 3, 0, 2])),
        ("int2", np.int8([1, 0, -1, -1, 0, -2])),
        ("nf4", np.uint8([15, 1, 0])),
        ("float4_e2m1fn", np.array([0.5, -6, -0.0], ml_dtypes.float4_e2m1fn)),
    ],
)
def test_unpack_gives_one_code_an_element(dtype, expected):
    codes = qw.QuantizedTensor(b"\xf1\x08", dtype, shape=expected.shape, scale=1).unpack()
    assert (codes.dtype, codes.tobytes()) == (expected.dtype, expected.tobytes())
