"""One attempt at the ConvertMany operation."""

import math
from typing import Any

import grpc
import numpy as np

from .. import _wire
from .._arguments import Array
from .._backend import Conversion, Together
from .._deadline import Deadline
from .._dtypes import data_type
from .._encoding import MAX_HEADER_VALUES, PARAMETERS, Encoding, write_encoding
from .._errors import ArgumentError, broken_reply
from .._many import Many, without_parameters
from .._source import Source
from .._tensor import QuantizedTensor
from ..v1 import quantizer_pb2
from .cluster import Server
from .convert import byte_count
from .result import Describer, ShortReplies

# The most bytes, and the most elements, of a tensor that shares a message.
_SMALL = 1 << 16
# With a scale and a zero point for each element, and a report for each tensor, the reply fits.
_MAX_ELEMENTS, _MAX_TENSORS = 1 << 18, 1 << 10
_MAX_BYTES = 2 << 20
# Handling a tensor takes about as long as copying so many bytes.
_BYTES_OF_WORK = 32 << 10
# Alone, each tensor gets its own error, or its way round a limit or an older server.
_REFUSALS = (
    grpc.StatusCode.INVALID_ARGUMENT,
    grpc.StatusCode.RESOURCE_EXHAUSTED,
    grpc.StatusCode.UNIMPLEMENTED,
)
# A model's outputs come with the same short encodings in every request.
_MAX_SOURCE = 256
_sources: dict[object, bytes] = {}


def may_share(many: Many, start: int) -> bool:
    """Whether the tensor at `start` and the next are small."""
    try:
        return (
            start + 1 < many.count
            and _is_small(many.tensor(start))
            and _is_small(many.tensor(start + 1))
        )
    except ArgumentError:
        return False


async def convert_together(server: Server, many: Many, start: int, deadline: Deadline) -> Together:
    """Sends one server the small tensors from `start` on that fit in a message."""
    replica = server.replica
    capabilities, work = await replica.capabilities(deadline), replica.waiter.work
    size = (many.count - start) * _BYTES_OF_WORK
    request, readers = await work(size, _request, many, start, capabilities)
    if len(readers) < 2:
        return [], 1
    try:
        reply = await replica.call("ConvertMany", request, deadline)
    except grpc.RpcError as error:
        if error.code() not in _REFUSALS:
            raise
        if error.code() == grpc.StatusCode.RESOURCE_EXHAUSTED:
            replica.forget_capabilities()
        return [], len(readers)
    return await work(size, _results, reply, readers), 0


def _is_small(x: Array | QuantizedTensor) -> bool:
    if isinstance(x, QuantizedTensor):
        return x.data.nbytes <= _SMALL and math.prod(x.shape) <= _SMALL
    return x.nbytes <= _SMALL


def _fits_a_header(encoding: Encoding) -> bool:
    return all(
        0 < v.size <= MAX_HEADER_VALUES for k, v in vars(encoding).items() if k in PARAMETERS
    )


def _source(encoding: Encoding) -> bytes:
    """A request with only this source, which Protobuf merges with the rest; empty if too long."""
    fields = vars(encoding)
    key = (*fields, *[v.tobytes() if type(v) is np.ndarray else v for v in fields.values()])
    if (source := _sources.get(key)) is None:
        if not _fits_a_header(encoding):
            return b""
        request = quantizer_pb2.ConvertRequest()
        write_encoding(encoding, request.header.source)
        if len(source := request.SerializeToString()) <= _MAX_SOURCE:
            if len(_sources) >= _MAX_TENSORS:
                _sources.clear()
            _sources[key] = source
    return source


class _Kind:
    """What the tensors of one shape, type and target have in common.

    Attributes:
        opening: Their requests up to the data, but for a source's parameters; empty if they cannot
            share a message.
        size: The length of that and the data.
        casts: Whether their arrays hold other bytes than the wire wants.
    """

    def __init__(
        self,
        conversion: Conversion,
        x: Array | QuantizedTensor,
        capabilities: quantizer_pb2.GetCapabilitiesResponse,
    ) -> None:
        source, target, request = Source(x), conversion.target, quantizer_pb2.ConvertRequest()
        self.opening, self.count = b"", source.count
        if _is_small(x) and _fits_a_header(target):
            header = request.header
            header.shape.extend(source.shape)
            header.source.dtype = source.encoding.dtype
            write_encoding(target, header.target)
            header.cast, header.measure_error = conversion.unscaled, conversion.measure_error
            data = _wire.opening(quantizer_pb2.ConvertRequest, "data", source.nbytes)
            self.opening = request.SerializeToString() + data
        self.size = len(self.opening) + source.nbytes
        self.casts = source.array.dtype != data_type(source.encoding.dtype)
        result_size = byte_count(target.dtype, source.shape, capabilities)
        self.replies = ShortReplies(Describer(target), result_size)


def _request(
    many: Many, start: int, capabilities: quantizer_pb2.GetCapabilitiesResponse
) -> tuple[bytes, list[ShortReplies]]:
    """The request, and what reads the result of each tensor in it."""
    parts: list[Any] = []
    readers: list[ShortReplies] = []
    room, elements = min(_MAX_BYTES, capabilities.limits.max_message_size // 2), _MAX_ELEMENTS
    for position in range(start, min(many.count, start + _MAX_TENSORS)):
        try:
            x = like = many.tensor(position)
            array: Any = x
            source = b""
            if isinstance(x, QuantizedTensor):
                if not (source := _source(x.encoding)):
                    break
                array, like = x.data, without_parameters(x)
            conversion = many.conversion(position, like)
        except ArgumentError:
            break
        if (kind := conversion.prepared.get(_Kind)) is None:
            kind = conversion.prepared[_Kind] = _Kind(conversion, like, capabilities)
        size = len(source) + kind.size
        room, elements = room - size, elements - kind.count
        if not kind.opening or room < 0 or elements < 0:
            break
        if kind.casts:
            array = (whole := Source(x)).read(0, whole.nbytes)
        opening = _wire.opening(quantizer_pb2.ConvertManyRequest, "tensors", size)
        parts += (opening, source, kind.opening, array.tobytes())
        readers.append(kind.replies)
    return b"".join(parts), readers


def _results(reply: bytes, readers: list[ShortReplies]) -> list[QuantizedTensor]:
    results = _wire.occurrences(quantizer_pb2.ConvertManyResponse, reply, "results")
    if len(results) != len(readers):
        raise broken_reply("does not have a result for each tensor")
    return list(map(ShortReplies.read, readers, results))
