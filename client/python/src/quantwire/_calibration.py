"""One attempt at each of the Observe and Calibrate operations."""

from typing import Any

import numpy as np

from . import _wire
from ._cluster import Server
from ._deadline import Deadline
from ._encoding import PARAMETERS, Encoding, arranged, as_encoding, parse_fields, write_encoding
from ._errors import broken_reply
from ._lanes import open_lane
from ._source import Source
from ._statistics import Statistics, granularity
from ._upload import Upload
from .v1 import quantizer_pb2

_MAX_GROUPS = 262_144


def observe(
    server: Server, source: Source, groups: Encoding, choice: str, deadline: Deadline
) -> Statistics:
    """The statistics of a tensor, in the groups of an encoding."""
    fields: dict[str, Any] = granularity(groups)
    request = quantizer_pb2.ObserveRequest(header=quantizer_pb2.ObserveHeader(**fields))
    upload = Upload(request, source, server.replica.capabilities(deadline).limits)
    ranges = {"min": bytearray(), "max": bytearray()}
    report = None
    lane = open_lane(choice, server, source, deadline)
    finished = False
    try:
        with upload.stream(server.replica, "Observe", lane, deadline) as replies:
            for data in replies:
                reply, bulk = _wire.parse(quantizer_pb2.ObserveResponse, data, "statistics")
                _, arrays = _wire.parse(
                    quantizer_pb2.Statistics, bulk.get("statistics", b""), *ranges
                )
                for name, values in arrays.items():
                    ranges[name].extend(values)
                if reply.released:
                    lane.release()
                if reply.HasField("report"):
                    report = reply.report
        if report is None:
            raise broken_reply("ended before the statistics did")
        finished = True
    finally:
        lane.close(finished)
    low, high = (np.frombuffer(v, "<f4").reshape(report.parameter_shape) for v in ranges.values())
    return Statistics(low, high, report.count, report.nan_count, report.infinite_count, **fields)


def calibrate(
    server: Server,
    statistics: Statistics,
    target: Encoding,
    method: str,
    allow_empty: bool,
    deadline: Deadline,
) -> Encoding:
    """`target` with parameters for the groups of `statistics`, asked for in parts."""
    target = as_encoding(target, **granularity(statistics))
    low, high = (np.ascontiguousarray(v, "<f4").ravel() for v in (statistics.min, statistics.max))
    # One part may have no finite value although the whole has.
    request = quantizer_pb2.CalibrateRequest(
        method=method, allow_empty=allow_empty or bool((low <= high).any())
    )
    write_encoding(target, request.target)
    limits = server.replica.capabilities(deadline).limits
    step = min(_MAX_GROUPS, limits.max_message_size // 16)
    parts = []
    for start in range(0, max(low.size, 1), step):
        ranges = _wire.serialize(
            quantizer_pb2.Statistics(),
            min=low[start : start + step],
            max=high[start : start + step],
        )
        reply = server.replica.call(
            "Calibrate", _wire.serialize(request, statistics=ranges), deadline
        )
        _, bulk = _wire.parse(quantizer_pb2.CalibrateResponse, reply, "encoding")
        parts.append(parse_fields(bulk["encoding"]))
    # An array with one value for the first part's groups has one for all.
    arrays = {
        name: first if first.size == 1 else np.concatenate([part[name] for part in parts])
        for name, first in parts[0].items()
        if name in PARAMETERS
    }
    return Encoding(**parts[0] | arranged(arrays, statistics.min.shape))
