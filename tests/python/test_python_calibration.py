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
