"""How every client observes, merges, compares and calibrates."""

import math

import ml_dtypes
import numpy as np
from cases import INF, INT8, LARGE, NAN, STATISTICS, each, label, noise, refused
from driven import tensor


def test_the_statistics_are_of_each_finite_value(tight):
    # More bins than a reply holds.
    values = noise(1000, 400)
    values[0, 0], values[5, 7] = NAN, INF
    finite = np.isfinite(values)
    bins = (np.arange(400) << 16 | values.view(np.uint32) >> 16)[finite]
    seen = tight.observe(tensor(values), {"axis": 1})
    assert [seen["bins"], seen["bin_counts"]] == [
        a.tolist() for a in np.unique(bins, return_counts=True)
    ]
    assert np.array_equal(np.float32(seen["min"]), values.min(0, initial=INF, where=finite))
    assert np.array_equal(np.float32(seen["max"]), values.max(0, initial=-INF, where=finite))
    assert (seen["count"], seen["nan_count"], seen["infinite_count"]) == (400_000, 1, 1)


def test_codes_are_observed_as_their_values(c):
    seen = c.observe(tensor([2, -4], "int8", scale=[0.5], zero_point=[1]))
    assert (seen["min"], seen["max"], seen["parameter_shape"]) == ([-2.5], [0.5], [])


def test_merged_statistics_equal_those_of_the_whole(c):
    values, columns = noise(90, 7), {"axis": 1}
    values[:9, 2], values[-1, -1] = NAN, INF
    whole = c.observe(tensor(values), columns)
    top, rest = (
        c.observe(tensor(values), columns, size=[9, 7]),
        c.observe(tensor(values[9:]), columns),
    )
    assert c.merge(top, rest) == c.merge(rest, top) == whole
    ranges = c.observe(tensor(values), columns, range_only=True)
    assert ranges == {k: v for k, v in whole.items() if k not in ("bins", "bin_counts")}
    assert c.merge(top, c.observe(tensor(values[9:]), columns, range_only=True)) == ranges
    computed = c.quantize(tensor(values), {"dtype": "uint8"} | columns).encoding
    assert c.calibrate(whole, {"dtype": "uint8"}) == computed


def test_the_order_of_a_merge_does_not_change_the_sign_of_a_zero(c):
    plus, minus = c.observe(tensor([0.0])), c.observe(tensor([-0.0]))
    whole = c.observe(tensor([0.0, -0.0]))
    assert repr(c.merge(plus, minus)) == repr(c.merge(minus, plus)) == repr(whole)


@each("other", [{}, {"axis": 1}, {"axis": 1, "block_size": 3}, {"block_shape": [0, 1]}], ids=label)
def test_statistics_of_other_groups_neither_merge_nor_calibrate(c, other):
    x = tensor(noise(3, 3))
    rows = c.observe(x, {"axis": 0})
    with refused():
        c.merge(rows, c.observe(x, other))
    with refused("axis"):
        c.calibrate(c.observe(x, other), INT8 | {"axis": 0})
    assert c.calibrate(rows, INT8 | {"axis": 0}) == c.calibrate(rows, INT8)


def histograms(columns):
    """The statistics file of a list of groups, made without a client."""
    groups = [np.float32([v for v in column if math.isfinite(v)]) for column in columns]
    bins = [(i << 16) + (values.view(np.uint32) >> 16) for i, values in enumerate(groups)]
    bins, counts = np.unique(np.concatenate(bins), return_counts=True)
    return STATISTICS | {
        "parameter_shape": [len(groups)],
        "count": int(counts.sum()),
        "nan_count": 0,
        "infinite_count": 0,
        "min": [float(values.min()) if values.size else None for values in groups],
        "max": [float(values.max()) if values.size else None for values in groups],
        "bins": bins.tolist(),
        "bin_counts": counts.tolist(),
    }


