import pickle

import numpy as np
import pytest
from oracle import assert_same, gaussian

import quantwire as qw

X = gaussian((300, 24))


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


def test_calibrate_refuses_an_unknown_method_and_raw_data(client):
    with pytest.raises(ValueError, match="guess"):
        client.calibrate(client.observe(X), "int8", method="guess")
    with pytest.raises(qw.Error, match="observe"):
        client.calibrate(X, "int8")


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


def test_a_histogram_of_over_a_million_bins_is_whole(client):
    x = gaussian((3000, 700)).T
    statistics = client.observe(x, axis=1)
    assert statistics.bins.size > 1 << 20
    bins = (x.view(np.uint32) >> 16) + 65536 * np.arange(x.shape[1])
    assert_same((statistics.bins, statistics.bin_counts), np.unique(bins, return_counts=True))


@pytest.mark.parametrize(("axis", "shape"), [(None, ()), (1, (24,))])
def test_drift_that_clips_nothing_has_a_distance(client, axis, shape):
    before = client.observe(X, axis=axis)
    assert_same(before.distance(before), np.zeros(shape))
    for x, least in ((X / 4, 0.25), (X * 0, 0.5)):
        assert client.quantize(x, client.calibrate(before, "int8")).report.clipped_high == 0
        assert (client.observe(x, axis=axis).distance(before) >= least).all()
    with pytest.raises(ValueError, match="must be Statistics"):
        before.distance(X)


def test_json_text_is_what_the_files_hold(client, tmp_path):
    statistics = client.observe(X, axis=1)
    for value in (statistics, client.calibrate(statistics, "uint8")):
        value.save(tmp_path / "file.json")
        text, read = value.to_json(), type(value).from_json
        assert text == (tmp_path / "file.json").read_text()
        assert read(text) == read(text.encode()) == read("\ufeff" + text) == value
        for wrong, message in (("file.json", "not JSON"), (None, "str or bytes"), ("{}", "format")):
            with pytest.raises(ValueError, match=message):
                read(wrong)
