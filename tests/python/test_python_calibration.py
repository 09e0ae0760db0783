import pickle

import numpy as np
import pytest
from oracle import assert_same, gaussian

import quantwire as qw

X = gaussian((300, 24))


def test_observe_gives_the_finite_range_and_counts_the_rest(tight_client):
    x = X.copy()
    x[0, :3] = np.nan, np.inf, -np.inf
    finite = np.ma.masked_invalid(x)
    for axis, reduced in ((None, None), (0, 1), (-1, 0)):
        statistics = tight_client.observe(x, axis=axis)
        assert_same(statistics.min, finite.min(reduced))
        assert_same(statistics.max, finite.max(reduced))
        assert (statistics.count, statistics.nan_count, statistics.infinite_count) == (7200, 1, 2)


def test_observe_reads_codes_as_their_values(tight_client):
    q = tight_client.quantize(X, "int8", axis=0)
    assert tight_client.observe(q, axis=1) == tight_client.observe(
        q.data * q.scale[:, None], axis=1
    )


@pytest.mark.parametrize("axis", [None, 1])
def test_merged_batches_calibrate_as_the_whole_would(client, axis):
    a, b, c = (client.observe(batch, axis=axis) for batch in (X[:7], X[7:7], X[7:]))
    merged = pickle.loads(pickle.dumps(c.merge(a).merge(b)))
    assert merged == client.observe(X, axis=axis)
    assert merged != a
    for dtype, fields in (("int8", {}), ("uint8", {}), ("int8", {"profile": "ncnn"})):
        encoding = client.calibrate(merged, dtype, method="minmax", **fields)
        direct = client.quantize(X, dtype, axis=axis, **fields)
        assert encoding == direct.encoding
        assert_same(client.quantize(X, encoding).data, direct.data)


def test_a_calibrated_encoding_counts_drift(client):
    encoding = client.calibrate(client.observe([-1.0, 1.0]), "int8")
    report = client.quantize([0.5, 2, 3, -2], encoding).report
    assert (report.clipped_low, report.clipped_high) == (1, 2)


def test_calibration_needs_one_finite_value_somewhere(tight_client):
    x = np.full((1000, 2), np.nan)
    with pytest.raises(ValueError, match="finite"):
        tight_client.calibrate(tight_client.observe(x, axis=0), "int8")
    assert tight_client.quantize(x, "int8").scale == 1
    x[-1] = 254
    encoding = tight_client.calibrate(tight_client.observe(x, axis=0), "int8")
    assert encoding.scale.tolist() == [1] * 999 + [2]


def test_statistics_of_other_groups_do_not_merge(client):
    with pytest.raises(ValueError, match=r"shape \[24\], axis=1.*shape \[3\], axis=1"):
        client.observe(X, axis=1).merge(client.observe(X[:, :3], axis=1))
    with pytest.raises(ValueError, match="axis=0"):
        client.observe(X[:24], axis=1).merge(client.observe(X[:24], axis=0))


def test_calibrate_refuses_an_unknown_method_and_raw_data(client):
    with pytest.raises(ValueError, match="guess"):
        client.calibrate(client.observe(X), "int8", method="guess")
    with pytest.raises(qw.Error, match="observe"):
        client.calibrate(X, "int8")


def test_calibrate_refuses_an_encoding_with_other_groups(client):
    for axis in (None, 1):
        with pytest.raises(ValueError, match=f"axis is 0, but that of the statistics is {axis}"):
            client.calibrate(client.observe(X, axis=axis), qw.Encoding("int8", axis=0))


def histogram(x):
    """The bins and their counts for a matrix with a group in each column."""
    bins = (x.view(np.uint32) >> 16) + 65536 * np.arange(x.shape[1])
    return np.unique(bins[np.isfinite(x)], return_counts=True)


def test_the_histogram_counts_each_finite_value_by_its_upper_bits(client, tight_client):
    x = X.copy()
    x[0, :3] = np.nan, np.inf, 1e-40
    for c in (client, tight_client):
        for axis, groups in ((None, x.reshape(-1, 1)), (0, x.T), (1, x)):
            statistics = c.observe(x, axis=axis)
            assert_same((statistics.bins, statistics.bin_counts), histogram(groups))


def test_a_histogram_of_many_replies_is_whole(client):
    x = gaussian((700, 3000))
    statistics = client.observe(x, axis=1)
    assert statistics.bins.size > 1_000_000
    assert_same((statistics.bins, statistics.bin_counts), histogram(x))


@pytest.mark.parametrize("seed", range(3))
def test_any_split_in_any_order_merges_to_the_same_file(client, tmp_path, seed):
    rng = np.random.default_rng(seed)
    x = X.copy()
    x[:, 0], x[:, 1] = rng.choice([0.0, -0.0], 300), np.nan
    parts = [client.observe(p, axis=1) for p in np.split(x, np.sort(rng.integers(0, 301, 8)))]
    while len(parts) > 1:
        rng.shuffle(parts)
        parts.append(parts.pop().merge(parts.pop()))
    parts[0].save(tmp_path / "merged.json")
    client.observe(x, axis=1).save(tmp_path / "whole.json")
    assert (tmp_path / "merged.json").read_text() == (tmp_path / "whole.json").read_text()
    assert qw.Statistics.load(tmp_path / "merged.json") == parts[0]


def test_range_only_statistics_stay_so_and_serve_only_minmax(client, tmp_path):
    ranges = client.observe(X[:9], range_only=True).merge(client.observe(X[9:]))
    assert ranges == client.observe(X, range_only=True) != client.observe(X)
    ranges.save(tmp_path / "s.json")
    assert qw.Statistics.load(tmp_path / "s.json").bins is None
    assert client.calibrate(ranges, "int8") == client.quantize(X, "int8").encoding
    with pytest.raises(ValueError, match=r"histogram|bins"):
        client.calibrate(ranges, "int8", method="mse")


def test_percentile_keeps_its_share_and_mse_loses_less_than_minmax(client):
    x = np.random.default_rng(0).laplace(size=100_000).astype(np.float32)
    statistics = client.observe(x)
    scale = client.calibrate(statistics, "int8", method="percentile", percentile=99).scale
    assert scale * 127 == pytest.approx(np.percentile(np.abs(x), 99), rel=0.01)
    minmax, mse = (
        client.quantize(x, client.calibrate(statistics, "int4", method=m), measure_error=True)
        for m in ("minmax", "mse")
    )
    assert mse.report.error.mse < minmax.report.error.mse / 2
    for percentile in (0, 101, np.nan, "99"):
        with pytest.raises(ValueError, match="percentile"):
            client.calibrate(statistics, "int8", method="percentile", percentile=percentile)


@pytest.mark.parametrize("method", ["minmax", "percentile", "mse"])
@pytest.mark.parametrize("fields", [{}, {"symmetric": True}, {"profile": "faiss"}], ids=str)
@pytest.mark.parametrize("rows", [3, 200], ids=["few bins a group", "a group a request"])
def test_calibrating_in_parts_gives_what_one_request_does(
    client, tight_client, method, fields, rows
):
    x = gaussian((rows, 900 // rows))
    x[:, 1] = np.nan
    statistics = client.observe(x.T, axis=0)
    whole, parts = (
        c.calibrate(statistics, "uint8", method=method, **fields) for c in (client, tight_client)
    )
    assert parts.axis == 0
    assert_same(client.quantize(x.T, parts).data, client.quantize(x.T, whole).data)
