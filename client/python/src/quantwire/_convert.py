"""One attempt at the Convert operation."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from . import _wire
from ._arguments import Array, as_array, as_bool
from ._cluster import Server
from ._deadline import Deadline
from ._dtypes import FIXED_BLOCKS, WHOLE, data_type
from ._encoding import Encoding, arranged, as_encoding, parameter_shape, parameters_of
from ._errors import ArgumentError
from ._lanes import is_small, open_lane
from ._result import Describer, Result, ShortReplies
from ._source import Source
from ._tensor import QuantizedTensor
from ._upload import Upload
from .v1 import quantizer_pb2

# gRPC's limit on a message, less room for the reply's header and report.
_MAX_REPLY = (4 << 20) - 4096
_MAX_PLANS = 64
_SCALARS = frozenset((str, int, float, bool, type(None), np.float32, np.float64))
# Equal keys must mean equal results, but 0.0 equals -0.0.
_SIGNED_ZEROS = frozenset(("offset", "min", "max"))


@dataclasses.dataclass(slots=True)
class Conversion:
    """A call's arguments as they were given. Only those unlike an earlier call's are checked."""

    x: Any
    dtype: Any
    fields: Any
    begin: Sequence[int] | None
    size: Sequence[int] | None
    out: Any
    cast: bool
    measure_error: bool
    choice: str
    deadline: Deadline

    def attempt(self, server: Server) -> QuantizedTensor:
        """Sends the whole tensor to one server."""
        x, dtype, fields, replica = self.x, self.dtype, self.fields, server.replica
        array, encoding = (x, None) if type(x) is np.ndarray else (x.data, x.encoding)
        key: object = (
            (x.shape, array.dtype, array.size, id(encoding), self.begin, self.size),
            (dtype if type(dtype) is str else id(dtype), self.cast, id(self.measure_error)),
            *fields.items(),
            *map(type, fields.values()),
        )
        try:
            plan = replica.plans.get(key)
        except TypeError:  # A list or an array among the arguments.
            plan = None
        if plan is None:
            plan = self._plan(server, key, keyed=(encoding, dtype))
        if plan.opening and self.out is None:
            reply = replica.call("Convert", plan.opening + array.tobytes(), self.deadline)
            return plan.replies.read(reply)
        return self._send(server, plan)

    def _plan(self, server: Server, key: object, keyed: object) -> "_Plan":
        source, target = (
            Source(self.x, self.begin, self.size),
            as_encoding(self.dtype, **self.fields),
        )
        as_bool(self.measure_error, "measure_error")
        plan = _Plan(self, source, target, server.replica.capabilities(self.deadline))
        plain = _SCALARS.issuperset(map(type, self.fields.values()))
        whole = self.begin is None and self.size is None
        if plain and whole and _SIGNED_ZEROS.isdisjoint(self.fields) and not plan.upload.streamed:
            # While they are held, no other object can take the id of one in the key.
            plan.keyed = keyed
            if len(plans := server.replica.plans) >= _MAX_PLANS:
                plans.clear()
            plans[key] = plan
        return plan

    def _send(self, server: Server, plan: "_Plan") -> QuantizedTensor:
        source, upload, deadline = Source(self.x, self.begin, self.size), plan.upload, self.deadline
        out = None if self.out is None else _as_out(self.out, source, plan.dtype)
        lane = open_lane(self.choice, server, source, deadline, plan.result_size, out)
        result, replica = Result(plan.describer, lane, out), server.replica
        finished = False
        try:
            if source.nbytes <= lane.piece and lane.name in plan.unary_lanes:
                request = lane.carry(upload.kind, upload.head, 0, source.nbytes)
                result.add(replica.call("Convert", request or b"", deadline))
            else:
                with upload.stream(replica, "ConvertStream", source, lane, deadline) as replies:
                    for reply in replies:
                        result.add(reply)
            tensor = result.finish()
            finished = True
        finally:
            lane.close(finished)
        return tensor


class _Plan:
    """All that does not depend on the values. For a small tensor it is most of the client's work.

    Attributes:
        result_size: The length of the result in bytes.
        unary_lanes: The lanes on which its replies fit one message, as its parameters do.
        opening: For a small tensor whose array needs no casting, the request up to its bytes.
    """

    keyed: object = None

    def __init__(
        self,
        call: Conversion,
        source: Source,
        target: Encoding,
        capabilities: quantizer_pb2.GetCapabilitiesResponse,
    ) -> None:
        shape = source.result_shape()
        groups = parameter_shape(target, shape)
        arranged(parameters_of(target), groups)
        header = quantizer_pb2.ConvertHeader(cast=call.cast, measure_error=call.measure_error)
        request = quantizer_pb2.ConvertRequest(header=header)
        self.upload = Upload(request, capabilities.limits, source, target)
        self.dtype, self.describer = target.dtype, Describer(target)
        self.result_size = _byte_count(target.dtype, shape, capabilities)
        # Two parameters may come back for each group.
        block = FIXED_BLOCKS.get(target.dtype)
        parameters = 8 * (2 * math.prod(shape) // block if block else math.prod(groups))
        replies = {"stream": parameters + self.result_size, "shared": parameters}
        self.unary_lanes = [
            lane
            for lane, size in replies.items()
            if size <= _MAX_REPLY and not self.upload.streamed
        ]
        self.opening, self.replies = b"", ShortReplies(self.describer, self.result_size)
        if (
            is_small(call.choice, source.nbytes + self.result_size)
            and "stream" in self.unary_lanes
            and source.nbytes <= capabilities.limits.max_message_size // 2
            and source.array.dtype == data_type(source.encoding.dtype)
        ):
            self.opening = self.upload.head + _wire.opening(self.upload.kind, "data", source.nbytes)


def _byte_count(
    dtype: str, shape: tuple[int, ...], capabilities: quantizer_pb2.GetCapabilitiesResponse
) -> int:
    if dtype in WHOLE:
        return math.prod(shape) * data_type(dtype).itemsize
    for info in capabilities.types:
        if info.name == dtype:
            rows, row = (shape[:-1], shape[-1:]) if info.padded_rows else ((), shape)
            return math.prod(rows) * -(-math.prod(row) // info.unit_elements) * info.unit_bytes
    return 0  # The server will say which types there are.


def _as_out(value: Any, source: Source, dtype: str) -> Array:
    """The caller's array for the result, checked as far as is possible before the call."""
    out = as_array(value, "out")
    if isinstance(value, list | tuple) or not (out.flags.writeable and out.flags.c_contiguous):
        raise ArgumentError("out must be a writable, C-contiguous array")
    if np.may_share_memory(out, source.array):
        raise ArgumentError("out overlaps the input, but must be apart from it")
    if out.dtype != (needed := data_type(dtype)):
        raise ArgumentError(f"out has dtype {out.dtype}, but {dtype!r} needs {needed}")
    if dtype in WHOLE and out.shape != (shape := source.result_shape()):
        raise ArgumentError(f"out has shape {list(out.shape)}, but the result has {list(shape)}")
    return out
