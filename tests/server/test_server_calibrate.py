"""Calibrate, which takes its groups a few at a time."""

import numpy as np
import pytest
from calls import Code, fails, metric, stub_for, wait_for

from quantwire.v1 import quantizer_pb2 as pb


def calibration(groups, method, empty=()):
    """Each group has a range of its own, and one to three bins."""
    top = 16256 + np.arange(groups) % 100
    high = ((top << 16) | 0x8000).astype(np.uint32).view(np.float32)
    kept = [group for group in range(groups) if group not in empty]
    bins = [(g << 16) + int(top[g]) - 200 * k for g in kept for k in range(g % 3, -1, -1)]
    statistics = {
        "min": [np.inf if group in empty else -0.5 for group in range(groups)],
        "max": [-np.inf if group in empty else high[group] for group in range(groups)],
        "bins": bins,
        "bin_counts": [1 + b % 7 for b in bins],
    }
    target = {"dtype": "uint8", "axis": 0}
    return pb.CalibrateRequest(statistics=statistics, target=target, method=method)


@pytest.mark.parametrize("method", ["mse", "percentile"])
def test_a_calibration_in_parts_gives_each_group_what_it_gets_alone(server, method):
    stub = stub_for(server.address)
    request = calibration(400, method, empty={0, 1, 200, *range(390, 400)})
    found = stub.Calibrate(request).encoding
    assert (len(found.scale), len(found.zero_point), found.axis) == (400, 400, 0)
    given = request.statistics
    for group in range(400):
        bins = [
            (b & 0xFFFF, n)
            for b, n in zip(given.bins, given.bin_counts, strict=True)
            if b >> 16 == group
        ]
        statistics = {
            "min": [given.min[group]],
            "max": [given.max[group]],
            "bins": [b for b, _ in bins],
            "bin_counts": [n for _, n in bins],
        }
        one = pb.CalibrateRequest(
            statistics=statistics, target=request.target, method=method, allow_empty=True
        )
        alone = stub.Calibrate(one).encoding
        assert (*alone.scale, *alone.zero_point) == (found.scale[group], found.zero_point[group])


def test_an_error_in_a_calibration_counts_from_its_first_group(server):
    request = calibration(400, "mse")
    request.statistics.bin_counts[700] = 0
    with fails(Code.INVALID_ARGUMENT, "bin_counts[700]"):
        stub_for(server.address).Calibrate(request)


def test_long_calibrations_stop_at_their_deadline(start_server):
    server = start_server("--threads=1")
    stub = stub_for(server.unix_address)
    request = calibration(300_000, "mse")
    call = stub.Calibrate.future(request, timeout=1)
    assert call.code() == Code.DEADLINE_EXCEEDED
    wait_for(lambda: metric(server, "quantwire_streams"), 0, seconds=5)
