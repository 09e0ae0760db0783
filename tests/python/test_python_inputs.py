"""Arrays as callers really have them."""

import tracemalloc
from datetime import timedelta

import ml_dtypes
import numpy as np
import pytest
from oracle import assert_same, codes, gaussian

import quantwire as qw
from quantwire._deadline import Deadline

X = gaussian((6, 10, 14))


def read_only(x):
    x = x.copy()
    x.flags.writeable = False
    return x


def unaligned(x):
    return np.frombuffer(b"\0" + x.tobytes(), x.dtype, offset=1).reshape(x.shape)


def record_field(x):
    records = np.zeros(x.shape, [("id", "u1"), ("value", "f4")])
    records["value"] = x
    return records["value"]


def boxed(x):
    """An array of objects, each a row, as pandas and Polars give for a column of lists."""
    rows = np.empty(len(x), object)
    rows[:] = [boxed(row) if row.ndim > 1 else row for row in x]
    return rows


FORMS = {
    "strided": X[::2, 1::3, ::-1],
    "fortran": np.asfortranarray(X),
    "broadcast": np.broadcast_to(X[0, 0], X.shape),
    "read-only": read_only(X),
    "unaligned": unaligned(X),
    "record field": record_field(X),
    "big-endian": X.astype(">f4"),
    "big-endian float16": X.astype(">f2"),
    "float64": X.astype(np.float64),
    "longdouble": X.astype(np.longdouble),
    "bfloat16": X.astype(ml_dtypes.bfloat16),
    "float8": X.astype(ml_dtypes.float8_e4m3fn),
    "integers": np.arange(-5, 5),
    "booleans": X > 0,
    "list": X.tolist(),
    "list of integers": [1, 2, 3],
    "number": 1.5,
    "numpy scalar": np.float32(1.5),
    "unmasked": np.ma.array(X),
    "rank 8": X.reshape(2, 3, 2, 5, 2, 7, 1, 1),
    "empty": np.zeros((3, 0, 2), np.float32),
    "empty list": [],
}


@pytest.mark.parametrize("form", FORMS)
def test_any_array_gives_the_codes_of_its_values(tight_client, form):
    q = tight_client.quantize(FORMS[form], "int8", scale=0.02, zero_point=3)
    assert q.data.dtype == np.int8
    assert q.shape == np.shape(FORMS[form])
    assert_same(q.data, codes(FORMS[form], 0.02, 3))


@pytest.mark.parametrize("x", [X[0], X, X[0].astype(np.float16)], ids=["rows", "nested", "float16"])
def test_an_object_array_of_equal_vectors_is_a_matrix(client, x):
    for _ in range(2):
        assert_same(client.quantize(boxed(x), "int8", scale=0.02).data, codes(x, 0.02))
    assert client.observe(boxed(x), axis=1) == client.observe(x, axis=1)


@pytest.mark.parametrize("form", ["mapped", "transposed", "big-endian", "integers"])
def test_a_large_array_is_never_copied_whole(client, tmp_path, form):
    x = gaussian((2048, 2048))
    np.save(tmp_path / "x.npy", x)
    x = {
        "mapped": lambda: np.load(tmp_path / "x.npy", mmap_mode="r"),
        "transposed": lambda: x.T,
        "big-endian": lambda: x.astype(">f4"),
        "integers": lambda: x.astype(np.int32),
    }[form]()
    out = np.empty(x.shape, np.int8)
    tracemalloc.start()
    try:
        client.quantize(x, "int8", scale=0.02, out=out)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < x.nbytes / 2
    assert_same(out, codes(x, 0.02))


@pytest.mark.parametrize("fields", [{}, {"axis": 0}, {"axis": 1}, {"axis": 1, "block_size": 2}])
def test_an_empty_tensor_makes_the_round_trip(client, fields):
    q = client.quantize(np.zeros((0, 4)), "int8", **fields)
    assert q.report.count == 0
    assert client.dequantize(qw.QuantizedTensor.from_bytes(q.to_bytes())).shape == (0, 4)


def test_codes_may_be_strided_big_endian_or_a_list(client):
    data = np.arange(-12, 12, dtype=np.int16).reshape(4, 6)
    for form in (data.astype(">i2"), np.asfortranarray(data), data.tolist(), data.astype(int)):
        q = qw.QuantizedTensor(form, "int16", scale=0.5)
        assert_same(client.dequantize(q), data * 0.5)
        assert_same(qw.QuantizedTensor.from_bytes(q.to_bytes()).data, data)


def test_types_may_be_given_as_numpy_has_them(client):
    assert client.quantize(X, np.uint8).dtype == "uint8"
    assert client.cast(X, ml_dtypes.bfloat16).tobytes() == X.astype(ml_dtypes.bfloat16).tobytes()
    assert_same(client.cast(X, np.dtype("float16")), X.astype(np.float16))


