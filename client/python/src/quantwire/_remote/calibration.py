"""One attempt at each of the Observe and Calibrate operations."""

from collections.abc import Iterator

import numpy as np

from .. import _wire
from .._arguments import Array
from .._backend import Calibration
from .._deadline import Deadline
from .._encoding import PARAMETERS, Encoding, arranged, parse_fields, write_encoding
from .._errors import broken_reply
from .._source import Source
from .._statistics import BINS_PER_GROUP, Statistics, granularity, sum_histograms
from ..v1 import quantizer_pb2
from .cluster import Server
from .lanes import open_lane
from .upload import Upload

# So many groups, with so many bins among them, fit a request and its reply.
_MAX_PART = 131_072
_NO_BINS = np.empty(0, np.int64)


def observe(
    server: Server,
    source: Source,
    groups: Encoding,
    range_only: bool,
    choice: str,
    deadline: Deadline,
) -> Statistics:
    """The statistics of a tensor, in the groups of an encoding."""
    header = quantizer_pb2.ObserveHeader(range_only=range_only, **granularity(groups))
    limits = server.replica.capabilities(deadline).limits
    upload = Upload(quantizer_pb2.ObserveRequest(header=header), limits, source)
    ranges = {"min": bytearray(), "max": bytearray()}
    histograms = [(_NO_BINS, _NO_BINS)]
    report = None
    lane = open_lane(choice, server, source, deadline)
    finished = False
    try:
        with upload.stream(server.replica, "Observe", source, lane, deadline) as replies:
            for data in replies:
                reply, bulk = _wire.parse(quantizer_pb2.ObserveResponse, data, "statistics")
                if reply.released:
                    lane.release()
                part, arrays = _wire.parse(
                    quantizer_pb2.Statistics, bulk.get("statistics", b""), *ranges
                )
                for name, values in arrays.items():
                    ranges[name].extend(values)
                if part.bins:
                    histograms.append((np.array(part.bins), np.array(part.bin_counts)))
                    # Bins may come again and again, so they are summed as they pile up.
                    if sum(bins.size for bins, _ in histograms) > 4 * histograms[0][0].size:
                        histograms = [sum_histograms(histograms)]
                if reply.HasField("report"):
                    report = reply.report
        if report is None:
            raise broken_reply("ended before the statistics did")
        finished = True
    finally:
        lane.close(finished)
    low, high = (np.frombuffer(v, "<f4").reshape(report.parameter_shape) for v in ranges.values())
    counts = report.count, report.nan_count, report.infinite_count
    histogram = (None, None) if range_only else sum_histograms(histograms)
    return Statistics(low, high, *counts, *histogram, **granularity(groups))


def calibrate(
    server: Server, statistics: Statistics, calibration: Calibration, deadline: Deadline
) -> Encoding:
    """The target with parameters for the groups of `statistics`, asked for in parts."""
    request = quantizer_pb2.CalibrateRequest(
        method=calibration.method,
        percentile=calibration.percentile,
        # One part may have no finite value although the whole has.
        allow_empty=calibration.allow_empty or bool((statistics.min <= statistics.max).any()),
    )
    write_encoding(calibration.target, request.target)
    if calibration.source:
        write_encoding(calibration.source, request.source)
    head = request.SerializeToString()
    step = min(_MAX_PART, server.replica.capabilities(deadline).limits.max_message_size // 32)
    parts = []
    for part in _cut(statistics, step, with_bins=request.method != "minmax"):
        message = _wire.serialize(quantizer_pb2.CalibrateRequest, head, statistics=part)
        reply = server.replica.call("Calibrate", message, deadline)
        _, bulk = _wire.parse(quantizer_pb2.CalibrateResponse, reply, "encoding")
        parts.append(parse_fields(bulk["encoding"]))
    arrays = {}
    for name in parts[0].keys() & PARAMETERS:
        joined = np.concatenate([part[name] for part in parts])
        # Otherwise each part has one value that stands for all.
        arrays[name] = joined if joined.size == statistics.min.size else parts[0][name]
    return Encoding(**parts[0] | arranged(arrays, statistics.min.shape))


def _cut(statistics: Statistics, step: int, with_bins: bool) -> Iterator[bytes]:
    """Serialized runs of at most `step` groups and `step` bins, but at least one group."""
    low, high = (np.ascontiguousarray(v, "<f4").ravel() for v in (statistics.min, statistics.max))
    bins: Array = _NO_BINS
    counts: Array = _NO_BINS
    if with_bins and statistics.bins is not None and statistics.bin_counts is not None:
        bins, counts = statistics.bins, statistics.bin_counts
    start = first = 0
    while start < max(low.size, 1):
        stop = start + step
        if first + step < bins.size:
            stop = min(stop, max(int(bins[first + step]) // BINS_PER_GROUP, start + 1))
        last = int(np.searchsorted(bins, stop * BINS_PER_GROUP))
        histogram = quantizer_pb2.Statistics(
            bins=(bins[first:last] - start * BINS_PER_GROUP).tolist(),
            bin_counts=counts[first:last].tolist(),
        )
        yield _wire.serialize(
            quantizer_pb2.Statistics,
            histogram.SerializeToString(),
            min=low[start:stop],
            max=high[start:stop],
        )
        start, first = stop, last
