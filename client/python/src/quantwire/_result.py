"""Adds the replies of a conversion up to its result."""

from typing import Any, NamedTuple

import numpy as np

from . import _wire
from ._arguments import Array
from ._dtypes import BYTE, data_shape, data_type
from ._encoding import PARAMETERS, Encoding, arranged, parameters_of, read_fields, with_parameters
from ._errors import ArgumentError, broken_reply
from ._lanes import StreamLane
from ._report import ErrorReport, Report
from ._tensor import QuantizedTensor, result_tensor
from .v1 import quantizer_pb2, tensor_pb2

# Below this length, the generated class copies a reply's data sooner than `_wire` finds it.
_SHORT_REPLY = 64 << 10
_MAX_KNOWN = 256


class Description(NamedTuple):
    """What a result's header says, with the parameters that the caller gave."""

    header: quantizer_pb2.ResultHeader
    shape: tuple[int, ...]
    groups: tuple[int, ...]
    encoding: Encoding
    data_shape: tuple[int, ...]
    data_type: np.dtype[Any]
    nbytes: int


class Describer:
    """Reads the headers of one target's results, and remembers the last."""

    def __init__(self, target: Encoding) -> None:
        self._target = target
        self._last: Description | None = None

    def read(self, header: quantizer_pb2.ResultHeader) -> Description:
        """The meaning of a header."""
        if (last := self._last) is None or last.header != header:
            dtype, shape, size = self._target.dtype, tuple(header.shape), header.byte_count
            groups = tuple(header.parameter_shape)
            given = arranged(parameters_of(self._target), groups)
            last = self._last = Description(
                # A copy, since the header keeps its whole reply in memory.
                quantizer_pb2.ResultHeader.FromString(header.SerializeToString()),
                shape,
                groups,
                with_parameters(Encoding(**read_fields(header.encoding)), given),
                data_shape(dtype, shape, size),
                data_type(dtype),
                size,
            )
        return last


class Result:
    """The replies of one attempt so far."""

    def __init__(self, describer: Describer, lane: StreamLane, out: Array | None) -> None:
        self._describer, self._lane, self._out = describer, lane, out
        self._description: Description | None = None
        self._report: quantizer_pb2.Report | None = None
        self._computed: dict[str, bytearray] = {}
        self._filled = 0

    def add(self, message: bytes) -> None:
        """Takes the next reply."""
        data: bytes | memoryview
        if len(message) < _SHORT_REPLY:
            reply = quantizer_pb2.ConvertResponse.FromString(message)
            data = reply.data
        else:
            reply, bulk = _wire.parse(quantizer_pb2.ConvertResponse, message, "data")
            data = bulk.get("data", b"")
        if self._description is None:
            self._begin(self._describer.read(reply.header))
        if reply.HasField("parameters"):
            for name, values in _read_parameters(reply.parameters).items():
                self._computed.setdefault(name, bytearray()).extend(values)
        if reply.HasField("shared_data"):
            self._lane.collect(reply.shared_data, self._next(reply.shared_data.size))
        if data:
            self._next(len(data))[:] = data
        if reply.released:
            self._lane.release()
        if reply.HasField("report"):
            self._report = reply.report

    def _begin(self, description: Description) -> None:
        self._description, out = description, self._out
        if out is None:
            out = np.empty(description.data_shape, description.data_type)
        elif out.nbytes != description.nbytes:
            raise ArgumentError(
                f"out has {out.nbytes} bytes, but the result has {description.nbytes}"
            )
        elif out.shape != description.data_shape:
            out = out.reshape(description.data_shape)
        self._data, self._raw = out, np.frombuffer(out, BYTE).data

    def _next(self, size: int) -> memoryview:
        start, self._filled = self._filled, self._filled + size
        if self._filled > len(self._raw):
            raise broken_reply("is longer than its header says")
        return self._raw[start : self._filled]

    def finish(self) -> QuantizedTensor:
        """The result, if it is whole."""
        description, report = self._description, self._report
        if description is None or report is None or self._filled < len(self._raw):
            raise broken_reply("ended before the result did")
        encoding = description.encoding
        if self._computed:
            encoding = _with_computed(description, self._computed)
        counts = _read_report(report, self._lane.name)
        return result_tensor(self._data, description.shape, encoding, counts)


class ShortReplies:
    """As `Result`, for the single replies to small tensors of one kind.

    With given parameters, those differ in little but their data. So what came before the data is
    remembered with its meaning.
    """

    def __init__(self, describer: Describer, nbytes: int) -> None:
        self._describer, self._nbytes = describer, nbytes
        self._data_opening = _wire.opening(quantizer_pb2.ConvertResponse, "data", nbytes)
        self._known: dict[bytes, tuple[Any, ...]] = {}

    def read(self, message: bytes) -> QuantizedTensor:
        """The result in a reply."""
        start = len(message) - self._nbytes
        if (known := self._known.get(message[:start])) is None:
            return self._parse(message, message[:start])
        array_shape, array_type, shape, encoding, report = known
        array: Array = np.ndarray(array_shape, array_type, bytearray(message[start:]))
        return result_tensor(array, shape, encoding, report)

    def _parse(self, message: bytes, before: bytes) -> QuantizedTensor:
        reply = quantizer_pb2.ConvertResponse.FromString(message)
        description, data = self._describer.read(reply.header), reply.data
        if not reply.HasField("report") or len(data) != description.nbytes:
            raise broken_reply("is not the whole result")
        shape, encoding = description.shape, description.encoding
        array: Array = np.ndarray(description.data_shape, description.data_type, bytearray(data))
        report = _read_report(reply.report, "stream")
        if reply.HasField("parameters"):
            encoding = _with_computed(description, _read_parameters(reply.parameters))
        elif before.endswith(self._data_opening) and message[len(before) :] == data:
            if len(self._known) >= _MAX_KNOWN:
                self._known.clear()
            self._known[before] = array.shape, array.dtype, shape, encoding, report
        return result_tensor(array, shape, encoding, report)


def _read_parameters(message: tensor_pb2.Parameters) -> dict[str, memoryview]:
    return _wire.parse(tensor_pb2.Parameters, message.SerializeToString(), *PARAMETERS)[1]


def _with_computed(description: Description, computed: dict[str, Any]) -> Encoding:
    arrays = {
        name: np.frombuffer(memoryview(values).toreadonly(), PARAMETERS[name])
        for name, values in computed.items()
    }
    return with_parameters(description.encoding, arranged(arrays, description.groups))


def _read_report(report: quantizer_pb2.Report, lane: str) -> Report:
    error = None
    if report.HasField("error"):
        error = ErrorReport(report.error.max_error, report.error.mse, report.error.sqnr)
    counts = report.count, report.clipped_low, report.clipped_high, report.nan_count
    return Report(*counts, error, lane)
