"""Seeded random tensors, against numpy and across the ways that a tensor can travel."""

import math

import ml_dtypes
import numpy as np
import pytest
from oracle import RANGES, assert_same, codes, gaussian, rounded

import quantwire as qw

SEEDS = range(4)
CASES = 12


def random_shape(rng):
    rank = rng.integers(0, 6)
    return tuple(rng.integers(1, 2 * 3000 ** (1 / max(rank, 1)), rank).tolist())


def random_layout(rng, x):
    """The same values, somewhere else in memory."""
    if x.dtype.kind == "f" and rng.random() < 0.3:
        x = x.astype(x.dtype.newbyteorder(">"))
    if not x.ndim or rng.random() < 0.3:
        return x
    order, steps = rng.permutation(x.ndim), rng.choice([-2, -1, 1, 2], x.ndim)
    room = np.empty([x.shape[axis] * abs(steps[axis]) for axis in order], x.dtype)
    view = room.transpose(np.argsort(order))[tuple(slice(None, None, s) for s in steps)]
    view[...] = x
    return view


def random_groups(rng, shape):
    """Fields of an encoding, the shape of its parameters, and each element's group."""
    kind, axis = (rng.integers(4), int(rng.integers(len(shape)))) if shape else (0, 0)
    fields, tile = {}, list(shape)
    if kind == 1:
        fields, tile[axis] = {"axis": axis - len(shape) * int(rng.integers(2))}, 1
    elif kind == 2:
        tile = [1] * len(shape)
        tile[axis] = int(rng.integers(1, 40))
        fields = {"axis": axis, "block_size": tile[axis]}
    elif kind == 3:
        fields = {"block_shape": rng.integers(0, 9, len(shape)).tolist()}
        tile = [size or length for size, length in zip(fields["block_shape"], shape, strict=True)]
    grid = [-(-length // size) for length, size in zip(shape, tile, strict=True)]
    index = np.arange(math.prod(grid)).reshape(grid)
    index = index[np.ix_(*(np.arange(n) // size for n, size in zip(shape, tile, strict=True)))]
    return fields, [(), shape[axis : axis + 1], grid, grid][kind], index


def random_encoding(rng, shape):
    """An encoding, with the scale and zero point of each element."""
    dtype = str(rng.choice(list(RANGES)))
    low, high = RANGES[dtype]
    fields, groups, index = random_groups(rng, shape)
    scale = rng.uniform(2, 8, groups).astype(np.float32) / np.float32(high - low)
    zero_point = rng.integers(low, high + 1, groups)
    encoding = qw.Encoding(dtype, scale=scale, zero_point=zero_point, **fields)
    return encoding, np.ravel(scale)[index], np.ravel(zero_point)[index]


def random_slice(rng, shape):
    begin = [int(rng.integers(length)) for length in shape]
    size = [int(rng.integers(1, n - b + 1)) for n, b in zip(shape, begin, strict=True)]
    return begin, size, tuple(slice(b, b + s) for b, s in zip(begin, size, strict=True))


def check_round_trip(client, rng):
    shape = random_shape(rng)
    x = np.asarray(gaussian(shape, rng))
    x.flat[rng.integers(x.size, size=3)] = rng.choice([np.nan, np.inf, -np.inf, 0], 3)
    x = x.astype([np.float32, np.float64, np.float16, ml_dtypes.bfloat16][rng.integers(4)])
    encoding, scale, zero_point = random_encoding(rng, shape)

    q = client.quantize(random_layout(rng, x), encoding)
    expected = codes(x, scale, zero_point, q.dtype)
    assert_same(q.unpack(), expected)
    exact, (low, high) = rounded(x, scale, zero_point), RANGES[q.dtype]
    counts = ((exact < low).sum(), (exact > high).sum(), np.isnan(exact).sum())
    assert q.report == qw.Report(x.size, *counts)

    values = np.asarray((expected - zero_point).astype(np.float32) * scale)
    assert_same(client.dequantize(qw.QuantizedTensor.from_bytes(q.to_bytes())), values)

    begin, size, window = random_slice(rng, shape)
    encoding, scale, zero_point = random_encoding(rng, tuple(size))
    r = client.requantize(q, encoding, begin=begin, size=size)
    assert_same(r.unpack(), codes(values[window], scale, zero_point, r.dtype))


@pytest.mark.parametrize("seed", SEEDS)
def test_conversions_equal_numpy(client, seed):
    rng = np.random.default_rng(seed)
    for _ in range(CASES):
        check_round_trip(client, rng)


@pytest.mark.parametrize("seed", SEEDS)
def test_conversions_equal_numpy_in_pieces_with_streamed_parameters(tight_client, seed):
    rng = np.random.default_rng(100 + seed)
    done = 0
    for _ in range(CASES):
        try:
            check_round_trip(tight_client, rng)
            done += 1
        except qw.Error as error:
            # The data comes back to more groups than this server will hold.
            assert error.limit == "max_parameters"
            assert "ahead" not in str(error)
    assert done >= CASES // 2


@pytest.mark.parametrize("seed", SEEDS)
def test_computed_parameters_are_the_same_in_one_pass_and_two(client, tight_client, seed):
    rng = np.random.default_rng(200 + seed)
    for _ in range(CASES):
        shape = tuple(rng.integers(8, 16, 3).tolist())
        x = gaussian(shape, rng) + np.float32(rng.uniform(-1, 1))
        begin, size, window = random_slice(rng, shape) if rng.random() < 0.3 else (None, shape, ...)
        fields, groups, index = random_groups(rng, tuple(size))
        fields |= {
            "symmetric": bool(rng.integers(2)),
            "profile": [None, "pytorch"][rng.integers(2)],
            "scale_dtype": [None, "float16", "bfloat16"][rng.integers(3)],
        }
        dtype = str(rng.choice(list(RANGES)))

        one = client.quantize(x, dtype, begin=begin, size=size, **fields)
        two = tight_client.quantize(x, dtype, begin=begin, size=size, **fields)
        assert two.encoding == one.encoding
        assert two.report == one.report
        assert two.scale.shape == one.scale.shape == tuple(groups)
        assert_same(two.data, one.data)
        if one.encoding.profile == "onnx":
            zero_point = np.broadcast_to(one.zero_point, groups).ravel()[index]
            assert_same(one.unpack(), codes(x[window], one.scale.ravel()[index], zero_point, dtype))


@pytest.mark.parametrize("source", [np.float32, np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("profile", ["compressed-tensors", "sentence-transformers", "ncnn"])
def test_a_profiles_own_parameters_are_the_same_in_one_pass_and_two(
    client, tight_client, profile, source
):
    x = gaussian(5000).astype(source)
    one, two = (c.quantize(x, "int8", profile=profile) for c in (client, tight_client))
    assert two.to_bytes() == one.to_bytes()


@pytest.mark.parametrize("dtype", ["uint8", "float8_e4m3fn"])
def test_two_passes_inherit_a_profile_only_where_one_pass_does(client, tight_client, dtype):
    q = client.quantize(np.linspace(-1, 3, 5000), "int8", profile="pytorch")
    one, two = (c.requantize(q, dtype) for c in (client, tight_client))
    assert one.encoding.profile == ("pytorch" if dtype == "uint8" else "onnx")
    assert two.to_bytes() == one.to_bytes()


def test_parameters_many_times_longer_than_the_window_follow_a_late_slice(tight_client):
    x, scale = gaussian((9000, 2)), np.linspace(0.01, 0.1, 3000, dtype=np.float32)
    q = tight_client.quantize(x, "int8", begin=[6000, 0], scale=scale, axis=0)
    assert_same(q.data, codes(x[6000:], scale[:, None]))


def test_a_large_tensor_takes_two_passes_with_a_million_groups(client):
    # Strided, since the engine needs only one pass over an array that it can read in place.
    x = gaussian((9, 1_000_000))[:, ::-1]
    q = client.quantize(x, "int8", axis=1)
    assert_same(q.scale, np.abs(x).max(axis=0) / np.float32(127))
    assert_same(q.data, codes(x, q.scale))
    assert_same(client.dequantize(q), q.data * q.scale)