def test_names_are_taken_in_any_case_and_by_their_aliases_and_kept_canonical(client, tmp_path):
    q = client.quantize(X, "INT8", profile="Torch", scale_dtype="BF16")
    expected = client.quantize(X, "int8", profile="pytorch", scale_dtype="bfloat16")
    assert q.to_bytes() == expected.to_bytes()
    assert client.dequantize(q, "half", profile="ORT").dtype == np.float16
    assert client.cast(X, "e5m2").dtype == ml_dtypes.float8_e5m2
    assert client.empty(3, "FP32").dtype == np.float32
    assert qw.QuantizedTensor(bytes(18), "Q4_0", [32]).dtype == "q4_0"
    path = tmp_path / "e.json"
    path.write_text('{"format": "quantwire-encoding", "version": 1, "dtype": "FP8"}')
    qw.Encoding.load(path).save(path)
    assert '"float8_e4m3fn"' in path.read_text()


@pytest.mark.parametrize(
    ("timeout", "seconds"),
    [("30s", 30), ("1m30s", 90), ("1.5h", 5400), ("250 ms", 0.25), ("2", 2), (timedelta(0, 3), 3)],
)
def test_a_timeout_may_be_a_time_as_people_write_it(monkeypatch, timeout, seconds):
    monkeypatch.setattr("time.monotonic", lambda: 0)
    assert Deadline(timeout).left() == seconds


def test_the_version_is_that_of_the_programs(client):
    assert qw.__version__ == client.capabilities().version


def test_out_receives_the_result_and_is_returned(client):
    out, values = np.empty(X.shape, np.int8), np.empty(X.shape, np.float16)
    q = client.quantize(X, "int8", scale=0.25, out=out)
    assert q.data is out
    assert client.dequantize(q, "float16", out=values) is values
    assert_same(values, codes(X, 0.25) * 0.25)
    packed = np.empty(X.size // 2, np.uint8)
    assert_same(client.quantize(X, "int4", scale=1, out=packed).unpack(), codes(X, 1, 0, "int4"))


def test_changing_a_scale_array_later_leaves_the_result_alone(client):
    scale = np.full(6, 0.5, np.float32)
    q = client.quantize(X, "int8", scale=scale, axis=0)
    scale[:] = 7
    assert q.scale.tolist() == [0.5] * 6


def test_calls_that_look_alike_do_not_share_what_differs(client):
    scale = np.full(1, 0.5, np.float32)
    for value in (0.5, 0.25):
        scale[:] = value
        assert client.quantize([1], "int8", scale=np.broadcast_to(scale, 1)).data == 1 / value
    first, second = (client.quantize([value, 0], "int8") for value in (127, 254))
    assert (first.scale, second.scale) == (1, 2)
    assert [client.quantize(x, "int8", scale=1).shape for x in (X, X.T)] == [X.shape, X.T.shape]
    client.quantize(X, "int8", axis=1)
    with pytest.raises(ValueError, match="axis is True"):
        client.quantize(X, "int8", axis=True)


def test_a_repeated_call_follows_each_arrays_own_layout(client):
    square, encoding = gaussian((12, 12)), qw.Encoding("int8", scale=0.25)
    for x in (square, square, square.T, square[::-1], square):
        q = client.quantize(x, encoding)
        assert_same(q.data, codes(x, 0.25))
        q.data = q.data.T if x is not square else q.data
        assert_same(client.dequantize(q), q.data * np.float32(0.25))


def test_later_calls_follow_the_tensors_own_profile(client):
    q = qw.QuantizedTensor([5], "int8", scale=1, profile="ra8")
    assert client.requantize(q, "int8", scale=2).data.tolist() == [3]
    assert client.requantize(q, "int8", scale=2, profile="onnx").data.tolist() == [2]
    q = qw.QuantizedTensor([3] * 8, "int8", scale=0.1, zero_point=3, profile="one-neon")
    assert client.dequantize(q)[0] == np.float32(-7.450581e-9)
    assert client.dequantize(q, profile="one")[0] == 0


def test_a_cast_to_float4_gives_values_in_the_tensors_shape(client):
    y = client.cast([[1, 2, 3], [4, 5, -7]], "float4_e2m1fn")
    assert client.cast(y, "float32").tolist() == [[1, 2, 3], [4, 4, -6]]


def test_a_cast_reports_its_counts_and_error(client):
    y = client.cast([1000, 17, np.nan], "float8_e4m3fn", measure_error=True)
    assert_same(y.astype(np.float32), np.float32([448, 16, np.nan]))
    report = client.last_report
    assert (report.clipped_high, report.nan_count, report.error.max_error) == (1, 1, 552)
    assert np.isnan(client.cast([1000], "float8_e4m3fn", saturate=False).astype(np.float32)[0])