def test_the_distance_of_each_group_follows_the_order_of_the_values(offline):
    a, b, expected = zip(
        ([1, 2, 3], [3, 3, 2, 2, 1, 1], 0),
        ([1, 2], [3, 4], 1),
        ([NAN], [NAN], 0),
        ([-4, 1], [-1, 1, 1, 1], 0.5),
        ([-2, -1], [-4, 1], 0.5),
        ([-1, 1], [-2, -2, -2, 2], 0.75),
        ([0.0, 0.0], [-0.0], 0),
        ([-1, 0.0, -0.0, 1], [0.0], 0.25),
        ([-3e38, 3e38], [3e38], 0.5),
        ([1], [NAN], 1),
        ([1], [1.001], 0),
        ([NAN], [NAN], 0),
        strict=True,
    )
    a, b = histograms(a), histograms(b)
    assert offline.distance(a, b) == offline.distance(b, a) == list(expected)
    assert offline.distance(histograms([[]]), histograms([[]])) == [0]


def test_the_distance_of_values_that_have_a_bin_each_is_exact(offline):
    a, b = noise(5, 3000), noise(5, 700, seed=1) * np.float32([[1], [0.25], [0], [-1.1], [9]])
    a, b = (np.sort(x.astype(ml_dtypes.bfloat16).astype(np.float32)) for x in (a, b))
    expected = []
    for pair in zip(a, b, strict=True):
        first, second = (np.searchsorted(x, np.concatenate(pair), "right") / x.size for x in pair)
        expected.append(np.abs(first - second).max())
    assert offline.distance(histograms(a), histograms(b)) == expected


def test_a_distance_needs_two_histograms_of_the_same_groups(offline):
    seen = histograms([[1], [2]])
    ranges = {k: v for k, v in seen.items() if k not in ("bins", "bin_counts")}
    for other, word in (
        (ranges, "range_only"),
        (seen | {"axis": 0}, "compared"),
        (histograms([[1]]), "compared"),
    ):
        for pair in ((seen, other), (other, seen)):
            with refused(word):
                offline.distance(*pair)


def test_each_method_chooses_its_range(c):
    seen = c.observe(tensor(np.append(noise(100_000), 700)))
    for options, low, high in (
        ({}, 700, 700),
        ({"method": "percentile"}, 12.8, 13.2),
        ({"method": "percentile", "percentile": 50}, 6.4, 6.6),
        ({"method": "mse"}, 10, 30),
    ):
        assert low <= 7 * c.calibrate(seen, {"dtype": "int4"}, **options)["scale"][0] <= high


def test_calibrating_names_what_it_lacks(c):
    seen, ranges = (c.observe(tensor([1, 2]), range_only=only) for only in (False, True))
    for statistics, options, word in (
        (seen, {"method": "guess"}, "guess"),
        (seen, {"method": "percentile", "percentile": 0}, "percentile"),
        (ranges, {"method": "mse"}, "histogram"),
        (c.observe(tensor([NAN])), {}, "finite"),
    ):
        with refused(word):
            c.calibrate(statistics, INT8, **options)


def test_quantizing_needs_no_finite_value_even_in_two_passes(tight):
    assert tight.quantize(tensor(np.full(LARGE, NAN)), INT8).encoding["scale"] == [1]


@each("dtype", ["int8", "uint8"])
def test_more_groups_than_fit_in_a_request_calibrate_as_one(tight, directly, dtype):
    # Some requests have no finite value, and the last may be one group.
    x = tensor(np.concatenate([noise(4096), np.full(8192, NAN), [3]]))
    to = {"dtype": dtype, "axis": 0}
    assert tight.calibrate(tight.observe(x, {"axis": 0}), to) == directly(x, to).encoding


@each("rows", [5, 100])
def test_histograms_calibrate_the_same_wherever_they_are_cut(world, server, tight_server, rows):
    # Each of five rows has so many bins that it goes alone, but for one that has none.
    values = noise(5, 7000) * np.float32(0.5) ** (np.arange(7000) % 7)
    values[2] = NAN
    seen = world.connect(server.address).observe(tensor(values.reshape(rows, -1)), {"axis": 0})
    for to in (INT8, {"dtype": "uint8"}, {"dtype": "uint8", "profile": "faiss"}):
        whole, cut = (
            world.connect(s.address).calibrate(seen, to, method="percentile")
            for s in (server, tight_server)
        )
        assert cut == whole
        assert len(whole.get("zero_point", [0])) in (1, rows)
