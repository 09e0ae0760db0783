"""Statistics come from a backend in parts, and go to it in parts."""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ._arguments import Array
from ._encoding import PARAMETERS, Encoding, arranged
from ._statistics import BINS_PER_GROUP, Statistics, granularity, sum_histograms
from ._waiting import Waiter

_NO_BINS = np.empty(0, np.int64)


class Observed:
    """What has been found of one tensor so far, as in `ObserveResponse`."""

    def __init__(self, groups: Encoding, range_only: bool) -> None:
        self._groups, self._range_only = groups, range_only
        self._ends = bytearray(), bytearray()
        self._histograms = [(_NO_BINS, _NO_BINS)]

    def add(self, low: Any, high: Any, bins: Array, counts: Array) -> None:
        """Takes the bytes of the next groups' ranges, and any bins."""
        self._ends[0].extend(low)
        self._ends[1].extend(high)
        if bins.size:
            self._histograms.append((bins, counts))
            # Bins may come again and again, so they are summed as they pile up.
            if sum(bins.size for bins, _ in self._histograms) > 4 * self._histograms[0][0].size:
                self._histograms = [sum_histograms(self._histograms)]

    def finish(self, shape: Sequence[int], count: int, nans: int, infinities: int) -> Statistics:
        """The whole, given the shape of its groups and its totals."""
        low, high = (np.frombuffer(ends, "<f4").reshape(shape) for ends in self._ends)
        histogram = (None, None) if self._range_only else sum_histograms(self._histograms)
        return Statistics(
            low, high, count, nans, infinities, *histogram, **granularity(self._groups)
        )


async def calibrate_in_parts(
    statistics: Statistics,
    method: str,
    step: int,
    ask: Callable[..., Awaitable[dict[str, Any]]],
    waiter: Waiter,
) -> Encoding:
    """Joins the fields that `ask(min, max, bins, bin_counts)` gives for runs of groups.

    A run has at most `step` groups and `step` bins, but at least one group.
    """
    parts = [await ask(*part) for part in _cut(statistics, step, with_bins=method != "minmax")]
    arrays, nbytes = {}, statistics.min.nbytes
    for name in parts[0].keys() & PARAMETERS:
        joined = await waiter.work(nbytes, np.concatenate, [part[name] for part in parts])
        each = joined.size == statistics.min.size and name != "tensor_scale"
        if each and name == "zero_point" and joined.size == len(parts) > 1:
            # One group cannot show whether its value would stand for all, but two empty ones can.
            none = np.full(2, np.inf, "<f4")
            each = (await ask(none, -none, _NO_BINS, _NO_BINS))[name].size == 2
        arrays[name] = joined if each else parts[0][name]
    fields = parts[0] | arranged(arrays, statistics.min.shape)
    return await waiter.work(nbytes, lambda: Encoding(**fields))


def _cut(statistics: Statistics, step: int, with_bins: bool) -> Iterator[tuple[Array, ...]]:
    low, high = (np.ascontiguousarray(v, "<f4").ravel() for v in (statistics.min, statistics.max))
    bins: Array = _NO_BINS
    counts: Array = _NO_BINS
    if with_bins and statistics.bins is not None and statistics.bin_counts is not None:
        bins = np.ascontiguousarray(statistics.bins, np.int64)
        counts = np.ascontiguousarray(statistics.bin_counts, np.int64)
    start = first = 0
    while start < max(low.size, 1):
        stop = start + step
        if first + step < bins.size:
            stop = min(stop, max(int(bins[first + step]) // BINS_PER_GROUP, start + 1))
        last = int(np.searchsorted(bins, stop * BINS_PER_GROUP))
        part_bins = bins[first:last] - start * BINS_PER_GROUP
        yield low[start:stop], high[start:stop], part_bins, counts[first:last]
        start, first = stop, last
