"""One attempt at the Convert operation."""

import math

import grpc

from .. import _wire
from .._arguments import Array
from .._backend import Conversion
from .._deadline import Deadline
from .._dtypes import WHOLE, data_type
from .._encoding import parameter_shape
from .._errors import Error
from .._source import Source
from .._tensor import QuantizedTensor
from ..v1 import quantizer_pb2
from .cluster import Server
from .lanes import is_small, open_lane
from .result import Describer, Result, ShortReplies
from .upload import Upload

# gRPC's limit on a message, less room for the reply's header and report.
_MAX_REPLY = (4 << 20) - 4096
# No type that fixes its own groups has shorter ones.
_SHORTEST_BLOCK = 16


async def convert(
    server: Server,
    conversion: Conversion,
    x: Array | QuantizedTensor,
    out: Array | None,
    choice: str,
    deadline: Deadline,
) -> QuantizedTensor:
    """Sends the whole tensor to one server."""
    replica = server.replica
    capabilities = await replica.capabilities(deadline)
    plan: _Plan | None = conversion.prepared.get(replica.address)
    if plan is None or plan.capabilities is not capabilities:
        source = conversion.source(x)
        plan = _Plan(conversion, source, choice, capabilities)
        conversion.prepared[replica.address] = plan
    if plan.opening and out is None:
        array = x.data if isinstance(x, QuantizedTensor) else x
        reply = await replica.call("Convert", plan.opening + array.tobytes(), deadline)
        return plan.replies.read(reply)

    source, upload = conversion.source(x), plan.upload
    lane = await open_lane(choice, server, source, deadline, plan.result_size, out)
    result = Result(plan.describer, lane, out)
    finished = False

    async def take(reply: bytes) -> None:
        if await replica.waiter.work(plan.result_size, result.add, reply):
            lane.release()

    try:
        if source.nbytes <= lane.piece and lane.name in plan.unary_lanes:
            request = await lane.carry(upload.kind, upload.head, 0, source.nbytes)
            await take(await replica.call("Convert", request or b"", deadline))
        else:
            await replica.stream("ConvertStream", upload.requests(source, lane), take, deadline)
        tensor = await replica.waiter.work(plan.result_size, result.finish)
        finished = True
    finally:
        await lane.close(finished)
    return tensor


class _Plan:
    """All that does not depend on the values. For a small tensor it is most of the client's work.

    Attributes:
        result_size: The length of the result in bytes.
        unary_lanes: The lanes on which its replies fit one message, as its parameters do.
        opening: For a small tensor whose array needs no casting, the request up to its bytes.
    """

    def __init__(
        self,
        conversion: Conversion,
        source: Source,
        choice: str,
        capabilities: quantizer_pb2.GetCapabilitiesResponse,
    ) -> None:
        target, shape, self.capabilities = conversion.target, source.result_shape(), capabilities
        request = quantizer_pb2.ConvertRequest()
        request.header.cast = conversion.unscaled
        request.header.measure_error = conversion.measure_error
        if (importance := conversion.importance) is not None:
            _add_importance(request.header, importance, capabilities.limits.max_message_size)
        self.upload = Upload(request, capabilities.limits, source, target)
        self.describer = Describer(target)
        self.result_size = byte_count(target.dtype, shape, capabilities)
        groups = math.prod(parameter_shape(target, shape))
        if conversion.unscaled or vars(target).keys() & {"scale", "multiplier", "min"}:
            groups = 0
        elif groups == 1:
            groups = math.prod(shape) // _SHORTEST_BLOCK
        # Two parameters may come back for each group.
        parameters = 8 * groups
        replies = {"stream": parameters + self.result_size, "shared": parameters}
        self.unary_lanes = [
            lane
            for lane, size in replies.items()
            if size <= _MAX_REPLY and not self.upload.streamed and not self.upload.is_long
        ]
        self.opening, self.replies = b"", ShortReplies(self.describer, self.result_size)
        if (
            is_small(choice, source.nbytes + self.result_size)
            and "stream" in self.unary_lanes
            and source.nbytes <= capabilities.limits.max_message_size // 2
            and source.array.dtype == data_type(source.encoding.dtype)
        ):
            self.opening = self.upload.head + _wire.opening(self.upload.kind, "data", source.nbytes)


def _add_importance(header: quantizer_pb2.ConvertHeader, importance: Array, room: int) -> None:
    # The rest of the header may take half of a message.
    if importance.nbytes > room // 2:
        raise Error(
            f"importance has {importance.size} values, but max_message_size leaves room for "
            f"{room // 8}; convert fewer experts at a time",
            grpc.StatusCode.RESOURCE_EXHAUSTED,
            "max_message_size",
        )
    header.MergeFromString(_wire.serialize(type(header), importance=importance))
    # A server that does not know the field would ignore it, but refuses this.
    header.streamed.append("importance")


def byte_count(
    dtype: str, shape: tuple[int, ...], capabilities: quantizer_pb2.GetCapabilitiesResponse
) -> int:
    """The length of a tensor of that type."""
    if dtype in WHOLE:
        return math.prod(shape) * data_type(dtype).itemsize
    for info in capabilities.types:
        if info.name == dtype:
            rows, row = (shape[:-1], shape[-1:]) if info.padded_rows else ((), shape)
            return math.prod(rows) * -(-math.prod(row) // info.unit_elements) * info.unit_bytes
    return 0  # The server will say which types there are.
