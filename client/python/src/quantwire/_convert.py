"""The Convert operation: one attempt, and the result that its replies add up to."""

import dataclasses
import math
from typing import Any

import numpy as np

from . import _wire
from ._arguments import Array, as_array
from ._cluster import Server
from ._deadline import Deadline
from ._dtypes import BYTE, FIXED_BLOCKS, WHOLE
from ._encoding import (
    PARAMETERS,
    Encoding,
    arranged,
    parameter_shape,
    parameters_of,
    read_fields,
)
from ._errors import ArgumentError, broken_reply
from ._lanes import StreamLane, open_lane
from ._report import ErrorReport, Report
from ._source import Source
from ._tensor import QuantizedTensor, result_tensor
from ._upload import Upload
from .v1 import quantizer_pb2, tensor_pb2

# gRPC's limit on a message, less room for the reply's header and report.
_MAX_REPLY = (4 << 20) - 4096


@dataclasses.dataclass
class Conversion:
    """What a call asks for."""

    source: Source
    target: Encoding
    out: Array | None
    cast: bool
    measure_error: bool

    def attempt(self, server: Server, choice: str, deadline: Deadline) -> QuantizedTensor:
        """Sends the whole tensor to one server."""
        capabilities = server.replica.capabilities(deadline)
        shape = self.source.result_shape()
        groups = parameter_shape(self.target, shape)
        arranged(parameters_of(self.target), groups)
        upload = Upload(quantizer_pb2.ConvertRequest(), self.source, capabilities.limits)
        upload.add_encoding("target", self.target)
        upload.request.header.cast = self.cast
        upload.request.header.measure_error = self.measure_error

        count = math.prod(shape)
        size = _byte_count(self.target.dtype, count, capabilities)
        # A scale and a zero point may come back for each group.
        block = FIXED_BLOCKS.get(self.target.dtype)
        reply_size = 8 * (2 * count // block if block else math.prod(groups))
        out = None if self.out is None else self.out.ravel().view(BYTE)

        lane = open_lane(choice, server, self.source, deadline, size, out)
        result = _Result(self, lane)
        finished = False
        try:
            reply_size += size if lane.name == "stream" else 0
            if upload.is_one_request(lane) and reply_size <= _MAX_REPLY:
                request = lane.carry(upload.request, 0, self.source.nbytes)
                result.add(server.replica.call("Convert", request or b"", deadline))
            else:
                with upload.stream(server.replica, "ConvertStream", lane, deadline) as replies:
                    for reply in replies:
                        result.add(reply)
            tensor = result.finish()
            finished = True
        finally:
            lane.close(finished)
        return tensor


def _byte_count(dtype: str, count: int, capabilities: quantizer_pb2.GetCapabilitiesResponse) -> int:
    if dtype in WHOLE:
        return count * WHOLE[dtype].itemsize
    for info in capabilities.types:
        if info.name == dtype:
            return -(-count // info.unit_elements) * info.unit_bytes
    return 0  # The server will say which types there are.


def as_out(value: Any, source: Source, dtype: str) -> Array | None:
    """The caller's array for the result, checked as far as is possible before the call."""
    if value is None:
        return None
    out = as_array(value, "out")
    if isinstance(value, list | tuple) or not (out.flags.writeable and out.flags.c_contiguous):
        raise ArgumentError("out must be a writable, C-contiguous array")
    if np.may_share_memory(out, source.array):
        raise ArgumentError("out overlaps the input, but must be apart from it")
    if out.dtype != (needed := WHOLE.get(dtype, BYTE)):
        raise ArgumentError(f"out has dtype {out.dtype}, but {dtype!r} needs {needed}")
    if dtype in WHOLE and out.shape != (shape := source.result_shape()):
        raise ArgumentError(f"out has shape {list(out.shape)}, but the result has {list(shape)}")
    return out


class _Result:
    def __init__(self, conversion: Conversion, lane: StreamLane) -> None:
        self._conversion, self._lane = conversion, lane
        self._header: quantizer_pb2.ResultHeader | None = None
        self._report: quantizer_pb2.Report | None = None
        self._computed: dict[str, bytearray] = {}
        self._filled = 0

    def add(self, data: bytes) -> None:
        reply, bulk = _wire.parse(quantizer_pb2.ConvertResponse, data, "parameters", "data")
        if self._header is None:
            self._begin(reply.header)
        if "parameters" in bulk:
            _, arrays = _wire.parse(tensor_pb2.Parameters, bulk["parameters"], *PARAMETERS)
            for name, values in arrays.items():
                self._computed.setdefault(name, bytearray()).extend(values)
        if reply.HasField("shared_data"):
            self._lane.collect(reply.shared_data, self._next(reply.shared_data.size))
        if "data" in bulk:
            self._next(len(bulk["data"]))[:] = np.frombuffer(bulk["data"], BYTE)
        if reply.released:
            self._lane.release()
        if reply.HasField("report"):
            self._report = reply.report

    def _begin(self, header: quantizer_pb2.ResultHeader) -> None:
        self._header, self._shape = header, tuple(header.shape)
        out, dtype = self._conversion.out, WHOLE.get(self._conversion.target.dtype)
        if out is None:
            out = np.empty(self._shape, dtype) if dtype else np.empty(header.byte_count, BYTE)
        elif out.nbytes != header.byte_count:
            raise ArgumentError(
                f"out has {out.nbytes} bytes, but the result has {header.byte_count}"
            )
        self._data, self._raw = out, out.ravel().view(BYTE)

    def _next(self, size: int) -> Array:
        start, self._filled = self._filled, self._filled + size
        if self._filled > self._raw.size:
            raise broken_reply("is longer than its header says")
        return self._raw[start : self._filled]

    def finish(self) -> QuantizedTensor:
        header, report = self._header, self._report
        if header is None or report is None or self._filled < self._raw.size:
            raise broken_reply("ended before the result did")
        parameters = parameters_of(self._conversion.target)
        for name, values in self._computed.items():
            parameters[name] = np.frombuffer(memoryview(values).toreadonly(), PARAMETERS[name])
        parameters = arranged(parameters, tuple(header.parameter_shape))
        error = None
        if report.HasField("error"):
            error = ErrorReport(report.error.max_error, report.error.mse, report.error.sqnr)
        counts = (report.count, report.clipped_low, report.clipped_high, report.nan_count)
        return result_tensor(
            self._data,
            self._shape,
            Encoding(**read_fields(header.encoding), **parameters),
            Report(*counts, error, self._lane.name),
        )
