"""Calibration from a histogram against numpy on the raw values: real activations with outliers."""

import itertools

import numpy as np
import pytest
import samples

# Each is the output of a module of all-MiniLM-L6-v2.
LAYERS = {
    "first gelu": "encoder.layer.0.intermediate",
    "gelu": "encoder.layer.2.intermediate",
    "feed-forward": "encoder.layer.4.output.dense",
    "norm": "encoder.layer.4.attention.output.LayerNorm",
}


@pytest.fixture(scope="module", params=LAYERS.values(), ids=LAYERS)
def activations(request, encoder, texts):
    """About 100,000 values, a row for each token."""
    rows = []
    module = encoder[0].auto_model.get_submodule(request.param)
    with module.register_forward_hook(lambda _, __, output: rows.append(output[0].numpy().copy())):
        encoder.encode(texts[::40], batch_size=1)
    x = np.concatenate(rows)
    x = x[:: max(1, x.size // 100_000)].copy()
    assert abs(x).max() > 10 * x.std(), "no outliers"
    return x


def merged_statistics(client, x, **groups):
    return client.observe(x[:17], **groups).merge(client.observe(x[17:], **groups))


@pytest.mark.parametrize("axis", [None, 1])
@pytest.mark.parametrize("share", [99, 99.9, 99.99])
def test_percentile_is_within_one_percent_of_numpy(client, note, activations, share, axis):
    statistics = merged_statistics(client, activations, axis=axis)
    options = {"method": "percentile", "percentile": share}
    reduced = None if axis is None else 0

    scale = client.calibrate(statistics, "int8", **options).scale
    wanted = np.percentile(abs(activations), share, axis=reduced)
    error = np.max(abs(127 * scale / wanted - 1))

    scale = client.calibrate(statistics, "uint8", **options).scale
    low, high = np.percentile(activations, [50 - share / 2, 50 + share / 2], axis=reduced)
    error = max(error, np.max(abs(255 * scale / (high.clip(min=0) - low.clip(max=0)) - 1)))
    note("percentile, largest distance from numpy's", error)
    assert error <= 0.01


def squared_error(x, scale, zero_point, dtype):
    low, high = samples.code_range(dtype)
    codes = np.clip(np.rint(x / scale), low - zero_point, high - zero_point)
    return np.mean(np.square(codes * scale - x), dtype=np.float64)


def least_error(x, dtype):
    """Over a wide grid of scales and zero points, then over a fine one around the best."""
    low, high = samples.code_range(dtype)

    def best(scales, zero_points):
        tried = itertools.product(np.float32(scales), map(int, zero_points))
        return min((squared_error(x, s, z, dtype), s, z) for s, z in tried)

    if low < 0:
        return best(abs(x).max() / high * np.geomspace(0.005, 1.1, 1000), [0])[0]
    stride = 1 + high // 32
    scales = np.ptp(x) / high * np.geomspace(0.005, 1.1, 60)
    _, scale, zero_point = best(scales, range(0, high + 1, stride))
    nearby = np.unique(np.clip(zero_point + np.arange(-stride, stride + 1), 0, high))
    return best(scale * np.geomspace(0.85, 1.18, 40), nearby)[0]


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int4", "uint4"])
def test_mse_is_within_two_percent_of_a_search(client, note, activations, dtype):
    encoding = client.calibrate(merged_statistics(client, activations), dtype, method="mse")
    error = squared_error(activations, encoding.scale, int(encoding.zero_point), dtype)
    excess = error / least_error(activations, dtype) - 1
    note("mse, largest excess over a search on the raw values", excess)
    assert excess <= 0.02
