"""One attempt at each of the Observe and Calibrate operations."""

from typing import Any

import numpy as np

from .. import _wire
from .._arguments import Array
from .._backend import Calibration
from .._deadline import Deadline
from .._encoding import Encoding, parse_fields, write_encoding
from .._errors import broken_reply
from .._parts import Observed, calibrate_in_parts
from .._source import Source
from .._statistics import Statistics, granularity
from .._waiting import SLOW
from ..v1 import quantizer_pb2
from .cluster import Server
from .lanes import open_lane
from .upload import Upload

# Four times so many groups, with so many bins among them, would fit a request and its reply. But
# Protobuf holds the GIL while it takes the bins, which would hold up an event loop.
_MAX_PART = 32_768


async def observe(
    server: Server,
    source: Source,
    groups: Encoding,
    range_only: bool,
    choice: str,
    deadline: Deadline,
) -> Statistics:
    """The statistics of a tensor, in the groups of an encoding."""
    header = quantizer_pb2.ObserveHeader(range_only=range_only, **granularity(groups))
    replica, waiter = server.replica, server.replica.waiter
    limits = (await replica.capabilities(deadline)).limits
    upload = Upload(quantizer_pb2.ObserveRequest(header=header), limits, source)
    observed, report = Observed(groups, range_only), None

    def add(data: bytes) -> bool:
        nonlocal report
        reply, bulk = _wire.parse(quantizer_pb2.ObserveResponse, data, "statistics")
        part, ends = _wire.parse(
            quantizer_pb2.Statistics, bulk.get("statistics", b""), "min", "max"
        )
        histogram = np.array(part.bins), np.array(part.bin_counts)
        observed.add(ends.get("min", b""), ends.get("max", b""), *histogram)
        if reply.HasField("report"):
            report = reply.report
        return reply.released

    async def take(data: bytes) -> None:
        if await waiter.work(len(data) if range_only else SLOW, add, data):
            lane.release()

    lane = await open_lane(choice, server, source, deadline)
    finished = False
    try:
        await replica.stream("Observe", upload.requests(source, lane), take, deadline)
        if report is None:
            raise broken_reply("ended before the statistics did")
        finished = True
    finally:
        await lane.close(finished)
    counts = report.count, report.nan_count, report.infinite_count
    return await waiter.work(SLOW, observed.finish, report.parameter_shape, *counts)


async def calibrate(
    server: Server, statistics: Statistics, calibration: Calibration, deadline: Deadline
) -> Encoding:
    """The target with parameters for the groups of `statistics`, asked for in parts."""
    request = quantizer_pb2.CalibrateRequest(
        method=calibration.method,
        percentile=calibration.percentile,
        allow_empty=calibration.allow_empty,
    )
    write_encoding(calibration.target, request.target)
    if calibration.source:
        write_encoding(calibration.source, request.source)
    head = request.SerializeToString()
    replica, waiter = server.replica, server.replica.waiter

    def serialize(low: Array, high: Array, bins: Array, counts: Array) -> bytes:
        histogram = quantizer_pb2.Statistics(bins=bins.tolist(), bin_counts=counts.tolist())
        part = _wire.serialize(type(histogram), histogram.SerializeToString(), min=low, max=high)
        return _wire.serialize(quantizer_pb2.CalibrateRequest, head, statistics=part)

    async def ask(*part: Array) -> dict[str, Any]:
        reply = await replica.call("Calibrate", await waiter.work(SLOW, serialize, *part), deadline)
        _, bulk = _wire.parse(quantizer_pb2.CalibrateResponse, reply, "encoding")
        return parse_fields(bulk["encoding"])

    step = min(_MAX_PART, (await replica.capabilities(deadline)).limits.max_message_size // 32)
    return await calibrate_in_parts(statistics, calibration.method, step, ask, waiter)
