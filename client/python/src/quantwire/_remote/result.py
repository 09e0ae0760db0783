"""Adds the replies of a conversion up to its result."""

from typing import Any

import numpy as np

from .. import _wire
from .._arguments import Array
from .._backend import ResultForm
from .._dtypes import BYTE
from .._encoding import PARAMETERS, Encoding, read_fields, with_parameters
from .._errors import broken_reply
from .._report import ErrorReport, ReportFields
from .._tensor import QuantizedTensor, result_tensor
from ..v1 import quantizer_pb2, tensor_pb2
from .lanes import StreamLane

# Below this length, the generated class copies a reply's data sooner than `_wire` finds it.
_SHORT_REPLY = 64 << 10
_MAX_KNOWN = 256


class Describer:
    """Reads the headers of one target's results, and remembers the last."""

    def __init__(self, target: Encoding) -> None:
        self._target = target
        self._last: tuple[bytes, ResultForm] | None = None

    def read(self, header: quantizer_pb2.ResultHeader) -> ResultForm:
        """The meaning of a header."""
        serialized = header.SerializeToString()
        if (last := self._last) is None or last[0] != serialized:
            fields, groups = read_fields(header.encoding), header.parameter_shape
            form = ResultForm(self._target, header.shape, fields, groups, header.byte_count)
            last = self._last = serialized, form
        return last[1]


class Result:
    """The replies of one attempt so far."""

    def __init__(self, describer: Describer, lane: StreamLane, out: Array | None) -> None:
        self._describer, self._lane, self._out = describer, lane, out
        self._form: ResultForm | None = None
        self._report: quantizer_pb2.Report | None = None
        self._computed: dict[str, bytearray] = {}
        self._filled = 0

    def add(self, message: bytes) -> bool:
        """Takes the next reply. Returns whether the server is done with the oldest piece."""
        data: bytes | memoryview
        if len(message) < _SHORT_REPLY:
            reply = quantizer_pb2.ConvertResponse.FromString(message)
            data = reply.data
        else:
            reply, bulk = _wire.parse(quantizer_pb2.ConvertResponse, message, "data")
            data = bulk.get("data", b"")
        if self._form is None:
            self._form = self._describer.read(reply.header)
            self._data = self._form.array(self._out)
            self._raw = np.frombuffer(self._data, BYTE).data
        if reply.HasField("parameters"):
            for name, values in _read_parameters(reply.parameters).items():
                self._computed.setdefault(name, bytearray()).extend(values)
        if reply.HasField("shared_data"):
            self._lane.collect(reply.shared_data, self._next(reply.shared_data.size))
        if data:
            self._next(len(data))[:] = data
        if reply.HasField("report"):
            self._report = reply.report
        return reply.released

    def _next(self, size: int) -> memoryview:
        start, self._filled = self._filled, self._filled + size
        if self._filled > len(self._raw):
            raise broken_reply("is longer than its header says")
        return self._raw[start : self._filled]

    def finish(self) -> QuantizedTensor:
        """The result, if it is whole."""
        form, report = self._form, self._report
        if form is None or report is None or self._filled < len(self._raw):
            raise broken_reply("ended before the result did")
        encoding = form.encoding
        if self._computed:
            encoding = form.encoding_with(self._computed)
        return result_tensor(
            self._data, form.shape, encoding, _read_report(report, self._lane.name)
        )


class ShortReplies:
    """As `Result`, for the single replies to small tensors of one kind.

    Those differ in little but their data and their computed parameters. So all their other bytes
    are remembered with their meaning.
    """

    def __init__(self, describer: Describer, nbytes: int) -> None:
        self._describer, self._nbytes = describer, nbytes
        self._data_opening = _wire.opening(quantizer_pb2.ConvertResponse, "data", nbytes)
        # Where those other bytes lie, and what they have meant there.
        self._known: tuple[list[slice], dict[bytes, tuple[Any, ...]]] = [], {}

    def read(self, message: bytes) -> QuantizedTensor:
        """The result in a reply."""
        frame, meanings = self._known
        key = message[frame[0]] if len(frame) == 1 else b"".join([message[s] for s in frame])
        if (known := meanings.get(key)) is None:
            return self._parse(message)
        length, array_shape, array_type, shape, encoding, computed, report = known
        if len(message) != length:
            return self._parse(message)
        array: Array = np.ndarray(array_shape, array_type, bytearray(message[-self._nbytes :]))
        if computed:
            arrays = {
                name: np.ndarray(groups, kind, message[span])
                for name, groups, kind, span in computed
            }
            encoding = with_parameters(encoding, arrays)
        return result_tensor(array, shape, encoding, report)

    def _parse(self, message: bytes) -> QuantizedTensor:
        reply = quantizer_pb2.ConvertResponse.FromString(message)
        form, data = self._describer.read(reply.header), reply.data
        if not reply.HasField("report") or len(data) != form.nbytes:
            raise broken_reply("is not the whole result")
        array: Array = np.ndarray(form.data_shape, form.data_type, bytearray(data))
        encoding = form.encoding
        if reply.HasField("parameters"):
            encoding = form.encoding_with(_read_parameters(reply.parameters))
        result = result_tensor(array, form.shape, encoding, _read_report(reply.report, "stream"))
        ends_with_data = len(data) == self._nbytes and message.endswith(self._data_opening + data)
        # A measured error never comes twice.
        if data and ends_with_data and not reply.report.HasField("error"):
            self._remember(message, form, result)
        return result

    def _remember(self, message: bytes, form: ResultForm, result: QuantizedTensor) -> None:
        frame, computed, end = [], [], 0
        if result.encoding is not form.encoding:
            kinds = quantizer_pb2.ConvertResponse, message, "parameters", tensor_pb2.Parameters
            for name, span in _wire.spans(*kinds):
                values = getattr(result.encoding, name)
                if values.nbytes != span.stop - span.start:
                    return
                frame.append(slice(end, span.start))
                computed.append((name, values.shape, values.dtype, span))
                end = span.stop
        frame.append(slice(end, -self._nbytes))
        known = self._known
        if known[0] != frame or len(known[1]) >= _MAX_KNOWN:
            known = self._known = frame, {}
        array, report = result.data, result._report_fields
        meaning = (
            len(message),
            array.shape,
            array.dtype,
            form.shape,
            form.encoding,
            computed,
            report,
        )
        known[1][b"".join([message[part] for part in frame])] = meaning


def _read_parameters(message: tensor_pb2.Parameters) -> dict[str, memoryview]:
    return _wire.parse(tensor_pb2.Parameters, message.SerializeToString(), *PARAMETERS)[1]


def _read_report(report: quantizer_pb2.Report, lane: str) -> ReportFields:
    error = None
    if report.HasField("error"):
        error = ErrorReport(report.error.max_error, report.error.mse, report.error.sqnr)
    counts = report.count, report.clipped_low, report.clipped_high, report.nan_count
    return (*counts, error, lane, report.overflow_count, tuple(report.warnings))
