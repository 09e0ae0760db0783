"""The stored forms, as every client reads and writes them."""

import json
import math
from dataclasses import replace

import ml_dtypes
import numpy as np
from cases import INF, INT8, NAN, STATISTICS, TENTH, TESTS, each, label, refused
from driven import Tensor, tensor

from quantwire.v1 import tensor_pb2

EVERY_FIELD = {
    "dtype": "int8",
    "profile": "ncnn",
    "axis": 0,
    "block_size": 3,
    "block_shape": [0, 4],
    # No float16 holds the second, so these have to stay wide.
    "scale": [0.5, 1 + 2**-20],
    "scale_dtype": "float16",
    "multiplier": [7],
    "zero_point": [-3],
    "offset": [0.25],
    "min": [-1],
    "max": [2],
    "clamp": [0, 0],
    "symmetric": False,
    "saturate": False,
}
HEAD = {"format": "quantwire-encoding", "version": 1}
ENCODING = {"dtype": "uint8", "axis": 1, "scale": [0.25, 0.5], "zero_point": [128, 3]}


def test_the_files_of_releases_give_what_they_gave_and_are_written_alike(c):
    stored = {path.name: path.read_bytes() for path in (TESTS / "stored").iterdir()}
    rows = [[1, -2, 0.5, 7], [3.5, 0, -14, 6]]
    for name, codes in (
        ("encoding.json", [3, -3, 2, 15, 9, -19, -100, 29]),
        ("encoding-range.json", [0, 0, 255, 255, 255, 255, 0, 0]),
    ):
        to = c.load_encoding(stored[name])
        assert c.quantize(tensor(rows), to).values() == codes
        assert c.save_encoding(to) == json.loads(stored[name])
    seen = c.observe(tensor([*rows, [NAN, INF, 0.5, 7]]), {"axis": 1})
    assert seen == json.loads(stored["statistics.json"])
    assert c.calibrate(stored["statistics.json"], {"dtype": "uint8", "profile": "faiss"}) == to
    q = c.load_tensor(stored["tensor.binpb"])
    assert c.dequantize(q).values() == [1, -2, 0, 7, 3.5, 0, -14, 6]
    assert c.save_tensor(q) == stored["tensor.binpb"]

    rows = [[1, -2, 0.5, 6] * 4, [3, 0, -12, 6] * 4]
    to = c.load_encoding(stored["encoding-nvfp4.json"])
    assert c.save_encoding(to) == json.loads(stored["encoding-nvfp4.json"])
    assert c.save_tensor(c.quantize(tensor(rows), to)) == stored["nvfp4.binpb"]
    assert c.dequantize(c.load_tensor(stored["nvfp4.binpb"])).values() == rows[0] + rows[1]


def test_every_field_survives_each_form(offline):
    file = offline.save_encoding(EVERY_FIELD)
    assert file.keys() == (HEAD | EVERY_FIELD).keys()
    assert offline.load_encoding(file) == EVERY_FIELD
    q = Tensor([2, 1], EVERY_FIELD, b"\1\2")
    encoding = EVERY_FIELD | {"clamp": {"low": 0, "high": 0}}
    message = tensor_pb2.QuantizedTensor(shape=q.shape, encoding=encoding, data=q.data)
    assert tensor_pb2.QuantizedTensor.FromString(offline.save_tensor(q)) == message
    assert offline.load_tensor(message.SerializeToString()) == q
    assert offline.load_statistics(STATISTICS) == STATISTICS


def test_every_float_keeps_its_bits_in_a_file(offline):
    # The shortest form of the first, read as a float64, rounds to its neighbour.
    bits = [
        0x15AE43FD,
        1 << 31,
        0x7F7FFFFF,
        1,
        *np.random.default_rng(0).integers(0x7F800000, size=5000),
    ]
    scale = np.array(bits, np.uint32).view(np.float32)
    file = offline.save_encoding(INT8 | {"scale": scale})
    for back in (file, offline.load_encoding(file)):
        assert np.float32(back["scale"]).tobytes() == scale.tobytes()
    assert offline.save_encoding(TENTH)["scale"] == [0.1]


def test_an_empty_histogram_and_none_stay_apart(c):
    for range_only in (False, True):
        seen = c.observe(tensor([NAN]), range_only=range_only)
        assert seen.get("bins") == (None if range_only else [])
        assert c.load_statistics(seen) == seen


def test_stored_names_are_read_in_any_spelling_and_written_canonically(offline):
    spelled = {"dtype": "INT4", "profile": "Torch", "scale_dtype": "FP16", "scale": [0.5]}
    canonical = {"dtype": "int4", "profile": "pytorch", "scale_dtype": "float16", "scale": [0.5]}
    assert offline.load_encoding(HEAD | spelled) == canonical
    assert offline.save_encoding(spelled) == HEAD | canonical
    q = Tensor([2], canonical, b"\x87")
    assert offline.save_tensor(replace(q, encoding=spelled)) == offline.save_tensor(q)
    assert offline.unpack(replace(q, encoding=spelled)) == [7, -8]


