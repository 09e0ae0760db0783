"""One attempt at the Convert operation."""

import dataclasses
import math
from typing import Any

import numpy as np

from ._arguments import Array, as_array
from ._cluster import Server
from ._deadline import Deadline
from ._dtypes import BYTE, FIXED_BLOCKS, WHOLE
from ._encoding import Encoding, arranged, parameter_shape, parameters_of
from ._errors import ArgumentError
from ._lanes import open_lane
from ._result import Describer, Result
from ._source import Source
from ._tensor import QuantizedTensor
from ._upload import Upload
from .v1 import quantizer_pb2

# gRPC's limit on a message, less room for the reply's header and report.
_MAX_REPLY = (4 << 20) - 4096
_MAX_PLANS = 64


@dataclasses.dataclass(slots=True)
class Conversion:
    """What a call asks for."""

    source: Source
    target: Encoding
    out: Array | None
    cast: bool
    measure_error: bool
    choice: str
    deadline: Deadline

    def attempt(self, server: Server) -> QuantizedTensor:
        """Sends the whole tensor to one server."""
        source, deadline, replica = self.source, self.deadline, server.replica
        plan = self._plan(replica.capabilities(deadline))
        upload = plan.upload
        lane = open_lane(self.choice, server, source, deadline, plan.result_size, self.out)
        result = Result(plan.describer, lane, self.out)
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

    def _plan(self, capabilities: quantizer_pb2.GetCapabilitiesResponse) -> "_Plan":
        source = self.source
        key = (
            *(id(capabilities), id(source.encoding), id(self.target)),
            *(source.shape, source.begin, source.size, self.cast, self.measure_error),
        )
        if (plan := _plans.get(key)) is None:
            plan = _Plan(self, capabilities)
            if not plan.upload.streamed:
                if len(_plans) >= _MAX_PLANS:
                    _plans.clear()
                _plans[key] = plan
        return plan


class _Plan:
    """All that does not depend on the values. For a small tensor it is most of the client's work.

    Attributes:
        result_size: The length of the result in bytes.
        unary_lanes: The lanes on which its replies fit one message, as its parameters do.
    """

    def __init__(self, call: Conversion, capabilities: quantizer_pb2.GetCapabilitiesResponse):
        source, target = call.source, call.target
        # While a plan is kept, no other object can take the id of one in its key.
        self._keyed = capabilities, source.encoding, target
        shape = source.result_shape()
        groups = parameter_shape(target, shape)
        arranged(parameters_of(target), groups)
        header = quantizer_pb2.ConvertHeader(cast=call.cast, measure_error=call.measure_error)
        request = quantizer_pb2.ConvertRequest(header=header)
        self.upload = Upload(request, capabilities.limits, source, target)
        self.describer = Describer(target)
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


_plans: dict[tuple[object, ...], _Plan] = {}


def _byte_count(
    dtype: str, shape: tuple[int, ...], capabilities: quantizer_pb2.GetCapabilitiesResponse
) -> int:
    if dtype in WHOLE:
        return math.prod(shape) * WHOLE[dtype].itemsize
    for info in capabilities.types:
        if info.name == dtype:
            rows, row = (shape[:-1], shape[-1:]) if info.padded_rows else ((), shape)
            return math.prod(rows) * -(-math.prod(row) // info.unit_elements) * info.unit_bytes
    return 0  # The server will say which types there are.


def as_out(value: Any, source: Source, dtype: str) -> Array:
    """The caller's array for the result, checked as far as is possible before the call."""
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
