"""`inspect` and `compare` on files of statistics."""

import json

import numpy as np
import pytest

import quantwire as qw

# Whole numbers have a bin each, so their distance is exactly that of the values.
A = np.float32(np.random.default_rng(0).integers(-50, 50, (400, 3)))
B = A * np.float32([1, 0, 2])


def distance(a, b):
    return max(abs(np.mean(a <= value) - np.mean(b <= value)) for value in {*a, *b})


@pytest.fixture
def observe(quantwire):
    def run(name, x, flags="--axis 1"):
        np.save("x.npy", x)
        quantwire(f"calibrate x.npy e.json --to int8 --force --save-statistics {name} {flags}")

    run("a.json", A)
    run("b.json", B)
    return run


def test_compare_gives_each_groups_distance(quantwire, observe):
    expected = [distance(a, b) for a, b in zip(A.T, B.T, strict=True)]
    found = json.loads(quantwire("compare a.json b.json --json"))
    assert found["distances"] == pytest.approx(expected)
    assert (found["distance"], found["worst_group"]) == (pytest.approx(expected[1]), [1])
    assert quantwire("compare a.json b.json") == (
        f"distance {expected[1]:.4f} in group [1], and {np.mean(expected):.4f} on average over 3"
        " groups\n"
    )


def test_a_distance_past_the_threshold_exits_with_5_and_is_still_printed(quantwire, observe):
    quantwire("compare a.json a.json --threshold 0")
    quantwire("compare a.json b.json --threshold 0.6")
    process = quantwire.start("compare a.json b.json --threshold 0.4 --json")
    out, error = process.communicate()
    assert (process.returncode, json.loads(out)["groups_past_threshold"]) == (5, 1)
    assert error == "quantwire: the distance is past the threshold of 0.4 in 1 of 3 groups\n"


def test_values_that_the_distance_leaves_out_are_warned_of(quantwire, observe):
    observe("nan.json", np.concatenate([A, A * np.nan]))
    (warning,) = quantwire.warnings("compare a.json nan.json --threshold 0")
    assert warning.startswith("nan.json: 1200 of its 2400 values are NaN")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("a.json whole.json", "cannot be compared"),
        ("a.json ranges.json", "ranges.json has no histogram"),
        ("a.json e.json", "e.json: not a statistics file"),
        ("a.json", "needs two files"),
        ("a.json x.npy", "needs two files"),
        ("x.npy --threshold 0.1", "needs two files"),
        ("a.json b.json --threshold 5", "from 0 to 1"),
        ("a.json b.json --threshold nan", "from 0 to 1"),
        ("a.json b.json --axis 1", "--axis does not go with"),
    ],
)
def test_what_has_no_distance_is_refused(quantwire, observe, server, arguments, words):
    observe("whole.json", A, "")
    with qw.Client(server.address) as client:
        client.observe(A, axis=1, range_only=True).save("ranges.json")
    assert words in quantwire(f"compare {arguments}", code=2)


def test_inspect_shows_statistics_as_it_does_their_values(quantwire, observe):
    found = json.loads(quantwire("inspect b.json x.npy --json"))
    (seen,), (values,) = found["statistics"], found["tensors"]
    figures = "min", "max", "nan_count", "infinite_count", "histogram"
    assert seen == {key: values[key] for key in figures} | {
        "file": "b.json",
        "axis": 1,
        "block_size": None,
        "block_shape": [],
        "parameter_shape": [3],
        "count": 1200,
    }
    _, row = quantwire("inspect a.json").splitlines()
    assert row.split()[:9] == ["a.json", "--axis", "1", "[3]", "1200", "-50", "49", "0", "0"]