def test_files_load_as_editors_save_them_and_people_type_them(offline):
    def edited(fields):
        text = json.dumps(fields, indent="\t", sort_keys=True) + "\n\n"
        return text.replace("\n", "\r\n").encode("utf-8-sig")

    typed = {"version": 1.0, "zero_point": [3.0], "scale": 0.5, "axis": None, "shape": [2]}
    expected = {"dtype": "uint8", "scale": [0.5], "zero_point": [3]}
    assert offline.load_encoding(edited(HEAD | ENCODING | typed)) == expected
    assert offline.load_statistics(edited(STATISTICS)) == STATISTICS


@each(
    ("damage", "word"),
    [
        (b"", "JSON"),
        (json.dumps(HEAD | ENCODING).encode()[:-1], "JSON"),
        (b"[" * 100_000, "JSON"),
        (b"[1]", ""),
        ({"format": "quantwire-statistics"}, "quantwire-encoding"),
        ({"version": 2, "novelty": 0}, "version"),
        ({"scales": [1]}, "scales"),
        ({"Scale": [1]}, "Scale"),
        ({"dtype": None}, "dtype"),
        ({"axis": "1"}, "axis"),
        ({"clamp": [1]}, "clamp"),
        ({"scale": ["0.1"]}, "scale"),
        ({"scale": [None]}, "scale"),
        ({"zero_point": [1.5]}, "zero_point"),
        ({"zero_point": [2**31]}, "zero_point"),
    ],
    ids=label,
)
def test_a_damaged_encoding_file_is_refused_by_its_cause(offline, damage, word):
    with refused(word):
        offline.load_encoding(damage if isinstance(damage, bytes) else HEAD | ENCODING | damage)


@each(
    ("damage", "word"),
    [
        ({"format": "quantwire-encoding"}, "quantwire-statistics"),
        ({"version": 2}, "version"),
        ({"mean": 0}, "mean"),
        ({"parameter_shape": None}, "parameter_shape"),
        ({"parameter_shape": [3]}, "parameter_shape"),
        ({"count": None}, "count"),
        ({"nan_count": 9}, "count"),
        ({"max": [1]}, "max"),
        ({"max": [1e39, None]}, "max"),
        ({"max": [-3, None]}, "max"),
        ({"max": [1, 1]}, "max"),
        ({"bins": None}, "bins"),
        ({"bins": [5, 5]}, "ascend"),
        ({"bins": [5, 131072]}, "bins"),
        ({"bin_counts": [2]}, "bin_counts"),
        ({"bin_counts": [3, 0]}, "positive"),
    ],
    ids=label,
)
def test_damaged_statistics_are_refused_by_their_cause(offline, damage, word):
    with refused(word):
        offline.load_statistics(STATISTICS | damage)


@each("dtype", ["float16", "bfloat16", "float8_e8m0fnu", "float8_e4m3fn"])
def test_every_narrow_scale_is_stored_in_its_own_bits(offline, dtype):
    narrow = np.dtype(getattr(ml_dtypes, dtype, dtype))
    scales = np.arange(256**narrow.itemsize, dtype=f"u{narrow.itemsize}").view(narrow)
    scales = scales[np.isfinite(scales.astype(np.float32))]
    wide = scales.astype(np.float32).tolist()
    q = tensor(np.zeros(scales.size), "int8", axis=0, scale=wide, scale_dtype=dtype)
    message = offline.save_tensor(q)
    assert tensor_pb2.QuantizedTensor.FromString(message).narrow_scale == scales.tobytes()
    assert offline.load_tensor(message) == q


def test_bytes_that_are_no_tensor_are_refused(offline):
    def narrow(dtype):
        encoding = {"dtype": "int8", "scale_dtype": dtype}
        message = tensor_pb2.QuantizedTensor(encoding=encoding, data=b"1", narrow_scale=b"123")
        return message.SerializeToString()

    whole = offline.save_tensor(tensor([math.pi]))
    for data in (b"", b"\x93NUMPY", whole[:-1], narrow("float16"), narrow("")):
        with refused():
            offline.load_tensor(data)


@each(
    ("encoding", "shape", "codes"),
    [
        ({"dtype": "int4"}, [3], [7, -8, -2]),
        ({"dtype": "uint4"}, [3], [7, 8, 14]),
        ({"dtype": "float4_e2m1fn"}, [3], [7, 8, 14]),
        ({"dtype": "mxfp4"}, [4], [7, 8, 14, 0]),
        ({"dtype": "nvfp4"}, [4], [7, 8, 14, 0]),
        ({"dtype": "nf4"}, [3], [8, 7, 0]),
        ({"dtype": "int2"}, [6], [-1, 1, 0, -2, -2, -1]),
        ({"dtype": "uint2"}, [5], [3, 1, 0, 2, 2]),
        ({"dtype": "bit"}, [2, 5], [1, 0, 0, 0, 0, 0, 0, 0, 0, 1]),
        ({"dtype": "bit", "profile": "faiss"}, [2, 5], [1, 1, 1, 0, 0, 0, 1, 1, 1, 0]),
    ],
    ids=label,
)
def test_unpacking_gives_a_code_for_each_element(offline, encoding, shape, codes):
    assert offline.unpack(Tensor(shape, encoding, b"\x87\x0e")) == codes
    with refused("bytes"):
        offline.unpack(Tensor([99], encoding, b"\x87\x0e"))
