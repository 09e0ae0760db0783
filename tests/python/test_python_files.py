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


def test_a_file_that_powershell_saved_as_utf_16_loads(tmp_path):
    (tmp_path / "e.json").write_bytes(TEXT.encode("utf-16"))
    assert qw.Encoding.load(tmp_path / "e.json") == qw.Encoding(**FIELDS)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TEXT[:-20], "not JSON"),
        (json.dumps(FILE | {"self": 1}), "no field 'self'"),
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


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"axis": "1"}, "axis"),
        ({"max": None}, "max must be a list"),
        ({"max": ["1", None]}, "max has dtype"),
        ({"bins": [5, 2**70]}, "bins"),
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
        ("float4_e2m1fn", np.array([0.5, -6, -0.0], ml_dtypes.float4_e2m1fn)),
    ],
)
def test_unpack_gives_the_numpy_type_that_suits_the_codes(dtype, expected):
    codes = qw.QuantizedTensor(b"\xf1\x08", dtype, shape=expected.shape, scale=1).unpack()
    assert (codes.dtype, codes.tobytes()) == (expected.dtype, expected.tobytes())
